// The heap's lines in the summary of a profile.
#pragma once

#include "report/analysis/quality.h"

void heap_add_summary(quality_t *lines, const struct profile *profile);
