#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/common/output.h"
#include "cli/common/reading.h"
#include "report/model/managed.h"
#include "report/runtime/runtime.h"
#include "report/views/views.h"

enum { ROWS_ON_TERMINAL = 25, ROWS_ELSEWHERE = 200, ROWS_IN_OVERVIEW = 8 };
enum {
	OPTION_TREE = 256,
	OPTION_CALLERS,
	OPTION_LINES,
	OPTION_THREADS,
	OPTION_BY,
	OPTION_JSON,
	OPTION_SORT,
	OPTION_SLEEPERS,
	OPTION_ALL,
	OPTION_SECTIONS,
	OPTION_WAITS,
	OPTION_BLAME,
	OPTION_NATIVE,
	OPTION_MANAGED
};

static const char usage[] =
    "Usage: sonde report [FILE]... [OPTIONS]\n"
    "\n"
    "Shows how far a profile can be trusted, then self and total time by function.\n"
    "FILE is a .sonde or .mlpd log, perf.data, pprof or folded stacks, or - for\n"
    "stdin. The default is the newer of " DEFAULT_LOG " and " MONO_DEFAULT_LOG ".\n"
    "Several are merged.\n"
    "\n"
    "      --tree            the call tree instead\n"
    "      --callers NAME    who calls this function; --callees shows what it calls\n"
    "      --lines           self time by source line; with --callers, --callees or\n"
    "                        --sort total, the time of each call site\n"
    "      --threads         time by thread\n"
    "      --waits           waits by the time lost: on what, and for whom\n"
    "      --blame           charge each wait to the stack that caused it\n"
    "      --native          show native frames in a profile that is mostly managed code\n"
    "      --managed         fold those into their managed callers, whatever the profile,\n"
    "                        and in JSON too\n"
    "      --by module|process|region\n"
    "      --sections LIST   only these of Mono's events and the counters: alloc, call,\n"
    "                        monitor, exception, gc, heapshot, metadata, counters, or all\n"
    "      --json            any of these as JSON\n"
    "      --sort self|total (default self for CPU time, total for wall-clock time)\n"
    "      --sleepers        count the threads that slept throughout like any other\n"
    "      --all             show every row\n" SHAPING_HELP FILTER_HELP;

struct request {
	struct log_request log;
	enum view_kind kind;
	const char *sort, *callee;
	unsigned sections; // those that were asked for
	bool wants_json, wants_sleepers, wants_all, wants_native, wants_managed;
};

static bool set_kind(struct request *request, enum view_kind kind)
{
	if ((kind == VIEW_LINES && request->kind == VIEW_CALLERS) ||
	    (kind == VIEW_CALLERS && request->kind == VIEW_LINES))
		kind = request->kind = VIEW_LINES;
	if (request->kind != VIEW_FUNCTIONS && request->kind != kind)
		return complain(
		    "--tree, --callers, --lines, --threads, --waits, --by process and --by region are different "
		    "views; give one of them");
	request->kind = kind;
	return true;
}

static bool take_grouping(struct request *request)
{
	if (strcmp(optarg, "module") == 0)
		return request->log.selection.by_module = true;
	if (strcmp(optarg, "process") == 0 || strcmp(optarg, "thread") == 0)
		return set_kind(request, *optarg == 'p' ? VIEW_PROCESSES : VIEW_THREADS);
	if (strcmp(optarg, "region") == 0)
		return set_kind(request, VIEW_REGIONS);
	return strcmp(optarg, "function") == 0 ||
	       complain("'%s' is no value for --by; use function, module, thread, process or region", optarg);
}

