// The beginning and the end of a recording, whether sonde starts the program or attaches to it.
#include "cli/record/recording.h"

#include <inttypes.h>
#include <string.h>

#include "cli/commands.h"
#include "report/format.h"

struct collector *recording_collector(const struct recording *recording, const struct engine *engine,
                                      struct output *output, const char *command, int pid)
{
	const struct options *options = &recording->options;
	char *option_text =
	    must_format("sonde:sample%s=%" PRIu64, options->mode == MODE_WALL ? "-real" : "", options->frequency);
	struct collector *collector = collector_create(
	    &(struct collector_setup){.options = options,
	                              .output = output,
	                              .dialect = log_dialect_of(recording->log_name, DIALECT_SONDE),
	                              .pid = pid,
	                              .command = command,
	                              .engine = engine->description,
	                              .option_text = option_text,
	                              .ring = engine->ring});
	free(option_text);
	return collector;
}

static void tell_result(const char *log_name, const struct collector_result *result)
{
	if (result->failure) {
		say("'%s' is incomplete: %s; the program was not affected, and what was written can be read", log_name,
		    strerror(result->failure));
		return;
	}
	if (result->dropped)
		say("warning: %s samples were dropped because the collector fell behind; lower -F, or raise -c or "
		    "--max-samples",
		    format_count(result->dropped).text);
	if (result->unsampled_processes)
		say("warning: %s process%s could not be sampled; the report says why",
		    format_count(result->unsampled_processes).text, result->unsampled_processes == 1 ? "" : "es");
	bool is_default = strcmp(log_name, DEFAULT_LOG) == 0;
	say("wrote %s sample%s to %s; see them with 'sonde report%s%s'", format_count(result->samples).text,
	    plural(result->samples), log_name, is_default ? "" : " ", is_default ? "" : log_name);
}

bool recording_finish(const struct recording *recording, struct collector *collector, uint64_t cpu_of_ended)
{
	struct collector_result result = collector_finish(collector, cpu_of_ended);
	tell_result(recording->log_name, &result);
	return !result.failure;
}
