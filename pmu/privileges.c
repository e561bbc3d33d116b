#include "pmu/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"

#define INODE_OF_INITIAL_USER_NAMESPACE 0xeffffffd

bool has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
	syscall(SYS_capget, &header, sets);
	return sets[capability / 32].effective >> capability % 32 & 1;
}

bool has_machine_capability(unsigned capability)
{
	struct stat status;
	// A kernel without user namespaces lacks the file.
	return has_capability(capability) &&
	       (stat("/proc/self/ns/user", &status) || status.st_ino == INODE_OF_INITIAL_USER_NAMESPACE);
}

int yama_scope(void)
{
	char scope[16];
	return read_small_file(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope")
	           ? (int)strtol(scope, NULL, 10)
	           : -1;
}

static bool is_denied(int tid, const char *file)
{
	char text[64];
	snprintf(text, sizeof text, "/proc/%d/%s", tid, file);
	int descriptor = open(text, O_RDONLY | O_CLOEXEC);
	bool denied = (descriptor < 0 || read(descriptor, text, 1) < 0) && (errno == EACCES || errno == EPERM);
	if (descriptor >= 0)
		close(descriptor);
	return denied;
}

// `syscall` takes the right to attach, and `maps` only the right to read, which Yama leaves alone.
const char *blocked_stacks_obstacle(int tid)
{
	if (!is_denied(tid, "syscall"))
		return NULL;
	if (is_denied(tid, "maps"))
		return "the process has changed its user or called PR_SET_DUMPABLE 0; run sonde with CAP_SYS_PTRACE, "
		       "as "
		       "by sudo";
	int scope = yama_scope();
	if (scope == 1 && !process_descends_from(tid, getpid()))
		return "kernel.yama.ptrace_scope is 1, so sonde may read only processes that it started; run sonde "
		       "with CAP_SYS_PTRACE, as by sudo";
	if (scope == 2)
		return "kernel.yama.ptrace_scope is 2; run sonde with CAP_SYS_PTRACE, as by sudo";
	if (scope == 3)
		return "kernel.yama.ptrace_scope is 3; set it lower, and reboot";
	return "a security policy denies sonde ptrace access to the process; allow it there";
}