static bool take_sections(struct request *request)
{
	char *rest;
	for (char *name = strtok_r(optarg, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
		unsigned bits = strcmp(name, "all") == 0 ? ALL_SECTIONS : 0;
		for (unsigned i = 0; i < SECTION_COUNT; i++)
			bits |= (unsigned)(strcmp(name, section_names[i]) == 0) << i;
		if (!bits)
			return complain("there is no section '%s'; 'sonde report --help' lists them", name);
		request->sections |= bits;
	}
	return true;
}

// The sections are summed as the log is read, so of the filters only --time reaches them.
static bool has_filter_of_rows(const struct selection *selection)
{
	return selection->thread || selection->process || selection->match || selection->region ||
	       selection->shaping.root || selection->shaping.root_function || selection->states != ALL_STATES;
}

static unsigned sections_to_show(const struct request *request)
{
	static const unsigned of_weight[WEIGHT_COUNT] = {ALL_SECTIONS, 1 << SECTION_ALLOC, 1 << SECTION_ALLOC,
	                                                 1 << SECTION_MONITOR, 1 << SECTION_EXCEPTION};
	if (request->sections)
		return request->sections;
	return request->kind == VIEW_FUNCTIONS && !has_filter_of_rows(&request->log.selection)
	           ? of_weight[request->log.reading.runtime.weight]
	           : 0;
}

static bool take_option(int option, struct request *request)
{
	switch (option) {
	case OPTION_TREE: return set_kind(request, VIEW_TREE);
	case OPTION_CALLERS: request->callee = optarg; return set_kind(request, VIEW_CALLERS);
	case OPTION_LINES: return set_kind(request, VIEW_LINES);
	case OPTION_THREADS: return set_kind(request, VIEW_THREADS);
	case OPTION_WAITS: return set_kind(request, VIEW_WAITS);
	case OPTION_BLAME: request->log.causes = CAUSES_BLAMED; return true;
	case OPTION_NATIVE: return request->wants_native = true;
	case OPTION_MANAGED: return request->wants_managed = true;
	case OPTION_BY: return take_grouping(request);
	case OPTION_JSON: return request->wants_json = true;
	case OPTION_SLEEPERS: return request->wants_sleepers = true;
	case OPTION_SECTIONS: return take_sections(request);
	case OPTION_ALL: return request->wants_all = true;
	case OPTION_SORT:
		request->sort = optarg;
		return strcmp(optarg, "self") == 0 || strcmp(optarg, "total") == 0 ||
		       complain("'%s' is no value for --sort; use self or total", optarg);
	default: return reading_take_filter(option, &request->log);
	}
}

// A program that reads JSON gets the same frames from every profile, and modules are mostly native.
static bool folds_native(const struct profile *profile, const struct request *request)
{
	if (request->kind > VIEW_LINES || request->sections || request->wants_native)
		return false;
	return request->wants_managed ||
	       (!request->wants_json && !request->log.selection.by_module && profile_is_mostly_managed(profile));
}

static void shape(struct profile *profile, const struct view *view, const struct request *request)
{
	const struct selection *selection = &request->log.selection;
	struct kept_native kept = selection_kept_native(selection);
	kept.function = view->function ? view->function : kept.function;
	if (selection->shapes_later)
		profile_shape(profile, &selection->shaping);
	if (view->folds_native && !selection->folds_native)
		profile_fold_native(profile, kept);
}

static void show_samples(struct profile *profile, const struct view *view, const struct request *request)
{
	enum view_kind kind = request->kind;
	struct view brief = *view;
	brief.most_rows = view->most_rows == SIZE_MAX ? SIZE_MAX : ROWS_IN_OVERVIEW;
	struct wait_entry waits =
	    view->profile->mode == MODE_WALL ? rank_waits(view->profile, &view->filter) : (struct wait_entry){0};
	if (kind == VIEW_FUNCTIONS && view->profile->mode == MODE_WALL)
		view_threads(&brief, false);
	if (kind == VIEW_FUNCTIONS || kind == VIEW_WAITS) {
		view_waits(view, &waits, WAIT_IS_REAL);
		view_waits(view, &waits, WAIT_IS_IDLE);
	}
	if (kind == VIEW_FUNCTIONS && view->profile->regions.count > 1)
		view_regions(&brief);
	// Only now, since the summary and the waits are worked out from whole stacks.
	shape(profile, view, request);
	if (kind == VIEW_FUNCTIONS)
		view_growth(view);
	switch (kind) {
	case VIEW_REGIONS: view_regions(view); break;
	case VIEW_FUNCTIONS: view_functions(view); break;
	case VIEW_TREE:
	case VIEW_CALLERS: view_tree(view, kind); break;
	case VIEW_LINES: view_lines(view); break;
	case VIEW_WAITS: fputs(waits.causes.count ? "" : "\nNo waits.\n", view->out); break;
	default: view_threads(view, kind == VIEW_PROCESSES);
	}
	view_waits(view, &waits, WAIT_IS_ASLEEP);
	wait_entry_free(&waits);
}

static enum call_sites call_sites_of(const struct request *request)
{
	if (request->kind != VIEW_LINES)
		return SITES_NONE;
	return request->callee                                        ? SITES_CALLING_ONE
	       : request->log.callees                                 ? SITES_IN_ROOT
	       : request->sort && strcmp(request->sort, "total") == 0 ? SITES_OF_ALL
	                                                              : SITES_NONE;
}

static int show(struct profile *profile, const struct request *request)
{
	const struct selection *selection = &request->log.selection;
	bool sorts_by_total = request->sort ? strcmp(request->sort, "total") == 0 : profile->mode == MODE_WALL;
	// They are set apart only where nobody has asked for them, and no program is reading.
	bool has_all_threads = request->wants_sleepers || request->wants_json || request->callee ||
	                       selection->thread || selection->match || selection->region ||
	                       selection->shaping.root || request->log.callees || request->kind == VIEW_REGIONS ||
	                       request->kind == VIEW_THREADS || request->kind == VIEW_PROCESSES;
	struct view view = {.profile = profile,
	                    .filter.leaves_out_sleepers = !has_all_threads && profile_has_worker(profile),
	                    .most_rows = request->wants_all      ? SIZE_MAX
	                                 : isatty(STDOUT_FILENO) ? ROWS_ON_TERMINAL
	                                                         : ROWS_ELSEWHERE,
	                    .order = sorts_by_total ? BY_TOTAL : BY_SELF,
	                    .by_module = selection->by_module,
	                    .folds_native = folds_native(profile, request),
	                    .has_other_filters = selection->thread || selection->process ||
	                                         request->log.reading.from || request->log.reading.to,
	                    .is_overview = !request->sections,
	                    .call_sites = call_sites_of(request),
	                    .out = stdout,
	                    .terminal = terminal_of(STDOUT_FILENO)};
	view.terminal.keeps_names = request->wants_all;
	if (request->callee && !(view.function = reading_find_function(profile, request->callee)))
		return EXIT_ERROR;
	unsigned sections = runtime_has_data(profile->runtime) || request->sections ? sections_to_show(request) : 0;
	if (request->wants_json) {
		shape(profile, &view, request);
		view_json(&view, request->kind, sections);
	} else {
		view_deadlocks(&view);
		view_quality(&view);
		if (!request->sections && (profile->rows.count || !sections))
			show_samples(profile, &view, request);
		view_runtime(&view, sections);
	}
	return result_close(stdout, NULL);
}

int command_report(int count, char **values)
{
	static const struct option options[] = {
	    {"tree", no_argument, NULL, OPTION_TREE},
	    {"callers", required_argument, NULL, OPTION_CALLERS},
	    {"lines", no_argument, NULL, OPTION_LINES},
	    {"threads", no_argument, NULL, OPTION_THREADS},
	    {"by", required_argument, NULL, OPTION_BY},
	    {"json", no_argument, NULL, OPTION_JSON},
	    {"sort", required_argument, NULL, OPTION_SORT},
	    {"sleepers", no_argument, NULL, OPTION_SLEEPERS},
	    {"all", no_argument, NULL, OPTION_ALL},
	    {"sections", required_argument, NULL, OPTION_SECTIONS},
	    {"waits", no_argument, NULL, OPTION_WAITS},
	    {"blame", no_argument, NULL, OPTION_BLAME},
	    {"native", no_argument, NULL, OPTION_NATIVE},
	    {"managed", no_argument, NULL, OPTION_MANAGED},
	    {"help", no_argument, NULL, 'h'},
	    SHAPING_OPTIONS,
	    FILTER_OPTIONS,
	    {0},
	};
	struct arguments arguments = {count, values, ":h", options, usage};
	struct request request = {.log.selection.states = ALL_STATES};
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;)
		if (!take_option(option, &request))
			return EXIT_ERROR;
	if (request.sections && (request.kind != VIEW_FUNCTIONS || has_filter_of_rows(&request.log.selection))) {
		say("--sections is a view of its own, and of the filters it takes only --time");
		return EXIT_ERROR;
	}
	if (call_sites_of(&request) && request.log.causes == CAUSES_BLAMED) {
		say("blamed stacks have no calling lines; leave out --blame");
		return EXIT_ERROR;
	}
	if (request.wants_native && request.wants_managed) {
		say("--native shows the frames that --managed folds; give only one");
		return EXIT_ERROR;
	}
	// Modules take the place of functions as the log is read, which would be too soon.
	request.log.selection.folds_native = request.wants_managed && request.log.selection.by_module;
	request.log.selection.shapes_later = !request.log.selection.by_module;
	if (request.log.callees && request.kind == VIEW_FUNCTIONS)
		request.kind = VIEW_TREE;
	// That view has the causes anyway.
	if (request.kind == VIEW_WAITS)
		request.log.causes = CAUSES_TRACED;
	request.log.reading.runtime.finds_paths = sections_to_show(&request) >> SECTION_HEAPSHOT & 1;
	request.log.reading.runtime.skips_recursion = sections_to_show(&request) >> SECTION_CALL & 1;
	struct profile *profile = reading_open(reading_logs(&arguments), &request.log);
	if (!profile)
		return EXIT_ERROR;
	int status = show(profile, &request);
	profile_free(profile);
	return status;
}
