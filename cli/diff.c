#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/common/output.h"
#include "cli/common/reading.h"
#include "report/diff/diff.h"
#include "report/export/exports.h"
#include "report/model/merge.h"

enum { EXIT_REGRESSION = 1, USUAL_ROWS = 25, OPERAND = 1 };
enum {
	OPTION_VS = 256,
	OPTION_FAIL_ABOVE,
	OPTION_ABSOLUTE,
	OPTION_RELATIVE,
	OPTION_JSON,
	OPTION_FORMAT,
	OPTION_ALL,
	OPTION_MANAGED
};

static const char usage[] =
    "Usage: sonde diff BEFORE AFTER [OPTIONS]\n"
    "       sonde diff BEFORE... --vs AFTER... [OPTIONS]\n"
    "\n"
    "Compares the own time of each function and region, with confidence intervals\n"
    "from the spread between runs. Record each side with -r, or give several logs.\n"
    "Either side may also be perf.data, pprof or folded stacks.\n"
    "\n"
    "      --fail-above PERCENT\n"
    "                        exit with 1 if one, or the total, grew significantly by\n"
    "                        more than this, and with 2 if that cannot be told\n"
    "      --absolute        count the drift that all functions share, too\n"
    "      --relative        never count it, as between different machines\n"
    "      --format text|json|markdown|svg\n"
    "                        svg is a flame graph; without this, the ending of OUT tells\n"
    "      --json            the same as --format json\n"
    "  -o, --output OUT      write there instead of stdout\n"
    "      --managed         count native time for the managed function that called it\n"
    "      --all             show every row\n" SHAPING_HELP FILTER_HELP;

static const struct format {
	struct format_name names;
	void (*write)(const struct diff_view *view);
} formats[] = {
    {{"text", {".txt"}}, diff_as_text},
    {{"json", {".json"}}, diff_as_json},
    {{"markdown", {".md"}}, diff_as_markdown},
    {{"svg", {".svg"}}, diff_as_svg},
};

struct request {
	struct log_request log;
	uint64_t names_of_first; // the shaping's, as the first log was read
	ARRAY(const char *) paths;
	size_t before_count;
	const char *format, *output;
	double percent;
	bool has_vs, is_absolute, is_relative, wants_all;
};

static bool take_option(int option, struct request *request)
{
	switch (option) {
	case OPERAND: array_push(&request->paths, optarg); return true;
	case OPTION_VS: request->before_count = request->paths.count; return request->has_vs = true;
	case 'o': request->output = strcmp(optarg, "-") == 0 ? NULL : optarg; return true;
	case OPTION_FAIL_ABOVE: return arguments_percent("--fail-above", 100000, &request->percent);
	case OPTION_ABSOLUTE:
	case OPTION_RELATIVE:
		request->is_absolute = option == OPTION_ABSOLUTE;
		request->is_relative = !request->is_absolute;
		return true;
	case OPTION_JSON: request->format = "json"; return true;
	case OPTION_FORMAT: request->format = optarg; return true;
	case OPTION_MANAGED: return request->log.selection.folds_native = true;
	case OPTION_ALL: return request->wants_all = true;
	default: return reading_take_filter(option, &request->log);
	}
}

// Adds each of its logs to the comparison, and merges them.
static bool read_side(struct request *request, struct diff *diff, enum side side, struct profile **merged)
{
	const char *const *paths = request->paths.items + (side == BEFORE ? 0 : request->before_count);
	size_t count = side == BEFORE ? request->before_count : request->paths.count - request->before_count;
	struct merger merger = {0};
	struct error error;
	bool works = true;
	for (size_t i = 0; i < count && works; i++) {
		struct profile *profile = reading_open((struct logs){paths + i, 1}, &request->log);
		if (side == BEFORE && !i)
			request->names_of_first = request->log.selection.shaping.names;
		if (profile)
			diff_add(diff, side, profile);
		works = profile && (merger_add(&merger, profile, 0, &error) || complain("%s", error.text));
	}
	*merged = merger_finish(&merger);
	diff->labels[side] = count > 1 ? must_format("%s and %zu more", *paths, count - 1) : must_strdup(*paths);
	return works &&
	       (diff->runs[side] || complain("'%s' has no samples to compare; record a longer run", *paths));
}

