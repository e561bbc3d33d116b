// Here the decoders in unwind/arch do it all.
#include "unwind/flow/flow.h"

bool flow_trace(UNUSED struct image *image, UNUSED uint64_t pc, UNUSED bool is_return_address,
                UNUSED uint64_t start, UNUSED struct traced_frame *frame)
{
	return false;
}

uint64_t flow_guess_start(UNUSED struct image *image, UNUSED uint64_t address)
{
	return 0;
}

uint64_t flow_end_of_function(UNUSED struct image *image, uint64_t start, UNUSED uint64_t limit)
{
	return start;
}

bool flow_runs_straight(UNUSED struct image *image, UNUSED uint64_t from, UNUSED uint64_t to)
{
	return true;
}

bool flow_starts_thread(UNUSED struct image *image, UNUSED uint64_t return_address)
{
	return false;
}

bool flow_takes_address(UNUSED struct image *image, UNUSED uint64_t address)
{
	return false;
}
