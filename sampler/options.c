#include "sampler/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/text.h"
#include "pmu/generic_events.h"

enum { SAMPLES_PER_CPU = 1000, MONO_DEFAULT_FREQUENCY = 100 };

const char options_usage[] = "Usage: mono --profile=sonde[:OPTION[,OPTION]...] program.exe\n"
                             "\n"
                             "  sample[=HZ]       sample by CPU time (default 100 Hz)\n"
                             "  sample=EVENT[/HZ] sample by cycles, instr, cacherefs, cachemiss, branches,\n"
                             "                    branchmiss, or another generic event of 'sonde events'\n"
                             "  sample-real[=HZ]  sample by wall-clock time, waits included\n"
                             "  maxframes=N       keep the innermost N frames of a stack (default 2048)\n"
                             "  maxsamples=N      drop samples while N are waiting to be written\n"
                             "                    (default 1000 for each CPU; 0 for no limit)\n"
                             "  output=FILE       write there (default output.mlpd); a name that ends in\n"
                             "                    .sonde selects sonde's own format\n"
                             "                    %p stands for the pid, and %t for the time\n"
                             "  output=+FILE      write to FILE.PID\n"
                             "  output=#N         write to descriptor N\n"
                             "  output=|COMMAND   pipe to a shell command\n"
                             "  zip               compress with gzip\n"
                             "  nodefaults        accepted as the first option; nothing is on by default\n"
                             "  help              print this and exit\n";

// Options of Mono's log profiler that ask for events which sonde does not record.
static const char *const event_switches[] = {
    "exception",    "monitor", "gc",       "gcalloc", "gcmove", "gcroot", "gchandle",
    "finalization", "counter", "counters", "jit",     "alloc",  "legacy", "calls",
};
static const char *const unsupported[] = {
    "callspec", "calldepth", "heapshot", "heapshot-on-shutdown", "report", "port", "coverage",
};

struct parser {
	struct options options;
	void (*warn)(const char *line);
	const char *item;
};

struct options options_default(void)
{
	long processors = sysconf(_SC_NPROCESSORS_ONLN);
	return (struct options){.sample = true,
	                        .frequency = 1000,
	                        .max_frames = DEFAULT_MAX_FRAMES,
	                        .max_samples = SAMPLES_PER_CPU * (uint64_t)(processors > 0 ? processors : 1)};
}

static void complain(const struct parser *parser, const char *advice)
{
	char line[512];
	snprintf(line, sizeof line, "Could not parse argument '%.200s': %s", parser->item, advice);
	parser->warn(line);
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
	while (count && strcmp(name, names[count - 1]) != 0)
		count--;
	return count > 0;
}

static void parse_limit(struct parser *parser, const char *value, uint64_t *limit)
{
	uint64_t number;
	if (value && text_to_number(value, &number))
		*limit = min_u64(number, INT_MAX);
	else
		complain(parser, "it needs a whole number, as in NAME=64");
}

static void parse_sample(struct parser *parser, const char *value, enum profile_mode mode)
{
	parser->options.sample = true;
	parser->options.mode = mode;
	if (!value)
		return;
	// EVENT or EVENT/HZ
	const char *rate = value;
	if (isalpha((unsigned char)*rate))
		rate += strcspn(rate, "/");
	if (rate != value) {
		struct event *event = &parser->options.events.list[0];
		snprintf(event->name, sizeof event->name, "%.*s", (int)(rate - value), value);
		parser->options.mode = mode == MODE_CPU ? MODE_EVENT : mode;
		if (mode == MODE_WALL)
			complain(parser, "sample-real takes no event; it samples by wall-clock time");
		if (!*rate)
			return;
		rate += *rate == '/';
	}
	uint64_t frequency;
	if (text_to_number(rate, &frequency) && frequency >= 1 && frequency <= HIGHEST_FREQUENCY)
		parser->options.frequency = frequency;
	else
		complain(parser,
		         "the frequency must be a whole number from 1 to 20000; sampling goes on at the usual rate");
}

static void parse_other(struct parser *parser, const char *name)
{
	static const char *const known[] = {"sample", "sample-real", "maxframes",  "maxsamples",
	                                    "output", "zip",         "nodefaults", "help"};
	char advice[200] = "--profile=sonde:help lists the options";
	if (text_starts_with(name, "no") && is_among(name + 2, event_switches, COUNT_OF(event_switches)))
		return;
	if (is_among(name, event_switches, COUNT_OF(event_switches)) ||
	    is_among(name, unsupported, COUNT_OF(unsupported))) {
		snprintf(advice, sizeof advice, "ignoring '%s': sonde records samples only; use --profile=log for it",
		         name);
		parser->warn(advice);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(known); i++) {
		if (strcmp(name, known[i]) == 0)
			snprintf(advice, sizeof advice, "'%s' takes no value", name);
		else if (text_distance(name, known[i]) <= 2 && strlen(name) > 2)
			snprintf(advice, sizeof advice, "did you mean '%s'?", known[i]);
	}
	complain(parser, advice);
}

