#include "runtime-hooks/mono/log/hooks.h"

#define LOWER_SP 0xd10003ff // sub sp, sp, #...
#define CONSTANT_MASK 0x003ffc00
#define SAVE_RECORD 0xa9007bfd // stp x29, x30, [sp]
#define SET_FP 0x910003fd      // mov x29, sp
#define JUMP_BY_X17 0xd61f0220
#define RETURN 0xd65f03c0
enum { LONGEST_TRAMPOLINE = 256 };

// It lowers SP in several steps. Gives how many instructions that takes, or 0 if none begins here.
static size_t length_of_entry(const uint32_t *at, const uint32_t *end)
{
	size_t steps = 0;
	while (at + steps + 2 < end && (at[steps] & ~(uint32_t)CONSTANT_MASK) == LOWER_SP)
		steps++;
	return steps > 1 && at[steps] == SAVE_RECORD && at[steps + 1] == SET_FP ? steps : 0;
}

void early_stubs_search(const char *start, const char *end)
{
	const uint32_t *last = (const uint32_t *)(const void *)end;
	for (const uint32_t *at = (const uint32_t *)(const void *)start; at < last; at++) {
		size_t length = length_of_entry(at, last), whole = 0;
		// The way out for exceptions comes after the usual one.
		while (length && length < LONGEST_TRAMPOLINE && at + length < last &&
		       !(whole && length_of_entry(at + length, last))) {
			uint32_t instruction = at[length++];
			whole = instruction == RETURN || instruction == JUMP_BY_X17 ? length : whole;
		}
		if (whole) {
			code_report_stub(at, whole * sizeof *at, "(trampoline) generic", 0);
			at += whole - 1;
		}
	}
}
