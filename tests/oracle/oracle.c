// Preloaded into a real program, this samples it and unwinds each sample with libunwind, in the handler. At
// exit it unwinds the saved copies with sonde's unwinder, and prints how the two compare. It does so again
// knowing only PC and SP, as for a blocked thread, and knowing those and the link register.
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "runtime-hooks/agent/state.h"
#include "tests/own_space.h"
#include "unwind/symbols/symbols.h"
#include "unwind/walk.h"

enum { MOST_SAMPLES = 4000, MOST_FRAMES = 256, LARGEST_STACK = 128 << 10 };

struct sample {
	struct registers registers;
	uint64_t addresses[MOST_FRAMES];
	size_t count;
	struct stack_copy copy;
	uint8_t stack[LARGEST_STACK];
};

extern char *__libc_stack_end; // NOLINT(clang-diagnostic-reserved-identifier)

static struct sample *samples;
static size_t sample_count;
static timer_t timer;

static void take_sample(void *context)
{
	uintptr_t start = context_sp(context) - RED_ZONE, size = (uintptr_t)__libc_stack_end + WORD - start;
	unw_cursor_t cursor;
	if (sample_count == MOST_SAMPLES || size > LARGEST_STACK ||
	    unw_init_local2(&cursor, context, UNW_INIT_SIGNAL_FRAME))
		return;
	struct sample *sample = &samples[sample_count];
	int status;
	sample->count = 0;
	do {
		// Without CFI, as in GMP's assembly, libunwind guesses by the frame pointer and skips a caller.
		unw_proc_info_t function;
		if (unw_get_proc_info(&cursor, &function) || function.end_ip - function.start_ip <= 1)
			return;
		unw_get_reg(&cursor, UNW_REG_IP, &sample->addresses[sample->count++]);
	} while ((status = unw_step(&cursor)) > 0 && sample->count < MOST_FRAMES);
	context_copy_registers(context, sample->registers.value);
	sample->registers.known = ALL_REGISTERS;
	sample->copy = (struct stack_copy){start, size, memcpy(sample->stack, (void *)start, size)};
	// Where libunwind itself fails there is nothing to compare with.
	sample_count += status == 0 && sample->count > 1;
}

static void sample_after(long nanoseconds)
{
	timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, nanoseconds}}, NULL);
}

// With a periodic timer, a slow machine would do nothing but sample one place.
static void on_timer(UNUSED int signal, UNUSED siginfo_t *info, void *context)
{
	take_sample(context);
	sample_after(731000);
}

__attribute__((constructor)) static void start(void)
{
	samples = mmap(NULL, MOST_SAMPLES * sizeof *samples, PROT_READ | PROT_WRITE,
	               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART},
	          NULL);
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF},
	             &timer);
	// The first sample comes when the loader has long finished.
	sample_after(30000000);
}

static bool starts_function_of(const struct space *space, uint64_t guess, uint64_t return_address)
{
	const struct code_range *range = space_find(space, return_address - 1);
	uint64_t start;
	return range && code_function_start(range->code, return_address - 1 - range->bias, &start) &&
	       guess == start + range->bias;
}

static bool is_what_was_called(const struct space *space, uint64_t guess, uint64_t return_address)
{
	const struct code_range *range = space_find(space, return_address - 1);
	int64_t displacement;
	if (!range || code_call_before(range->code, return_address - range->bias, &displacement) != CALL_DIRECT)
		return false;
	uint64_t target = return_address + (uint64_t)displacement;
	const struct symbol *symbol =
	    range->code->image ? symbols_find(range->code->image, target - range->bias) : NULL;
	return guess == (symbol && symbol->is_plt ? (uintptr_t)dlsym(RTLD_DEFAULT, symbol->name) : target);
}

// Without the link register, a leaf's caller is given by its start, or as 0 if unknown. After a tail call it
// may be the function that made it.
static bool is_valid_guess(const struct space *space, uint64_t guess, const struct sample *sample)
{
	return !guess || starts_function_of(space, guess, sample->addresses[1]) ||
	       is_what_was_called(space, guess, sample->addresses[2]);
}

// sonde gives a caller by the last byte of its call, and libunwind by the return address.
static bool agrees(const struct space *space, const struct walk *walk, const struct sample *sample)
{
	bool may_guess = HAS_LINK_REGISTER && !register_is_known(&sample->registers, REGISTER_RETURN);
	for (size_t i = 0; i < walk->count; i++)
		if (i >= sample->count ||
		    (sample->addresses[i] - walk->frames[i].address > 1 &&
		     !(i == 1 && may_guess && is_valid_guess(space, walk->frames[1].address, sample))))
			return false;
	return walk->end != WALK_WHOLE || walk->count == sample->count;
}

static void print_address(const struct space *space, uint64_t address)
{
	const struct code_range *range = space_find(space, address);
	uint64_t offset = range ? address - range->bias : address;
	fprintf(stderr, " %s@%zx", range ? code_name(range->code, offset).text : "", (size_t)offset);
}

static void print_both(const struct space *space, const struct walk *walk, const struct sample *sample)
{
	fputs("sonde:", stderr);
	for (size_t i = 0; i < walk->count; i++)
		print_address(space, walk->frames[i].address);
	fputs("\nlibunwind:", stderr);
	for (size_t i = 0; i < sample->count; i++)
		print_address(space, sample->addresses[i] - (i > 0));
	fputc('\n', stderr);
}

#define PC_SP (REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP))

static const struct {
	const char *prefix;
	uint64_t known;
} passes[] = {{"", ALL_REGISTERS}, {"pc_sp_", PC_SP}, {"with_link_", PC_SP | REGISTER_BIT(REGISTER_RETURN)}};

__attribute__((destructor)) static void compare(void)
{
	struct space space = {0};
	struct rule_cache cache = {0};
	struct frame frames[MOST_FRAMES];
	struct walk walk = {frames, MOST_FRAMES};
	size_t same[COUNT_OF(passes)] = {0}, wrong[COUNT_OF(passes)] = {0}, frame_count = 0, moves = 0;
	timer_delete(timer);
	load_own_space(&space);
	for (struct sample *sample = samples; sample < samples + sample_count; sample++) {
		frame_count += sample->count;
		moves += sample > samples && sample->addresses[0] != sample[-1].addresses[0];
		for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
			sample->registers.known = passes[pass].known;
			walk_stack(&walk, &space, &cache, &sample->registers, &(struct stack_memory){{sample->copy}});
			same[pass] += agrees(&space, &walk, sample) && walk.end == WALK_WHOLE;
			wrong[pass] += !agrees(&space, &walk, sample);
			if (!agrees(&space, &walk, sample))
				print_both(&space, &walk, sample);
		}
	}
	FILE *out = fopen("oracle.txt", "we");
	if (!out)
		return;
	fprintf(out, "samples %zu\nmoves %zu\nframes %zu\n", sample_count, moves, frame_count);
	for (size_t i = 0; i < COUNT_OF(passes); i++)
		fprintf(out, "%ssame %zu\n%swrong %zu\n", passes[i].prefix, same[i], passes[i].prefix, wrong[i]);
	fclose(out);
}
