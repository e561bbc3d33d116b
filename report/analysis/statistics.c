#include "report/analysis/statistics.h"

#include <math.h>

// The chance that t is larger in size than this. With t = sqrt(n) cot(a), its density goes as sin(a)^(n-1),
// which Simpson's rule sums well.
static double tail_of_t(double t, double n)
{
	enum { STEPS = 200, AS_GOOD_AS_NORMAL = 500 };
	if (n > AS_GOOD_AS_NORMAL)
		return erfc(t / M_SQRT2);
	double step = atan2(sqrt(n), t) / STEPS, sum = 0;
	for (int i = 0; i <= STEPS; i++)
		sum += (i == 0 || i == STEPS ? 1 : i % 2 ? 4 : 2) * pow(sin(i * step), n - 1);
	return 2 * sum * step / 3 * exp(lgamma((n + 1) / 2) - lgamma(n / 2)) / sqrt(M_PI);
}

double student_t(double chance, double degrees_of_freedom)
{
	enum { HALVINGS = 24 };
	double low = 0.01, high = 1e9;
	for (int i = 0; i < HALVINGS; i++) {
		double middle = sqrt(low * high);
		*(tail_of_t(middle, degrees_of_freedom) > chance ? &low : &high) = middle;
	}
	return high;
}

struct estimate estimate_of(const double *values, size_t count)
{
	double sum = 0, squares = 0;
	for (size_t i = 0; i < count; i++)
		sum += values[i];
	double mean = sum / (double)count;
	for (size_t i = 0; i < count; i++)
		squares += (values[i] - mean) * (values[i] - mean);
	return (struct estimate){mean, count > 1 ? squares / (double)(count - 1) / (double)count : 0, count};
}

struct statistics statistics_of(const double *values, size_t count)
{
	struct estimate estimate = estimate_of(values, count);
	struct statistics result = {estimate.mean, values[0], values[0], sqrt(estimate.variance * (double)count)};
	for (size_t i = 0; i < count; i++) {
		result.least = fmin(result.least, values[i]);
		result.most = fmax(result.most, values[i]);
	}
	result.margin = count > 1 ? student_t(0.05, (double)(count - 1)) * sqrt(estimate.variance) : 0;
	return result;
}

double degrees_of_freedom(struct estimate a, struct estimate b)
{
	double sum = a.variance + b.variance;
	if (sum <= 0)
		return (double)(a.count + b.count - 2);
	return 1 / (pow(a.variance / sum, 2) / (double)(a.count - 1) +
	            pow(b.variance / sum, 2) / (double)(b.count - 1));
}

struct interval interval_of_ratio(struct estimate numerator, struct estimate denominator, double t)
{
	double a = numerator.mean, b = denominator.mean, of_a = t * t * numerator.variance,
	       of_b = t * t * denominator.variance;
	double far = a * b + sqrt(fmax(a * a * of_b + b * b * of_a - of_a * of_b, 0));
	return (struct interval){a * a <= of_a ? 0
	                         : far > 0     ? (a * a - of_a) / far
	                                       : INFINITY,
	                         b * b > of_b ? far / (b * b - of_b) : INFINITY};
}
