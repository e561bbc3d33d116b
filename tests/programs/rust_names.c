// Functions under the symbols that Rust's two mangling schemes give them.
#include "work.h"

NOINLINE void older(void) __asm__("_ZN6shapes4grid4fill17h0123456789abcdefE");
NOINLINE void newer(void) __asm__("_RNvNtCs1234_6shapes4grid5drain");

NOINLINE void older(void)
{
	burn(0.15);
}

NOINLINE void newer(void)
{
	burn(0.15);
}

int main(void)
{
	older();
	newer();
}
