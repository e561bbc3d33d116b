// How far a profile can be trusted, in words.
#pragma once

#include "report/profile.h"

struct quality_line {
	const char *label;
	char *text;
};

typedef ARRAY(struct quality_line) quality_t;

quality_t quality_of(const struct profile *profile);
// For the exports that have no other place for their counts and times.
void quality_add_regions(quality_t *lines, const struct profile *profile);
void quality_free(quality_t *lines);
// As in "CPU profile of make (1.20 s)". The caller frees it.
char *profile_title(const struct profile *profile);
