// Spends known shares of its time on known lines: of `work`, half in a loop of its own, a quarter in an inlined
// one, and an eighth in each of two calls. Every loop waits on the same division. The tests find lines by their
// marks.
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))

static volatile unsigned divisor = 7, result;
static volatile int is_wanted;

#define DIVIDE(value, rounds) \
	for (unsigned i = 0, by = divisor; i < (rounds); i++) \
	(value) = (value) / by + 0x7fffffff

INLINED unsigned only_inlined(unsigned value, unsigned rounds) // inlined starts
{
	DIVIDE(value, rounds); // inlined loop
	return value;
}

INLINED void never_run(void)
{
	srand(result); // cold call
}

__attribute__((noinline)) unsigned callee(unsigned value, unsigned rounds)
{
	DIVIDE(value, rounds); // callee's loop
	return value;
}

static unsigned (*volatile pointer)(unsigned, unsigned) = callee;

__attribute__((noinline)) unsigned work(unsigned value, unsigned rounds) // work starts
{
	DIVIDE(value, 4 * rounds);               // own loop
	value = only_inlined(value, 2 * rounds); // inlined call
	if (is_wanted)
		never_run();                // cold inlined call
	value = callee(value, rounds);  // direct call
	value = pointer(value, rounds); // indirect call
	return value + 1;
}

__attribute__((noinline)) unsigned recurse(unsigned depth, unsigned rounds)
{
	result = depth ? recurse(depth - 1, rounds) : only_inlined(result, rounds); // recursive call
	return result;
}

int main(int count, char **values)
{
	for (int left = count > 1 ? atoi(values[1]) : 1; left > 0; left--) {
		result = work(result, 20011);
		recurse(5, 40009);
	}
	return 0;
}
