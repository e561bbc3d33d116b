// Lists the instructions that one function has in a piece of code.
#pragma once

#include "report/annotate/tally.h"

// Adds to the annotation's codes. `spot` is the tally's for that piece. The texts of the instructions, with
// those of their origins, are taken from `room`. Returns false if that has cut the list short.
bool list_code(struct annotation *annotation, const struct tally *tally, const struct spot *spot, size_t *room);
