// thread_churn COUNT: that many threads come and go, 50 at a time. Prints the sum of what they computed.
#include <inttypes.h>
#include <pthread.h>

#include "work.h"

enum { AT_ONCE = 50 };

NOINLINE static void *compute(void *argument)
{
	uintptr_t value = (uintptr_t)argument, rounds = 20000 + value % 17 * 30000;
	nap((double)(value % 3) * 0.001);
	while (rounds--)
		value = value * 6364136223846793005u + 1442695040888963407u;
	return (void *)value;
}

int main(int count, char **arguments)
{
	pthread_t threads[AT_ONCE];
	CHECK(count == 2);
	uintptr_t total = strtoul(arguments[1], NULL, 10), sum = 0;
	for (uintptr_t i = 0; i < total + AT_ONCE; i++) {
		void *result = NULL;
		CHECK(i < AT_ONCE || pthread_join(threads[i % AT_ONCE], &result) == 0);
		CHECK(i >= total || pthread_create(&threads[i % AT_ONCE], NULL, compute, (void *)i) == 0);
		sum += (uintptr_t)result;
	}
	printf("%" PRIuPTR "\n", sum);
}
