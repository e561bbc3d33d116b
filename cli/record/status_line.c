#include "cli/record/status_line.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "report/text/format.h"
#include "report/text/terminal.h"

#define INTERVAL (250 * MILLISECOND)
#define FIRST_AFTER (400 * MILLISECOND)

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
// Down, which scrolls on the last row, and up again.
#define MAKE_ROOM "\033D\033M"
#define SCROLL_UP_TO_ROW "\033[1;%dr"
#define SCROLL_ALL "\033[r"
#define CLEAR_LAST_ROW "\033[9999;1H\033[2K"

static _Atomic int rows_taken_from; // the terminal's height, while the line is shown

bool status_line_is_shown(void)
{
	return rows_taken_from != 0;
}

void status_line_remove(bool was_shown)
{
	static const char removal[] = SAVE_CURSOR SCROLL_ALL CLEAR_LAST_ROW RESTORE_CURSOR;
	if ((was_shown || rows_taken_from) && write(STDERR_FILENO, removal, sizeof removal - 1))
		rows_taken_from = 0;
}

static bool terminal_is_free(struct winsize *size)
{
	struct termios mode;
	const char *kind = getenv("TERM");
	return kind && strcmp(kind, "dumb") != 0 && tcgetattr(STDERR_FILENO, &mode) == 0 &&
	       (mode.c_lflag & ICANON) && tcgetpgrp(STDERR_FILENO) == getpgrp() &&
	       ioctl(STDERR_FILENO, TIOCGWINSZ, size) == 0 && size->ws_row > 2;
}

// A terminal that is stopped or slow must not hold up the rings.
static bool can_write(void)
{
	return poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0;
}

void status_line_show(const struct collector *collector)
{
	static uint64_t start, due;
	struct winsize size;
	uint64_t now = clock_now();
	start = start ? start : now;
	if (now < max_u64(due, start + FIRST_AFTER))
		return;
	due = now + INTERVAL;
	if (!terminal_is_free(&size)) {
		status_line_remove(false);
		return;
	}
	if (!can_write())
		return;
	struct collector_result so_far = collector_so_far(collector);
	char text[160];
	snprintf(text, sizeof text, "sonde: recording for %.0f s, %s sample%s, %s dropped",
	         (double)(now - start) / SECOND, format_count(so_far.samples).text, plural(so_far.samples),
	         so_far.dropped ? format_count(so_far.dropped).text : "none");
	struct terminal terminal = terminal_of(STDERR_FILENO);
	dprintf(STDERR_FILENO, "%s" SAVE_CURSOR SCROLL_UP_TO_ROW CLEAR_LAST_ROW "%s%.*s" RESTORE_CURSOR,
	        rows_taken_from == size.ws_row ? "" : MAKE_ROOM, size.ws_row - 1,
	        terminal_style(&terminal, STYLE_FAINT), size.ws_col - 1, text);
	rows_taken_from = size.ws_row;
}
