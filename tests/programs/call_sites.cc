// `outer` spends a quarter of its time in `work` from one line, and the rest from another. Then come a cycle of
// calls, a function that is both inlined and called, and lambdas.
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define REAL extern "C" __attribute__((noinline, noclone))
#define INLINE extern "C" inline __attribute__((always_inline))
#define NO_TAIL_CALL asm volatile("")

static volatile long sink;

INLINE void spin(long rounds)
{
	for (long i = 0; i < rounds; i++)
		sink = sink + i;
}

REAL void work(long rounds)
{
	spin(rounds);
}

REAL void outer(long rounds)
{
	work(rounds);     // a quarter
	work(3 * rounds); // the rest
	NO_TAIL_CALL;
}

REAL void pong(int depth, long rounds);

// NOLINTNEXTLINE(misc-no-recursion)
REAL void ping(int depth, long rounds)
{
	pong(depth, rounds);
	NO_TAIL_CALL;
}

// NOLINTNEXTLINE(misc-no-recursion)
REAL void pong(int depth, long rounds)
{
	depth ? ping(depth - 1, rounds) : work(rounds);
	NO_TAIL_CALL;
}

template <typename T> __attribute__((noinline)) void with_long_name(long rounds)
{
	work(rounds);
	NO_TAIL_CALL;
}

int main(int /*count*/, char **arguments)
{
	const long rounds = 400000;
	void (*volatile by_pointer)(long) = spin;
	for (long left = strtol(arguments[1], nullptr, 10); left; left--) {
		outer(2 * rounds);
		ping(5, rounds);
		spin(rounds);
		by_pointer(rounds);
		// clang-format off
		[] { spin(rounds); }(); [] { spin(rounds + 1); }();
		// clang-format on
		with_long_name<std::map<std::string, std::vector<std::map<std::string, std::string>>>>(rounds);
	}
}
