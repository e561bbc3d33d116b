#pragma once

#include "base/common.h"

// Turns control characters and invalid UTF-8 into '?', so that a name cannot act on a terminal.
void text_make_printable(char *text);

bool text_starts_with(const char *text, const char *prefix);
// What follows the prefix, or NULL if the text does not start with it.
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

// Whether it is one of the items of a list.
bool text_is_in_list(const char *text, const char *list, char separator);

// What follows the last slash.
const char *text_file_name(const char *path);

// Accepts decimal digits and nothing else.
bool text_to_number(const char *text, uint64_t *number);

// The number of typing slips between two words. Words of 64 bytes or more are far from everything.
unsigned text_distance(const char *a, const char *b);
