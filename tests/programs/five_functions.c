// five_functions ROUNDS PERCENT: five functions do equal amounts of work in turn, but the third does PERCENT
// more.
#include "work.h"

#define FUNCTION(name) \
	NOINLINE static unsigned long name(unsigned long number, long steps) \
	{ \
		for (long i = 0; i < steps; i++) \
			number = (number ^ number >> 7) * (__LINE__ | 1); \
		return number; \
	}

FUNCTION(first)
FUNCTION(second)
FUNCTION(third)
FUNCTION(fourth)
FUNCTION(fifth)

int main(int count, char **arguments)
{
	CHECK(count == 3);
	long rounds = strtol(arguments[1], NULL, 10), steps = 80000000 / rounds;
	unsigned long number = 1;
	for (long round = 0; round < rounds; round++) {
		number = second(first(number, steps), steps);
		number = third(number, steps * (100 + strtol(arguments[2], NULL, 10)) / 100);
		number = fifth(fourth(number, steps), steps);
	}
	return !number;
}
