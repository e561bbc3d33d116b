// Preloaded into sonde, it hides /proc's schedstat files, as a kernel without CONFIG_SCHED_INFO lacks them.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

int hiding_open(const char *path, int flags, int mode) __asm__("open");

int hiding_open(const char *path, int flags, int mode)
{
	return strstr(path, "/schedstat") ? (errno = ENOENT, -1) : openat(AT_FDCWD, path, flags, mode);
}
