#include "base/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool read_small_file(char *text, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof path, path_format, arguments);
	va_end(arguments);
	*text = 0;
	int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return false;
	ssize_t length = read(descriptor, text, size - 1);
	close(descriptor);
	if (length <= 0)
		return false;
	text[length - (text[length - 1] == '\n')] = 0;
	return true;
}

bool is_same_file(const char *path, const char *other_path)
{
	struct stat one, other;
	return !stat(path, &one) && !stat(other_path, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}
