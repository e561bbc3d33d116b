#include "cli/top/terminal_guard.h"

#include <curses.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/common.h"

static int line_to_guard = -1;

static _Noreturn void stand_guard(int line, const struct termios *mode)
{
	// Plain text, the cursor shown, the usual keys, and the normal screen.
	static const char *const capabilities[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (read(line, &(char){0}, 1) > 0)
		_exit(0);
	tcsetattr(STDIN_FILENO, TCSANOW, mode);
	for (size_t i = 0; i < COUNT_OF(capabilities); i++)
		if (tigetstr(capabilities[i]))
			putp(tigetstr(capabilities[i]));
	_exit(fflush(stdout));
}

// Otherwise the shell's message about the crash, and its prompt, may go to the screen that the guard then takes
// away.
static void die_after_guard(int signal)
{
	shutdown(line_to_guard, SHUT_WR);
	recv(line_to_guard, &(char){0}, 1, 0);
	raise(signal);
}

static void catch_crashes(void)
{
	static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
	for (size_t i = 0; i < COUNT_OF(crashes); i++)
		sigaction(crashes[i], &(struct sigaction){.sa_handler = die_after_guard, .sa_flags = (int)SA_RESETHAND},
		          NULL);
}

void terminal_guard_post(void)
{
	struct termios mode;
	int ends[2];
	if (tcgetattr(STDIN_FILENO, &mode) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	bool is_guard = fork() == 0;
	close(ends[is_guard]);
	if (is_guard)
		stand_guard(ends[0], &mode);
	line_to_guard = ends[1];
	catch_crashes();
}

void terminal_guard_dismiss(void)
{
	send(line_to_guard, "", 1, MSG_NOSIGNAL);
	close(line_to_guard);
	line_to_guard = -1;
}
