// Preloaded, it is the least that any sampler costs: an empty handler on a CLOCK_MONOTONIC timer at 1000 Hz.
#include <signal.h>

#include "base/system/clock.h"

static void do_nothing(UNUSED int signal)
{
}

__attribute__((constructor)) static void start_timer(void)
{
	timer_t timer;
	signal(SIGALRM, do_nothing);
	timer_create(CLOCK_MONOTONIC, NULL, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ns_to_timespec(MILLISECOND), ns_to_timespec(MILLISECOND)},
	              NULL);
}
