#include "unwind/skid.h"

void skid_correct(struct walk *walk, const struct space *space, uint64_t exact_pc)
{
	enum { MOST_CALLS_SINCE = 3 };
	uint64_t function = space_function_at(space, exact_pc);
	if (!function || !walk->count)
		return;
	size_t calls = 0, most = min_u64(walk->count, MOST_CALLS_SINCE + 1);
	while (calls < most && space_function_at(space, walk->frames[calls].address) != function)
		calls++;
	// If the function is not on the stack, it has just returned to the innermost one.
	size_t replaced = calls < most ? calls + 1 : 0;
	uint64_t sp = replaced ? walk->frames[calls].sp : 0;
	memmove(walk->frames + 1, walk->frames + replaced, (walk->count - replaced) * sizeof *walk->frames);
	walk->count += 1 - replaced;
	const struct code_range *range = space_find(space, exact_pc);
	walk->frames[0] = (struct frame){exact_pc, place_in(range, exact_pc), sp};
}