static void free_sides(struct diff *diff, struct profile **profiles)
{
	for (int side = 0; side < SIDES; side++) {
		if (profiles[side])
			profile_free(profiles[side]);
		profiles[side] = NULL;
		free((char *)diff->labels[side]);
	}
	diff_free(diff);
}

static bool read_sides(struct request *request, struct diff *diff, struct profile **profiles)
{
	const struct diff empty = *diff;
	while (read_side(request, diff, BEFORE, &profiles[BEFORE]) &&
	       read_side(request, diff, AFTER, &profiles[AFTER])) {
		if (request->names_of_first == request->log.selection.shaping.names)
			return true;
		// A later log has shown a pattern to be a function's name. All have to be shaped alike.
		free_sides(diff, profiles);
		*diff = empty;
	}
	return false;
}

static int judge_and_write(const struct request *request, const struct format *format, struct diff *diff,
                           struct profile *after)
{
	FILE *out = result_open(request->output, request->paths.items, request->paths.count);
	if (!out)
		return EXIT_ERROR;
	diff_judge(diff);
	profile_add_state_frames(after);
	format->write(&(struct diff_view){diff, after, out, terminal_of(fileno(out)),
	                                  request->wants_all ? SIZE_MAX : USUAL_ROWS});
	int failure = result_close(out, request->output);
	if (format != formats || request->output) {
		if (diff_why_unknown(diff))
			say("warning: %s", diff_why_unknown(diff));
		if (diff->total.fails)
			say("the total grew by more than %g%%", request->percent);
		for (size_t i = 0; i < diff->failures - diff->total.fails; i++)
			say("%s%s grew by more than %g%%", diff->items.items[i].is_region ? "region " : "",
			    diff->items.items[i].name, request->percent);
	}
	bool is_undecided = diff->threshold >= 0 && diff_why_unknown(diff);
	return failure ? failure : diff->failures ? EXIT_REGRESSION : is_undecided ? EXIT_ERROR : 0;
}

static int run(struct request *request)
{
	struct error error;
	const struct format *format =
	    format_find(formats, COUNT_OF(formats), sizeof *formats, request->format, request->output);
	bool works = format || !request->format ||
	             complain("there is no format '%s'; use text, json, markdown or svg", request->format);
	request->before_count = request->has_vs ? request->before_count : request->paths.count == 2;
	if (!request->before_count || request->before_count == request->paths.count) {
		say("'sonde diff' takes two logs, or several on each side of --vs; see 'sonde diff --help'");
		return EXIT_ERROR;
	}
	struct diff diff = {request->is_absolute, request->is_relative, request->percent / 100};
	struct profile *profiles[SIDES] = {0};
	works = works && read_sides(request, &diff, profiles);
	works =
	    works && (profiles_are_alike(profiles[BEFORE], profiles[AFTER], &error) || complain("%s", error.text));
	int status =
	    works ? judge_and_write(request, format ? format : formats, &diff, profiles[AFTER]) : EXIT_ERROR;
	free_sides(&diff, profiles);
	return status;
}

int command_diff(int count, char **values)
{
	static const struct option options[] = {
	    {"vs", no_argument, NULL, OPTION_VS},
	    {"fail-above", required_argument, NULL, OPTION_FAIL_ABOVE},
	    {"absolute", no_argument, NULL, OPTION_ABSOLUTE},
	    {"relative", no_argument, NULL, OPTION_RELATIVE},
	    {"json", no_argument, NULL, OPTION_JSON},
	    {"format", required_argument, NULL, OPTION_FORMAT},
	    {"output", required_argument, NULL, 'o'},
	    {"all", no_argument, NULL, OPTION_ALL},
	    {"managed", no_argument, NULL, OPTION_MANAGED},
	    {"help", no_argument, NULL, 'h'},
	    SHAPING_OPTIONS,
	    FILTER_OPTIONS,
	    {0},
	};
	struct arguments arguments = {count, values, "-:ho:", options, usage};
	struct request request = {.log.selection.states = ALL_STATES, .percent = -1};
	int option;
	while ((option = arguments_next(&arguments)) != ARGUMENTS_END && take_option(option, &request))
		;
	for (int i = optind; i < count; i++)
		array_push(&request.paths, values[i]);
	int status = option == ARGUMENTS_END ? run(&request) : EXIT_ERROR;
	array_free(&request.paths);
	return status;
}
