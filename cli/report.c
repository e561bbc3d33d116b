#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/reading.h"

enum { ROWS_ON_TERMINAL = 25, ROWS_ELSEWHERE = 200, THREADS_IN_OVERVIEW = 8 };
enum { OPTION_THREADS = 256, OPTION_LINES, OPTION_STATE, OPTION_SORT, OPTION_SLEEPERS, OPTION_ALL };

static const char usage[] = "Usage: sonde report [FILE] [OPTIONS]\n"
                            "\n"
                            "Shows how far a profile can be trusted, then self and total time by function.\n"
                            "FILE is a .sonde or .mlpd log, or - for stdin (default " DEFAULT_LOG ").\n"
                            "\n"
                            "      --lines           self time by source line instead\n"
                            "      --threads         time by thread instead\n" STATE_OPTION_HELP
                            "      --sort self|total (default self for CPU time, total for wall-clock time)\n"
                            "      --sleepers        count the threads that slept throughout like any other\n"
                            "      --all             show every row\n";

struct request {
	struct view view;
	const char *sort;
	bool wants_lines, wants_threads, wants_sleepers;
};

// Returns whether to go on. If not, *status is the exit status.
static bool parse(const struct arguments *arguments, struct request *request, int *status)
{
	for (int option; (option = arguments_next(arguments)) != ARGUMENTS_END;) {
		switch (option) {
		case 'h': *status = fputs(usage, stdout) < 0; return false;
		case OPTION_LINES: request->wants_lines = true; break;
		case OPTION_THREADS: request->wants_threads = true; break;
		case OPTION_SLEEPERS: request->wants_sleepers = true; break;
		case OPTION_ALL: request->view.most_rows = SIZE_MAX; break;
		case OPTION_STATE:
			if (!reading_parse_states(optarg, &request->view.filter))
				return false;
			break;
		case OPTION_SORT:
			request->sort = optarg;
			if (strcmp(optarg, "self") == 0 || strcmp(optarg, "total") == 0)
				break;
			say("'%s' is no value for --sort; use self or total", optarg);
			return false;
		default: return false;
		}
	}
	return true;
}

// If all of them slept, as in a program that hangs, then that is the profile.
static bool some_thread_worked(const struct profile *profile)
{
	bool worked = false;
	array_each (row, &profile->rows)
		worked |= !profile->threads.items[row->thread].slept_throughout;
	return worked;
}

static void show_wall_clock(struct view *view, bool wants_sleepers)
{
	view->filter.leaves_out_sleepers = !wants_sleepers && some_thread_worked(view->profile);
	struct view few_threads = *view;
	if (view->most_rows != SIZE_MAX)
		few_threads.most_rows = THREADS_IN_OVERVIEW;
	view_threads(&few_threads);
	view_waits(view);
	view_functions(view);
	if (view->filter.leaves_out_sleepers && (view->filter.states & 1 << STATE_BLOCKED))
		view_sleepers(view);
}

int command_report(int count, char **values)
{
	static const struct option options[] = {
	    {"lines", no_argument, NULL, OPTION_LINES},
	    {"threads", no_argument, NULL, OPTION_THREADS},
	    {"state", required_argument, NULL, OPTION_STATE},
	    {"sort", required_argument, NULL, OPTION_SORT},
	    {"sleepers", no_argument, NULL, OPTION_SLEEPERS},
	    {"all", no_argument, NULL, OPTION_ALL},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, ":h", options};
	struct request request = {.view = {.filter.states = ALL_STATES,
	                                   .most_rows = isatty(STDOUT_FILENO) ? ROWS_ON_TERMINAL : ROWS_ELSEWHERE,
	                                   .out = stdout}};
	struct view *view = &request.view;
	int status = EXIT_ERROR;
	const char *path = parse(&arguments, &request, &status) ? reading_log_path(&arguments) : NULL;
	struct profile *profile = path ? reading_open(path, &view->filter) : NULL;
	if (!profile)
		return status;
	view->profile = profile;
	view->sorts_by_total = request.sort ? strcmp(request.sort, "total") == 0 : profile->mode == MODE_WALL;
	view_quality(view);
	if (request.wants_lines)
		view_lines(view);
	else if (request.wants_threads)
		view_threads(view);
	else if (profile->mode == MODE_WALL)
		show_wall_clock(view, request.wants_sleepers);
	else
		view_functions(view);
	profile_free(profile);
	return reading_close_output(stdout, "stdout");
}
