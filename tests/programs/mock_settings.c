// Preloaded into sonde, it serves each setting in /proc/sys from the file of that name in $MOCK_SETTINGS, if
// there is one. With a ptrace_scope there, it also denies `syscall` files, as Yama does to a stranger.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int mocking_open(const char *path, int flags, int mode) __asm__("open");

static const char *mock_of(const char *name, char *path, size_t size)
{
	snprintf(path, size, "%s%s", getenv("MOCK_SETTINGS"), name);
	return access(path, R_OK) ? NULL : path;
}

int mocking_open(const char *path, int flags, int mode)
{
	char mock[4096];
	const char *name = strrchr(path, '/');
	if (name && !strcmp(name, "/syscall") && mock_of("/ptrace_scope", mock, sizeof mock))
		return errno = EPERM, -1;
	if (name && strstr(path, "/proc/sys/") == path && mock_of(name, mock, sizeof mock))
		path = mock;
	return openat(AT_FDCWD, path, flags, mode);
}
