#include "sampler/options/options.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pmu/events/generic_events.h"

enum { SAMPLES_PER_CPU = 1000 };

const char options_usage[] =
    "Usage: mono --profile=sonde[:OPTION[,OPTION]...] program.exe\n"
    "\n"
    "  sample[=HZ]       sample by CPU time (default 100 Hz)\n"
    "  sample=EVENT[/HZ] sample by cycles, instr, cacherefs, cachemiss, branches,\n"
    "                    branchmiss, or another generic event of 'sonde events'\n"
    "  sample-real[=HZ]  sample by wall-clock time, waits included\n"
    "  maxframes=N       keep the innermost N frames of a stack (default 2048 for\n"
    "                    samples and locks, and 32 for other events)\n"
    "  maxsamples=N      drop samples while N are waiting to be written\n"
    "                    (default 1000 for each CPU; 0 for no limit)\n"
    "\n"
    "Events. noNAME turns one off, wherever it stands. Any option turns on exception\n"
    "and counter, unless nodefaults comes first.\n"
    "  exception, monitor, gc, gcalloc, gcmove, gcroot, gchandle, finalization,\n"
    "  counter, jit\n"
    "  alloc             gc, gcalloc, gcmove and gcroot\n"
    "  legacy            all but gcalloc and jit\n"
    "  calls             every call of a method that is not precompiled (-O=-aot)\n"
    "  callspec=SPEC     only these methods, as in callspec='N:App,-M:App.C:Hot'\n"
    "  calldepth=N       only the outermost N+1 levels of calls (default 100)\n"
    "  heapshot[=MODE]   at each major collection, or by MODE: Ngc, Nms or ondemand\n"
    "  heapshot-on-shutdown\n"
    "  port=N            take the command 'heapshot' on this port of 127.0.0.1\n"
    "\n"
    "  output=FILE       write there (default output.mlpd); a name that ends in\n"
    "                    .sonde selects sonde's own format\n"
    "                    %p stands for the pid, and %t for the time\n"
    "  output=+FILE      write to FILE.PID\n"
    "  output=#N         write to descriptor N\n"
    "  output=|COMMAND   pipe to a shell command\n"
    "  zip               compress with gzip\n"
    "  report            print sonde-mprof-report's text instead, or write it to output=\n"
    "  help              print this and exit\n";

struct options options_default(void)
{
	long processors = sysconf(_SC_NPROCESSORS_ONLN);
	return (struct options){.sample = true,
	                        .frequency = 1000,
	                        .max_frames = DEFAULT_MAX_FRAMES,
	                        .max_samples = SAMPLES_PER_CPU * (uint64_t)(processors > 0 ? processors : 1)};
}

static void parse_sample(struct options *options, const struct option_item *item, enum profile_mode mode)
{
	const char *value = item->value;
	options->sample = true;
	options->mode = mode;
	if (!value)
		return;
	// EVENT or EVENT/HZ
	const char *rate = value;
	if (isalpha((unsigned char)*rate))
		rate += strcspn(rate, "/");
	if (rate != value) {
		struct event *event = &options->events.list[0];
		snprintf(event->name, sizeof event->name, "%.*s", (int)(rate - value), value);
		options->mode = mode == MODE_CPU ? MODE_EVENT : mode;
		if (mode == MODE_WALL)
			option_complain(item, "sample-real takes no event; it samples by wall-clock time");
		if (!*rate)
			return;
		rate += *rate == '/';
	}
	uint64_t frequency;
	options->has_frequency =
	    text_to_number(rate, &frequency) && frequency >= 1 && frequency <= HIGHEST_FREQUENCY;
	if (options->has_frequency)
		options->frequency = frequency;
	else
		option_complain(
		    item, "the frequency must be a whole number from 1 to 20000; sampling goes on at the usual rate");
}

static void parse_item(void *context, const struct option_item *item)
{
	struct options *options = context;
	if (option_is(item, "maxframes") && option_number(item, &options->max_frames)) {
		options->trace.frames = (int)min_u64(options->max_frames, MOST_EVENT_FRAMES);
		options->trace.has_frame_limit = true;
		options->max_frames = max_u64(options->max_frames, 1);
	}
	if (trace_settings_take(&options->trace, item) || option_is(item, "maxframes") ||
	    strcmp(item->text, "debug") == 0)
		return;
	if (option_is(item, "sample"))
		parse_sample(options, item, MODE_CPU);
	else if (option_is(item, "sample-real") || option_is(item, "sampling-real"))
		parse_sample(options, item, MODE_WALL);
	else if (option_is(item, "maxsamples"))
		option_number(item, &options->max_samples);
	else if (option_is(item, "output"))
		option_text(item, "app.mlpd", &options->output);
	else if (option_is(item, "port"))
		options->has_port |= option_port(item, &options->port);
	else if (strcmp(item->text, "zip") == 0)
		options->zip = true;
	else if (strcmp(item->text, "report") == 0)
		options->report = true;
	else if (strcmp(item->text, "help") == 0)
		options->help = true;
	else if (option_is(item, "coverage"))
		item->warn("'coverage' is a profiler of its own; use --profile=sonde_coverage");
	else
		option_complain_unknown(
		    item,
		    "sample sample-real maxframes maxsamples output port zip report help debug " TRACE_OPTION_NAMES);
}

struct options options_parse(const char *text, void (*warn)(const char *line))
{
	struct options options = options_default();
	options.sample = false;
	options.frequency = MONO_DEFAULT_FREQUENCY;
	options.trace = trace_settings_default();
	option_items_each(text, warn, parse_item, &options);
	options.has_port |= options.trace.heapshot_mode == HEAPSHOT_ON_DEMAND;
	return options;
}

void options_settle_event(struct options *options, enum log_dialect dialect, struct error *error)
{
	struct event event = options->events.list[0];
	const struct generic_event *generic = generic_event_named(event.name);
	struct sampling_wish wish = {.frequency = options->frequency,
	                             .has_frequency = true,
	                             .needs_period = dialect == DIALECT_MLPD,
	                             .avoids_kernel = true};
	if (generic) {
		snprintf(event.name, sizeof event.name, "%s", generic->name);
		snprintf(event.plain_name, sizeof event.plain_name, "%s", generic->name);
		event.code = (struct event_code){.type = generic->type, .config = generic->config};
	}
	if (generic ? sampling_plan(&event, 1, &wish, &options->events, error)
	            : fail(error, "unknown event '%s'; --profile=sonde:help lists them", event.name))
		return;
	options->mode = MODE_CPU;
	options->events.group.count = 0;
}

void options_free(struct options *options)
{
	free(options->output);
	free(options->trace.callspec);
	options->output = options->trace.callspec = NULL;
}
