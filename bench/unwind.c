// Nanoseconds a frame for a warm walk of one 64-frame stack, by sonde and by libunwind's two walkers.
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>

#include "bench/chain.h"
#include "runtime-hooks/agent/state.h"
#include "tests/own_space.h"
#include "unwind/walk.h"

enum { MOST_FRAMES = 128, BATCHES = 41 };

extern char *__libc_stack_end; // NOLINT(clang-diagnostic-reserved-identifier)

static struct space space;
static struct registers registers = {.known = ALL_REGISTERS};
static struct stack_memory memory;

static size_t walk_by_sonde(void)
{
	static struct rule_cache cache;
	struct frame frames[MOST_FRAMES];
	struct walk walk = {frames, MOST_FRAMES};
	walk_stack(&walk, &space, &cache, &registers, &memory);
	if (walk.end != WALK_WHOLE)
		abort();
	return walk.count;
}

static size_t walk_by_unw_backtrace(void)
{
	void *frames[MOST_FRAMES];
	return (size_t)unw_backtrace(frames, MOST_FRAMES);
}

static size_t walk_by_unw_step(void)
{
	unw_context_t context;
	unw_cursor_t cursor;
	size_t count = 1;
	unw_getcontext(&context);
	unw_init_local(&cursor, &context);
	while (unw_step(&cursor) > 0)
		count++;
	return count;
}

static int ascending(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void measure(const char *name, size_t (*walk)(void), int rounds)
{
	uint64_t picoseconds[BATCHES];
	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t frames = 0, start = clock_now();
		for (int i = 0; i < rounds; i++)
			frames += walk();
		picoseconds[batch] = (clock_now() - start) * 1000 / max_u64(frames, 1);
	}
	qsort(picoseconds, BATCHES, sizeof *picoseconds, ascending);
	const uint64_t median = picoseconds[BATCHES / 2];
	printf("%s %.1f\n", name, (double)median / 1000);
}

static void measure_all(void)
{
	ucontext_t context;
	getcontext(&context);
	context_copy_registers(&context, registers.value);
	uintptr_t sp = context_sp(&context), size = (uintptr_t)__libc_stack_end + WORD - sp;
	memory.parts[0] = (struct stack_copy){sp, size, must_memdup((void *)sp, size)};
	measure("sonde", walk_by_sonde, 5000);
	measure("unw_backtrace", walk_by_unw_backtrace, 5000);
	measure("unw_step", walk_by_unw_step, 50);
}

int main(void)
{
	load_own_space(&space);
	run_chain(measure_all);
}
