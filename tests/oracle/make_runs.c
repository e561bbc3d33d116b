// make_runs FILE: writes a CPU log from lines of "RUN<tab>SAMPLES<tab>MODULE<tab>REGION<tab>ROOT;...;LEAF" on
// stdin. A region of "-" is none.
#include <stdio.h>
#include <string.h>

#include "base/containers/map.h"
#include "base/system/clock.h"
#include "writer/log.h"

static uint32_t stack_of(struct log *log, char *frames, const char *module)
{
	uint32_t stack = 0;
	for (const char *name; (name = strsep(&frames, ";"));) {
		uint32_t function = log_function(log, log_module(log, module, ""), FUNCTION_NATIVE, name, 1),
		         frame = log_find_frame(log, function);
		if (!frame)
			log_name_frame(log, frame = log_add_frame(log, function, 0, 0), function);
		stack = log_stack(log, stack, frame);
	}
	return stack;
}

int main(int count, char **arguments)
{
	struct error error;
	struct output *output = count > 1 ? output_to_file(arguments[1], &error) : NULL;
	if (!output)
		return 1;
	struct log *log = log_open(output, DIALECT_SONDE,
	                           &(struct log_info){MODE_CPU, MILLISECOND, 2048, 0, clock_read(CLOCK_REALTIME),
	                                              100, "bench", "made up", ""});
	uint64_t time = 0;
	uint32_t regions = 0;
	char *line = NULL;
	for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
		char *rest = line;
		uint32_t run = (uint32_t)strtoul(strsep(&rest, "\t"), NULL, 10);
		uint64_t samples = strtoull(strsep(&rest, "\t"), NULL, 10);
		const char *module = strsep(&rest, "\t"), *region = strsep(&rest, "\t");
		struct log_thread thread = {run + 1, run + 1, 100 + run, .name = "bench"};
		struct log_sample sample = {&thread, stack_of(log, strsep(&rest, "\n"), module), .weight = MILLISECOND};
		log_process(log, &(struct log_process){run + 1, 100 + run, module, "", run});
		log_thread(log, &thread);
		if (strcmp(region, "-") != 0)
			log_region(log,
			           &(struct log_region){sample.region = ++regions, 0, region, 1, samples * MILLISECOND});
		for (; samples; samples--) {
			sample.time = time += MILLISECOND;
			log_sample(log, &sample);
		}
	}
	free(line);
	return log_close(log, time, (uint64_t[TOTAL_COUNT]){0});
}
