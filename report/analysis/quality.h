// How far a profile can be trusted, in words.
#pragma once

#include "report/model/profile.h"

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

// Whether so much was sampled on the kernel's tick that shares need their margins beside them.
bool quality_needs_margins(const struct profile *profile);
// How far a share of `all` may be off, as a share: by chance, with 95% confidence, and by the CPU time that the
// samples fall short of or exceed.
double quality_margin(const struct profile *profile, uint64_t weight, uint64_t all);
