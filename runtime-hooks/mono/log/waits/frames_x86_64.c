// Mono would hand `this` to a callback, but only from a method that it has compiled without inlining. MoveNext
// has a catch clause that uses `this`, so it has a frame pointer, and keeps `this` in its frame throughout.
#include "runtime-hooks/mono/log/waits/waits.h"

static const uint8_t *take_number(const uint8_t *at, bool is_short, int32_t *number)
{
	if (is_short)
		*number = *at < 128 ? *at : *at - 256;
	else
		memcpy(number, at, sizeof *number);
	return at + (is_short ? 1 : sizeof *number);
}

bool frame_read_layout(struct frame_layout *layout)
{
	enum { SUB_SHORT = 0x83, SUB_LONG = 0x81, STORE = 0x89, TO_RBP_SHORT = 0x45, TO_RBP_LONG = 0x85 };
	enum { REGISTER_BITS = 0x38, RDI = 0x38, WIDE = 0x48, WIDE_HIGH = 0x4c, LONGEST_INSTRUCTION = 7 };
	static const uint8_t opening[] = {0x55, 0x48, 0x8b, 0xec, WIDE}; // push rbp; mov rbp,rsp; sub rsp,
	const uint8_t *at = layout->code + sizeof opening;
	if (layout->code_end - at < LONGEST_INSTRUCTION || memcmp(layout->code, opening, sizeof opening) != 0 ||
	    (at[0] != SUB_SHORT && at[0] != SUB_LONG) || at[1] != 0xec)
		return false;
	at = take_number(at + 2, at[0] == SUB_SHORT, &layout->size);
	while (layout->code_end - at >= LONGEST_INSTRUCTION && (at[0] == WIDE || at[0] == WIDE_HIGH) &&
	       at[1] == STORE) {
		unsigned target = at[2] & ~(unsigned)REGISTER_BITS;
		bool is_this = at[0] == WIDE && (at[2] & REGISTER_BITS) == RDI;
		if (target != TO_RBP_SHORT && target != TO_RBP_LONG)
			return false;
		at = take_number(at + 3, target == TO_RBP_SHORT, &layout->this_offset);
		if (is_this)
			return true;
	}
	return false;
}

// One small function of Mono's lies between. Either that or the callback has saved the method's frame pointer,
// which tells the real return address from a stale one.
__attribute__((no_sanitize("address"))) void *frame_find_this(const struct frame_layout *layout,
                                                              void *const *callback_frame)
{
	enum { MOST_WORDS_BETWEEN = 12 };
	for (void *const *word = callback_frame + 2; word < callback_frame + MOST_WORDS_BETWEEN; word++) {
		if ((uintptr_t)*word <= (uintptr_t)layout->code || (uintptr_t)*word >= (uintptr_t)layout->code_end)
			continue;
		const char *frame = (const char *)(word + 1) + layout->size;
		for (void *const *saved = callback_frame; saved < word; saved++)
			if (*saved == frame)
				return *(void *const *)(frame + layout->this_offset);
	}
	return NULL;
}
