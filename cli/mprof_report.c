// sonde-mprof-report: the flags, layouts and exit statuses of Mono's mprof-report.
#include <errno.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "report/mprof/mprof.h"

enum { EXIT_BAD_INPUT = 1, EXIT_NO_FILE = 2, DEFAULT_TRACE_FRAMES = 6 };

static const char usage[] =
    "Usage: sonde-mprof-report [OPTIONS] FILE\n"
    "\n"
    "Prints what Mono's mprof-report does, from a log of Mono's or of sonde's. FILE may be - for stdin.\n"
    "\n"
    "  --out=FILE              write there instead of stdout\n"
    "  --reports=A,B           these sections, in this order; also stats. The default is\n"
    "                          " MPROF_DEFAULT_SECTIONS "\n"
    "  --traces                with stacks, and in heapshots with roots and referrers\n"
    "  --maxframes=N           frames of each stack (default 6)\n"
    "  --method-sort=MODE      total, self or calls\n"
    "  --alloc-sort=MODE       bytes or count\n"
    "  --counters-sort=MODE    time or category, with --verbose\n"
    "  --verbose               every row and every counter\n"
    "  --time=FROM-TO          only between these seconds from the start\n"
    "  --thread=ID             only this thread, as the thread summary gives it\n"
    "  --track=ADDRESS,...     the history of these objects instead\n"
    "  --find=S:SIZE           the same for objects of at least this size\n"
    "  --find=T:TEXT           and for those whose class has this in its name\n"
    "  --debug                 a line for each event first\n"
    "  --help\n";

struct request {
	struct reading reading;
	struct mprof mprof;
	const char *path, *output;
	ARRAY(mprof_section *) sections;
};

// In decimal, or with 0x in hexadecimal. Returns what follows it, or NULL.
static const char *take_number(const char *text, uint64_t *number)
{
	char *end;
	*number = strtoull(text, &end, text_starts_with(text, "0x") ? 16 : 10);
	return *text >= '0' && *text <= '9' ? end : NULL;
}

static bool is_number(const char *text, uint64_t *number)
{
	const char *end = take_number(text, number);
	return end && !*end;
}

static bool parse_addresses(const char *text, struct runtime_request *request)
{
	for (uint64_t address; (text = take_number(text, &address)); text++) {
		array_push(&request->tracked, address);
		if (*text != ',')
			return !*text;
	}
	return false;
}

static bool parse_range(const char *text, struct reading *reading)
{
	char *dash, *end;
	double from = strtod(text, &dash), to = *dash == '-' ? strtod(dash + 1, &end) : -1;
	if (!(from >= 0 && from <= to && to < 1e9) || dash == text || end == dash + 1 || *end)
		return false;
	reading->from = (uint64_t)(from * SECOND);
	reading->to = max_u64((uint64_t)(to * SECOND), 1);
	return true;
}

static bool parse_sections(const char *list, struct request *request)
{
	request->sections.count = 0;
	for (size_t length; *list; list += length + (list[length] == ',')) {
		length = strcspn(list, ",");
		mprof_section *section = mprof_section_named(list, length);
		if (!section)
			return false;
		array_push(&request->sections, section);
	}
	return true;
}

static bool take_sort(const char *argument, struct mprof *mprof)
{
	if (strcmp(argument, "--method-sort=total") == 0)
		mprof->method_order = METHODS_BY_TOTAL;
	else if (strcmp(argument, "--method-sort=self") == 0)
		mprof->method_order = METHODS_BY_SELF;
	else if (strcmp(argument, "--method-sort=calls") == 0)
		mprof->method_order = METHODS_BY_CALLS;
	else if (strcmp(argument, "--alloc-sort=bytes") == 0)
		mprof->class_order = CLASSES_BY_BYTES;
	else if (strcmp(argument, "--alloc-sort=count") == 0)
		mprof->class_order = CLASSES_BY_COUNT;
	else if (strcmp(argument, "--counters-sort=time") == 0)
		mprof->sorts_counters_by_category = false;
	else if (strcmp(argument, "--counters-sort=category") == 0)
		mprof->sorts_counters_by_category = true;
	else
		return false;
	return true;
}

