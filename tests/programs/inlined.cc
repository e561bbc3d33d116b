// Spends its time in a function without an exported symbol, under two levels of inlining and some of the
// library's.
#include <algorithm>
#include <vector>

#include "work.h"

namespace shapes
{
struct Grid {
	std::vector<unsigned> cells = std::vector<unsigned>(2000);

	__attribute__((always_inline)) void scramble(unsigned seed)
	{
		for (unsigned &cell : cells)
			cell = (seed = seed * 1664525 + 1013904223) >> (seed & 7);
	}

	__attribute__((always_inline)) void step(unsigned seed)
	{
		for (int i = 0; i < 50; i++)
			scramble(seed + cells[i]);
		std::sort(cells.begin(), cells.end());
	}
};
} // namespace shapes

namespace
{
struct Local {
	__attribute__((always_inline)) static void pause()
	{
		spin(50000);
	}
};
} // namespace

NOINLINE static void hidden_worker(double seconds)
{
	shapes::Grid grid;
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end; Local::pause())
		grid.step(grid.cells[7]);
}

int main()
{
	hidden_worker(0.4);
	NO_TAIL_CALL();
}