static void parse_item(struct parser *parser, const char *item, bool is_first)
{
	struct options *options = &parser->options;
	const char *equals = strchr(item, '='), *value = equals ? equals + 1 : NULL;
	char *name = must_strndup(item, strcspn(item, "="));
	parser->item = item;
	if (strcmp(name, "sample") == 0) {
		parse_sample(parser, value, MODE_CPU);
	} else if (strcmp(name, "sample-real") == 0 || strcmp(name, "sampling-real") == 0) {
		parse_sample(parser, value, MODE_WALL);
	} else if (strcmp(name, "maxframes") == 0) {
		parse_limit(parser, value, &options->max_frames);
		options->max_frames = max_u64(options->max_frames, 1);
	} else if (strcmp(name, "maxsamples") == 0) {
		parse_limit(parser, value, &options->max_samples);
	} else if (strcmp(name, "output") == 0) {
		if (value && *value)
			replace_string(&options->output, value);
		else
			complain(parser, "it needs a name, as in output=app.mlpd");
	} else if (strcmp(item, "zip") == 0) {
		options->zip = true;
	} else if (strcmp(item, "help") == 0) {
		options->help = true;
	} else if (strcmp(item, "nodefaults") == 0) {
		if (!is_first)
			parser->warn("The nodefaults option can only be used as the first argument.");
	} else if (strcmp(item, "debug") != 0) {
		parse_other(parser, name);
	}
	free(name);
}

// Copies one item without its quotes and backslashes, and returns where the next begins.
static const char *take_item(const char *text, bytes_t *item)
{
	char quote = 0;
	for (item->count = 0; *text && (quote || *text != ','); text++) {
		if (*text == '\\') {
			if (text[1])
				bytes_byte(item, (uint8_t) * ++text);
		} else if (*text == quote) {
			quote = 0;
		} else if (!quote && (*text == '\'' || *text == '"')) {
			quote = *text;
		} else {
			bytes_byte(item, (uint8_t)*text);
		}
	}
	bytes_byte(item, 0);
	return text + (*text == ',');
}

struct options options_parse(const char *text, void (*warn)(const char *line))
{
	struct parser parser = {options_default(), warn, ""};
	parser.options.sample = false;
	parser.options.frequency = MONO_DEFAULT_FREQUENCY;
	const char *colon = strchr(text, ':');
	bytes_t item = {0};
	bool is_first = true;
	for (text = colon ? colon + 1 : ""; *text;) {
		text = take_item(text, &item);
		if (item.count > 1) {
			parse_item(&parser, (const char *)item.items, is_first);
			is_first = false;
		}
	}
	array_free(&item);
	return parser.options;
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
	options->output = NULL;
}

char *options_output_name(const struct options *options, int pid, uint64_t date)
{
	const char *typed = options->output ? options->output : "output.mlpd";
	char *pattern = *typed == '+' ? must_format("%s.%d", typed + 1, pid) : must_strdup(typed);
	if (!strstr(pattern, "%p") && !strstr(pattern, "%t"))
		return pattern;
	bytes_t name = {0};
	for (const char *at = pattern; *at; at++) {
		char piece[32] = {*at};
		struct tm utc;
		if (*at == '%') {
			if (!*++at)
				break;
			if (*at == 'p')
				snprintf(piece, sizeof piece, "%d", pid);
			else if (*at == 't' && gmtime_r(&(time_t){(time_t)(date / SECOND)}, &utc))
				strftime(piece, sizeof piece, "%Y%m%d%H%M%S", &utc);
			else if (*at != '%')
				piece[1] = *at;
		}
		bytes_append(&name, piece, strlen(piece));
	}
	bytes_byte(&name, 0);
	free(pattern);
	return (char *)name.items;
}

struct output *options_open_output(const char *name, struct error *error)
{
	uint64_t descriptor;
	if (*name == '|')
		return output_to_command(name + 1, error);
	if (*name != '#')
		return output_to_file(name, error);
	if (text_to_number(name + 1, &descriptor) && descriptor <= INT_MAX)
		return output_to_descriptor((int)descriptor, error);
	fail(error, "'#' must be followed by the number of a descriptor");
	return NULL;
}
