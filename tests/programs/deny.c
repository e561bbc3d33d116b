// deny errno|kill CALL COMMAND...: runs the command under a seccomp filter against one system call.
#include <string.h>
#include <unistd.h>

#include "filter.h"

int main(int count, char **arguments)
{
	CHECK(count > 3);
	deny(strcmp(arguments[2], "perf_event_open") == 0    ? SYS_perf_event_open
	     : strcmp(arguments[2], "process_vm_readv") == 0 ? SYS_process_vm_readv
	     : strcmp(arguments[2], "clock_getres") == 0     ? SYS_clock_getres
	                                                     : SYS_timer_create,
	     strcmp(arguments[1], "kill") == 0);
	// Container policies refuse the two together.
	if (strcmp(arguments[2], "process_vm_readv") == 0)
		deny(SYS_process_vm_writev, strcmp(arguments[1], "kill") == 0);
	execvp(arguments[3], arguments + 3);
	return 127;
}
