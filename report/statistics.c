#include "report/statistics.h"

#include <math.h>

// The 97.5th percentile of Student's t distribution.
static double student_t(size_t degrees_of_freedom)
{
	static const double few[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306};
	if (degrees_of_freedom <= COUNT_OF(few))
		return few[degrees_of_freedom - 1];
	// Its series in 1/n, good to 0.001 from here on.
	double n = (double)degrees_of_freedom;
	return 1.95996 + (2.37227 + (2.82250 + 2.55585 / n) / n) / n;
}

struct statistics statistics_of(const double *values, size_t count)
{
	struct statistics result = {.least = values[0], .most = values[0]};
	double sum = 0, squares = 0;
	for (size_t i = 0; i < count; i++) {
		sum += values[i];
		result.least = fmin(result.least, values[i]);
		result.most = fmax(result.most, values[i]);
	}
	result.mean = sum / (double)count;
	for (size_t i = 0; i < count; i++)
		squares += (values[i] - result.mean) * (values[i] - result.mean);
	if (count > 1) {
		result.deviation = sqrt(squares / (double)(count - 1));
		result.margin = student_t(count - 1) * result.deviation / sqrt((double)count);
	}
	return result;
}
