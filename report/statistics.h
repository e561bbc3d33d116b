// What repeated measurements say about their mean.
#pragma once

#include "base/common.h"

struct statistics {
	double mean, least, most;
	double deviation; // of a sample; 0 for a single value
	double margin;    // half the width of the mean's 95% confidence interval; 0 for a single value
};

// Needs at least one value.
struct statistics statistics_of(const double *values, size_t count);
