#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/output.h"
#include "cli/common/reading.h"
#include "report/export/exports.h"
#include "report/model/managed.h"
#include "report/runtime/runtime.h"

#define FORMAT_NAMES "html, svg, folded, pprof, speedscope, gecko or mlpd"

enum { OPTION_FORMAT = 256, OPTION_THREADS, OPTION_BY, OPTION_BLAME, OPTION_MANAGED };

static const char usage[] =
    "Usage: sonde export [FILE]... [--format FORMAT] [-o OUT] [OPTIONS]\n"
    "\n"
    "FILE is a .sonde or .mlpd log, perf.data, pprof or folded stacks, or - for\n"
    "stdin. The default is the newer of " DEFAULT_LOG " and " MONO_DEFAULT_LOG ".\n"
    "Several are merged. Without --format, the ending of OUT tells.\n"
    "\n"
    "      --format html        .html             a flame graph, timeline and table\n"
    "      --format svg         .svg              a flame graph without scripts\n"
    "      --format folded      .folded           'root;...;leaf N', N being periods\n"
    "      --format pprof       .pb.gz, .pprof    for go tool pprof\n"
    "      --format speedscope  .speedscope.json\n"
    "      --format gecko       .json             for the Firefox Profiler\n"
    "      --format mlpd        .mlpd             for mprof-report\n"
    "  -o, --output OUT      write there instead of stdout\n"
    "      --threads         begin each folded stack with its thread\n"
    "      --blame           each wait's stack goes on with the stack that caused it\n"
    "      --managed         fold native frames into the managed functions that call them\n"
    "      --by module       each module stands in for its functions\n"
    "      --by region       begin each stack with its regions\n" SHAPING_HELP FILTER_HELP;

static const struct format {
	struct format_name names;
	int (*write)(const struct export *export);
	bool needs_samples, has_states;
} formats[] = {
    {{"folded", {".folded", ".collapsed"}}, export_folded},
    {{"html", {".html", ".htm"}}, export_html, .needs_samples = true, .has_states = true},
    {{"svg", {".svg"}}, export_svg},
    {{"pprof", {".pb.gz", ".pprof"}}, export_pprof, .has_states = true},
    {{"speedscope", {".speedscope.json"}}, export_speedscope, .needs_samples = true},
    {{"gecko", {".json"}}, export_gecko, .needs_samples = true},
    {{"mlpd", {".mlpd"}}, export_mlpd, .needs_samples = true, .has_states = true},
};

struct request {
	struct log_request log;
	const char *format, *output;
	bool wants_threads;
};

static bool take_option(int option, struct request *request)
{
	switch (option) {
	case 'o': request->output = strcmp(optarg, "-") == 0 ? NULL : optarg; return true;
	case OPTION_FORMAT: request->format = optarg; return true;
	case OPTION_THREADS: return request->wants_threads = true;
	case OPTION_BLAME: request->log.causes = CAUSES_BLAMED; return true;
	case OPTION_MANAGED: return request->log.selection.folds_native = true;
	case OPTION_BY:
		if (strcmp(optarg, "module") == 0)
			return request->log.selection.by_module = true;
		if (strcmp(optarg, "region") == 0)
			return request->log.selection.by_region = true;
		return complain(
		    "an export can only be grouped --by module or region; to pick a process, use --process");
	default: return reading_take_filter(option, &request->log);
	}
}

static const struct format *choose_format(const struct request *request)
{
	const struct format *format =
	    format_find(formats, COUNT_OF(formats), sizeof *formats, request->format, request->output);
	if (format && (request->output || format->write == export_folded || !isatty(STDOUT_FILENO)))
		return format;
	if (format)
		say("that is not for a terminal; add -o profile%s", format->names.endings[0]);
	else if (request->format)
		say("cannot export to '%s'; use --format " FORMAT_NAMES, request->format);
	else if (request->output && strchr(text_file_name(request->output), '.'))
		say("sonde does not write '%s' files; end the name in .html, .svg, .folded, .pb.gz, .speedscope.json, "
		    ".json or .mlpd, or add --format",
		    strrchr(request->output, '.'));
	else
		say("no format was given; add --format " FORMAT_NAMES);
	return NULL;
}

static int write_export(struct profile *profile, const struct format *format, const struct request *request,
                        struct logs logs)
{
	const char *name = request->output ? request->output : "stdout";
	bool expands_stacks = format->write == export_pprof || format->write == export_folded ||
	                      format->write == export_speedscope || format->write == export_mlpd;
	if (expands_stacks && frames_of_rows(profile) > MOST_EXPANDED_FRAMES) {
		say("its stacks have over 500 million frames in all, which is too many for %s; export a part with "
		    "--time or --thread, or record with --max-frames",
		    format->names.name);
		return EXIT_ERROR;
	}
	FILE *out = result_open(request->output, logs.paths, logs.count);
	if (!out)
		return EXIT_ERROR;
	if (!format->has_states)
		profile_add_state_frames(profile);
	struct export export = {profile, out, request->wants_threads};
	// The page has both views, unless one was asked for.
	if (format->write == export_html && !request->log.selection.folds_native &&
	    !request->log.selection.by_module)
		export.roles = profile_frame_roles(profile, selection_kept_native(&request->log.selection));
	int failure = format->write(&export);
	free(export.roles);
	if (failure)
		say("cannot write to %s: %s; free some space or write elsewhere", name, strerror(failure));
	return result_close(out, name) || failure ? EXIT_ERROR : 0;
}

int command_export(int count, char **values)
{
	static const struct option options[] = {
	    {"format", required_argument, NULL, OPTION_FORMAT},
	    {"output", required_argument, NULL, 'o'},
	    {"threads", no_argument, NULL, OPTION_THREADS},
	    {"by", required_argument, NULL, OPTION_BY},
	    {"blame", no_argument, NULL, OPTION_BLAME},
	    {"managed", no_argument, NULL, OPTION_MANAGED},
	    {"help", no_argument, NULL, 'h'},
	    SHAPING_OPTIONS,
	    FILTER_OPTIONS,
	    {0},
	};
	struct arguments arguments = {count, values, ":ho:", options, usage};
	struct request request = {.log.selection.states = ALL_STATES};
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;)
		if (!take_option(option, &request))
			return EXIT_ERROR;
	const struct format *format = choose_format(&request);
	struct logs logs = reading_logs(&arguments);
	request.log.reading.keeps_samples = format && format->needs_samples;
	request.log.reading.has_all_heap_types =
	    format && format->write == export_pprof && request.log.reading.runtime.weight;
	request.log.reading.separates_stacks = format && format->write == export_pprof;
	request.log.reading.separates_inlined |= format && format->write == export_html;
	request.log.reading.runtime.keeps_series = format && format->write == export_html;
	if (format && format->write == export_html && !request.log.causes)
		request.log.causes = CAUSES_IF_POSSIBLE;
	struct profile *profile = format ? reading_open(logs, &request.log) : NULL;
	if (!profile)
		return EXIT_ERROR;
	if (!profile->rows.count && runtime_has_data(profile->runtime))
		say("warning: there are no samples to export; --event alloc, lock or exception exports those events "
		    "instead");
	int status = write_export(profile, format, &request, logs);
	profile_free(profile);
	return status;
}
