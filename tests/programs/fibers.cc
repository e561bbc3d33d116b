// Works, and with "sleep" also waits, in a fiber of makecontext or, with BOOST, of Boost.Context.
#include <string.h>
#include <ucontext.h>
#ifdef BOOST
#include <boost/context/fiber.hpp>
#endif

#include "rounds.h"

static bool sleeps;

NOINLINE static void in_fiber()
{
	spin(1000000);
	if (sleeps)
		nap(0.01);
	NO_TAIL_CALL();
}

#ifdef BOOST
NOINLINE static void run_fiber()
{
	boost::context::fiber([](boost::context::fiber &&caller) {
		in_fiber();
		return std::move(caller);
	}).resume();
}
#else
NOINLINE static void run_fiber()
{
	static char stack[1 << 16];
	ucontext_t caller, fiber;
	getcontext(&fiber);
	fiber.uc_stack = {stack, 0, sizeof stack};
	fiber.uc_link = &caller;
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&caller, &fiber);
}
#endif

int main(int count, char **arguments)
{
	sleeps = strcmp(arguments[1], "sleep") == 0;
	FOR_SECONDS (arguments[count - 1])
		run_fiber();
}
