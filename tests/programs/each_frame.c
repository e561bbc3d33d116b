// Passes briefly through each kind of frame, for a tracer that checks every instruction.
#include <alloca.h>
#include <signal.h>
#include <string.h>

#include "work.h"

static volatile int sink;

NOINLINE static void leaf(volatile char *keep)
{
	sink += *keep;
}

NOINLINE static void realigned_with_alloca(size_t size)
{
	_Alignas(128) char aligned[128] = {1};
	char *dynamic = memset(alloca(size), 0, size);
	leaf(aligned);
	leaf(dynamic);
	NO_TAIL_CALL();
}

struct pair {
	int first, second;
};

// On 32-bit x86, it pops the address of its result.
NOINLINE static struct pair make_pair(int first)
{
	return (struct pair){first, sink};
}

NOINLINE static int choose(int number)
{
	switch (number) {
	case 0: return make_pair(number).second + 1;
	case 1: leaf(&(char){1}); return 7;
	case 2: return sink * 3;
	case 3: realigned_with_alloca(40); return 2;
	case 4: return (int)wall_seconds();
	default: return (int)cpu_seconds();
	}
}

static int ascending(const void *left, const void *right)
{
	return choose(*(const int *)left) - choose(*(const int *)right);
}

static void plain_handler(int signal)
{
	sink += choose(signal % 2);
}

static void handler_with_context(int signal, siginfo_t *info, void *context)
{
	sink += choose(signal % 2) + (info != context);
}

NOINLINE _Noreturn static void never_returns(int first, int second)
{
	sink += choose(first) + second;
	exit(0);
}

NOINLINE static int ends_in_a_call(int number)
{
	if (number > 1)
		never_returns(number, sink);
	return choose(number) + 1;
}

int main(void)
{
	int numbers[] = {5, 3, 0, 4, 1, 2};
	qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, ascending);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain_handler}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = handler_with_context, .sa_flags = SA_SIGINFO}, NULL);
	raise(SIGUSR1);
	raise(SIGUSR2);
	return ends_in_a_call(1) + ends_in_a_call(2);
}
