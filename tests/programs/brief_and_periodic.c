// Work that a sampler with a fixed rhythm gets wrong. Each manner prints the seconds of its two functions.
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

INLINE double until(clockid_t clock, double end)
{
	double start = cpu_seconds();
	while (seconds_on(clock) < end)
		spin(30000);
	return cpu_seconds() - start;
}

NOINLINE static double first_part(clockid_t clock, double end)
{
	return until(clock, end);
}

NOINLINE static double second_part(clockid_t clock, double end)
{
	return until(clock, end);
}

// It shares the CPU, and wakes some thousand times a second.
static void start_neighbour(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
	pid_t parent = getpid();
	if (fork())
		return;
	while (getppid() == parent)
		nap(0.0001);
	_exit(0);
}

int main(int count, char **arguments)
{
	double *seconds =
	    mmap(NULL, 2 * sizeof *seconds, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const clockid_t own = CLOCK_THREAD_CPUTIME_ID;
	CHECK(count == 2);
	if (strcmp(arguments[1], "processes") == 0) {
		for (int i = 0; i < 1500; i++) {
			if (!fork()) {
				seconds[0] += first_part(own, cpu_seconds() + 0.0004);
				_exit(0);
			}
			CHECK(wait(NULL) > 0);
		}
		seconds[1] = second_part(own, cpu_seconds() + seconds[0]);
	} else if (strcmp(arguments[1], "self_timed") == 0) {
		// Two rounds take a little less than a period, and an interrupt can lengthen one.
		for (int i = 0; i < 9000; i++) {
			seconds[0] += first_part(own, cpu_seconds() + 0.00018);
			seconds[1] += second_part(own, cpu_seconds() + 0.00027);
		}
	} else if (strcmp(arguments[1], "on_the_tick") == 0) {
		// It runs for a quarter of the time, and every tick lands on it.
		struct timespec tick;
		clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
		for (double interval = (double)tick.tv_nsec * 1e-9; seconds[0] < 0.5; nap(interval * 0.7)) {
			double before = seconds_on(CLOCK_MONOTONIC_COARSE);
			seconds[0] += first_part(CLOCK_MONOTONIC_COARSE, before + interval / 2);
		}
	} else {
		// Each round takes exactly one sampling period.
		clockid_t clock = strcmp(arguments[1], "cpu") == 0 ? own : CLOCK_MONOTONIC;
		if (strcmp(arguments[1], "preempted") == 0)
			start_neighbour();
		double start = seconds_on(clock);
		for (int i = 0; i < 3000; i++) {
			seconds[0] += first_part(clock, start + i * 0.001 + 0.0003);
			seconds[1] += second_part(clock, start + i * 0.001 + 0.001);
		}
	}
	printf("first_part %f\nsecond_part %f\n", seconds[0], seconds[1]);
}
