// Prints the number of each signal that it gets, and ends at a line on stdin.
#include <signal.h>
#include <unistd.h>

#include "work.h"

static void tell(int signal)
{
	char line[] = {(char)('0' + signal / 10), (char)('0' + signal % 10), '\n'};
	if (write(STDOUT_FILENO, line, sizeof line) < 0)
		_exit(1);
}

int main(void)
{
	static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGQUIT, SIGWINCH};
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
		sigaction(signals[i], &(struct sigaction){.sa_handler = tell, .sa_flags = SA_RESTART}, NULL);
	printf("ready %d %d\n", getpid(), getppid());
	fflush(stdout);
	return getchar() == EOF;
}