static bool take_option(const char *argument, struct request *request)
{
	struct runtime_request *wanted = &request->reading.runtime;
	const char *value;
	if (strcmp(argument, "--traces") == 0)
		return wanted->keeps_traces = true;
	if (strcmp(argument, "--debug") == 0)
		return wanted->lists_events = true;
	if (strcmp(argument, "--verbose") == 0)
		return wanted->keeps_series = request->mprof.is_verbose = true;
	if ((value = text_after(argument, "--out=")))
		return *(request->output = value);
	if ((value = text_after(argument, "--reports=")))
		return parse_sections(value, request);
	if ((value = text_after(argument, "--maxframes=")))
		return is_number(value, &wanted->trace_frames);
	if ((value = text_after(argument, "--thread=")))
		return is_number(value, &wanted->thread);
	if ((value = text_after(argument, "--time=")))
		return parse_range(value, &request->reading);
	if ((value = text_after(argument, "--track=")))
		return parse_addresses(value, wanted);
	if ((value = text_after(argument, "--find=S:")))
		return is_number(value, &wanted->found_size);
	if ((value = text_after(argument, "--find=T:")))
		return *(wanted->found_name = value);
	return text_after(argument, "--coverage-out=") || take_sort(argument, &request->mprof);
}

static int report(struct request *request)
{
	struct error error;
	char loss[256];
	struct profile *profile = profile_read(request->path, &request->reading, &error);
	if (!profile) {
		// Scripts search for these words on stdout.
		if (strcmp(request->path, "-") != 0 && access(request->path, R_OK))
			printf("Cannot open file: %s\n", request->path);
		else
			puts("Not a log profiler data file (or unsupported version).");
		say("%s", error.text);
		return EXIT_BAD_INPUT;
	}
	request->mprof.profile = profile;
	request->mprof.runtime = profile->runtime;
	for (size_t i = 0; i < request->sections.count && !profile->runtime->has_tracked; i++)
		request->sections.items[i](&request->mprof);
	if (profile_describe_loss(profile, loss, sizeof loss))
		say("warning: %s", loss);
	profile_free(profile);
	return 0;
}

static FILE *open_output(const char *path, const char *log)
{
	struct error error = {"that is the log itself"};
	FILE *out = is_same_file(path, log) ? NULL : open_output_stream(path, false, &error);
	if (!out) {
		say("%s; name another with --out", error.text);
		printf("Cannot open output file: %s\n", path);
	}
	return out;
}

static int run(struct request *request, int count, char **arguments)
{
	for (int i = 1; i < count; i++) {
		if (strcmp(arguments[i], "--help") == 0)
			return fputs(usage, stdout) < 0;
		bool is_option = text_starts_with(arguments[i], "--");
		if (is_option ? !take_option(arguments[i], request) : request->path != NULL) {
			fputs(usage, stdout);
			say(is_option ? "'%s' is no option, or has a wrong value"
			              : "only one log can be read, but '%s' was given too",
			    arguments[i]);
			return EXIT_BAD_INPUT;
		}
		request->path = is_option ? request->path : arguments[i];
	}
	if (!request->path) {
		fputs(usage, stdout);
		return EXIT_NO_FILE;
	}
	FILE *out = request->output ? open_output(request->output, request->path) : stdout;
	if (!out)
		return EXIT_BAD_INPUT;
	request->mprof.out = request->reading.runtime.remarks = out;
	int status = report(request);
	bool has_failed = ferror(out);
	if (!fclose(out) && !has_failed)
		return status;
	say("cannot write the report: %s; free some space or write elsewhere", strerror(errno));
	return EXIT_BAD_INPUT;
}

int main(int count, char **arguments)
{
	struct request request = {
	    .reading.runtime = {.counts_addresses = true, .trace_frames = DEFAULT_TRACE_FRAMES}};
	parse_sections(MPROF_DEFAULT_SECTIONS, &request);
	int status = run(&request, count, arguments);
	array_free(&request.reading.runtime.tracked);
	array_free(&request.sections);
	return status;
}
