// main, outer_work and inner_work, after replacing its own code with an anonymous copy if it is told to "move".
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rounds.h"

extern char _init[], etext[]; // NOLINT(clang-diagnostic-reserved-identifier)

// As a program does to run from huge pages.
static void move_text(void)
{
	unsigned long page = (unsigned long)getpagesize();
	char *start = (char *)((unsigned long)_init & -page);
	size_t size = (etext - start + page - 1) & -page;
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, start, size);
	CHECK(!mprotect(copy, size, PROT_READ | PROT_EXEC));
	CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
	CHECK(!mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC));
}

NOINLINE void inner_work(void)
{
	spin(2000000);
}

// Only CFI can tell where this frame ends, since the way from its start and to its return are indirect jumps.
NOINLINE void outer_work(int step)
{
	static void *const steps[] = {&&work, &&end};
	volatile char buffer[300] = {1};
	goto *steps[step];
work:
	inner_work();
	goto *steps[(int)buffer[0]];
end:
	buffer[1]++;
}

// A page that only this function has. Other code then takes its place.
__attribute__((aligned(4096))) NOINLINE void replaced(long rounds)
{
	__asm__ volatile(".fill 4096, 1, 0x90" : : "r"(rounds));
}

static void run_other_code(const char *seconds)
{
	static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3"; // again: dec %rdi; jnz again; ret
	void *page = mmap((void *)replaced, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	memcpy(page, loop, sizeof loop);
	FOR_SECONDS (seconds)
		replaced(1000000);
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[1], "move") == 0)
		move_text();
	if (strcmp(arguments[1], "replace") == 0)
		run_other_code(arguments[count - 1]);
	else
		FOR_SECONDS (arguments[count - 1])
			outer_work(0);
}
