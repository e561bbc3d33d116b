#include "work.h"

namespace shapes
{
template <typename T> struct Grid {
	NOINLINE void fill(T)
	{
		burn(0.15);
	}
};
} // namespace shapes

NOINLINE void hostile() __asm__("\"a;b\033[31m\377\"");
NOINLINE void hostile()
{
	burn(0.15);
}

int main()
{
	shapes::Grid<int>().fill(1);
	hostile();
}
