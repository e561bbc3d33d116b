#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <term.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/top/feed.h"
#include "cli/top/screen.h"
#include "cli/top/terminal_guard.h"

// The screen shows the samples of this much time.
#define WINDOW (3 * SECOND)

static const char usage[] = "Usage: sonde top [OPTIONS] -- COMMAND [ARGUMENT]...\n"
                            "       sonde top [OPTIONS] -p PID\n"
                            "\n"
                            "Shows the hottest functions of the last few seconds, live. The options are those\n"
                            "of 'sonde record', such as --wall, -F and -e, except -o.\n"
                            "\n"
                            "A command gets no input, and its output is shown at the end. Quitting ends it.\n"
                            "A process that was attached to runs on.\n"
                            "\n"
                            "      --native   show native frames in a program that is mostly managed code\n";

static volatile sig_atomic_t is_interrupted;

static void interrupt(UNUSED int signal)
{
	is_interrupted = true;
}

static void catch_signals(void)
{
	static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		sigaction(signals[i], &(struct sigaction){.sa_handler = interrupt}, NULL);
}

static void update_profile(struct feed *feed, struct screen *screen)
{
	uint64_t now = feed->builder.profile->duration, from = saturating_sub(now, WINDOW);
	struct profile *profile = builder_since(&feed->builder, from);
	if (screen->is_paused) {
		profile_free(profile);
		return;
	}
	screen_set_profile(screen, profile);
	screen->span = now - from;
}

static void show(struct feed *feed, bool wants_native)
{
	struct screen screen = {.frames = wants_native ? FRAMES_ALL : FRAMES_UNDECIDED};
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	for (bool goes_on = true; goes_on && !is_interrupted;) {
		if (!screen.is_over && feed_read(feed))
			update_profile(feed, &screen);
		screen.is_over = feed->is_over;
		screen_draw(&screen);
		struct pollfd descriptors[] = {{STDIN_FILENO, POLLIN, 0}, {feed->is_over ? -1 : feed->log, POLLIN, 0}};
		poll(descriptors, COUNT_OF(descriptors), 500);
		goes_on = !(descriptors[0].revents & (POLLHUP | POLLERR));
		for (int key; goes_on && (key = getch()) != ERR;)
			goes_on = screen_press(&screen, key);
	}
	screen_set_profile(&screen, NULL);
	free(screen.function);
}

// Takes the flag out, since the other words are the recording's.
static bool take_native(int count, char **values)
{
	int end = record_end_of_options(count, values), kept = 1;
	for (int i = 1; i <= count; i++)
		if (i >= end || strcmp(values[i], "--native") != 0)
			values[kept++] = values[i];
	return kept <= count;
}

int command_top(int count, char **values)
{
	if (count > 1 && (strcmp(values[1], "-h") == 0 || strcmp(values[1], "--help") == 0))
		return fputs(usage, stdout) < 0;
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		say("'sonde top' needs a terminal; use 'sonde record' and 'sonde report' without one");
		return EXIT_ERROR;
	}
	struct feed feed;
	bool wants_native = take_native(count, values);
	bool works = feed_start(&feed, values + 1);
	feed.builder.reading.keeps_samples = true;
	catch_signals();
	// Names are UTF-8, whatever the user's locale.
	setlocale(LC_CTYPE, "C.UTF-8");
	int status;
	bool knows_terminal = works && setupterm(NULL, STDOUT_FILENO, &status) == OK;
	if (knows_terminal) {
		terminal_guard_post();
		initscr();
		show(&feed, wants_native);
		endwin();
		terminal_guard_dismiss();
	}
	feed_stop(&feed);
	if (works && !knows_terminal)
		say("this kind of terminal is unknown; set TERM, as in TERM=xterm");
	return knows_terminal ? 0 : EXIT_ERROR;
}
