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

// The value that Student's t exceeds in size with this chance. The degrees of freedom may be INFINITY.
double student_t(double chance, double degrees_of_freedom);

// A mean, and the variance of that mean.
struct estimate {
	double mean, variance;
	size_t count;
};

struct estimate estimate_of(const double *values, size_t count);
// Of the difference of two such means, by Welch and Satterthwaite. Both need two values or more.
double degrees_of_freedom(struct estimate a, struct estimate b);

struct interval {
	double low, high; // `high` may be INFINITY
};

// Fieller's, for the ratio of two means that cannot be negative: all ratios within `t` standard errors.
struct interval interval_of_ratio(struct estimate numerator, struct estimate denominator, double t);
