// busy SECONDS [DEPTH]: user code only, under that many frames. Says when it has started.
#include "work.h"

#ifdef OWN_ASAN_OPTIONS
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}
#endif

NOINLINE static void keep_busy(double seconds)
{
	burn(seconds);
}

NOINLINE static void descend(long depth, double seconds)
{
	depth ? descend(depth - 1, seconds) : keep_busy(seconds);
	NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
	CHECK(count > 1);
	puts("started");
	fflush(stdout);
	descend(count > 2 ? strtol(arguments[2], NULL, 10) : 0, strtod(arguments[1], NULL));
	puts("ok");
}
