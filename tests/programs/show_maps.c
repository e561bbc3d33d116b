// Prints its own mappings.
#include "work.h"

int main(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	CHECK(maps);
	for (int letter; (letter = getc(maps)) != EOF;)
		putchar(letter);
	return fclose(maps);
}
