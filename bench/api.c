// What a call of sonde.h costs, in ns, without a profile and with one.
#include <sonde.h>

#include "base/system/clock.h"

enum { ROUNDS = 2000000 };

#define MEASURE(name, statement) \
	({ \
		uint64_t start = clock_now(); \
		for (uint64_t i = 0; i < ROUNDS; i++) { \
			statement; \
			__asm__ volatile(""); \
		} \
		printf("%s_%s %.2f\n", name, sonde_is_profiling() ? "on" : "off", \
		       (double)(clock_now() - start) / ROUNDS); \
	})

static void measure_all(void)
{
	MEASURE("loop", (void)0);
	MEASURE("region", sonde_region_end(sonde_region_begin("region")));
	MEASURE("pause", (sonde_pause(), sonde_resume()));
	MEASURE("notify", SONDE_NOTIFY(SONDE_METHOD_ENTERED, .method = i));
}

int main(void)
{
	measure_all();
	if (sonde_start("output=/dev/null"))
		return 1;
	measure_all();
	return sonde_stop();
}
