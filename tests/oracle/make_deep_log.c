// make_deep_log FILE DEPTH: writes a log of one recursion, with a sample at every depth. It is small, but its
// stacks have DEPTH * DEPTH / 2 frames in all.
#include <stdlib.h>

#include "writer/log.h"

int main(int count, char **arguments)
{
	struct error error;
	struct output *output = count > 2 ? output_to_file(arguments[1], &error) : NULL;
	if (!output)
		return 1;
	uint64_t depth = strtoull(arguments[2], NULL, 10);
	struct log *log =
	    log_open(output, DIALECT_SONDE,
	             &(struct log_info){MODE_CPU, MILLISECOND, depth, 0, 0, 100, "deep", "made up", ""});
	struct log_thread thread = {1, 1, 100, .name = "deep"};
	struct log_sample sample = {&thread, .weight = MILLISECOND};
	uint32_t frame = log_add_frame(log, 1, 0, 0);
	log_name_frame(log, frame, log_function(log, log_module(log, "deep", ""), FUNCTION_NATIVE, "recurse", 1));
	log_process(log, &(struct log_process){1, 100, "deep", ""});
	log_thread(log, &thread);
	for (; depth; depth--) {
		sample.stack = log_stack(log, sample.stack, frame);
		sample.time += MILLISECOND;
		log_sample(log, &sample);
	}
	return log_close(log, sample.time, (uint64_t[TOTAL_COUNT]){0});
}
