#include "base/system/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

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

int open_regular_file(const char *path)
{
	struct stat status;
	char again[48];
	int handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	snprintf(again, sizeof again, "/proc/thread-self/fd/%d", handle);
	// A lease would make it wait too.
	int file = !fstat(handle, &status) && S_ISREG(status.st_mode)
	               ? open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
	               : -1;
	close(handle);
	return file;
}

enum link_kind { NO_LINK, OWN_LINK, FOREIGN_LINK, KERNEL_LINK };

// The owner and the target are those of one and the same link.
static enum link_kind read_link(const char *path, char target[PATH_MAX])
{
	struct stat status;
	struct statfs system;
	enum link_kind kind = NO_LINK;
	int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0)
		return kind;
	ssize_t length = readlinkat(handle, "", target, PATH_MAX - 1);
	if (length > 0 && !fstat(handle, &status) && !fstatfs(handle, &system)) {
		target[length] = 0;
		kind = system.f_type == PROC_SUPER_MAGIC                  ? KERNEL_LINK
		       : status.st_uid == geteuid() || status.st_uid == 0 ? OWN_LINK
		                                                          : FOREIGN_LINK;
	}
	close(handle);
	return kind;
}

// A link of the kernel's, such as /dev/stdout leads to, may have no path behind it, and is left as it is.
static char *follow_links(const char *path, enum link_kind *kind, struct error *error)
{
	enum { MOST_LINKS = 40 };
	char *end = must_strdup(path), target[PATH_MAX];
	int links = 0;
	for (; (*kind = read_link(end, target)) == OWN_LINK && links < MOST_LINKS; links++) {
		char *next = must_format("%.*s%s", *target == '/' ? 0 : (int)(text_file_name(end) - end), end, target);
		free(end);
		end = next;
	}
	if (*kind == NO_LINK || *kind == KERNEL_LINK)
		return end;
	fail(error, "%s", *kind == OWN_LINK ? strerror(ELOOP) : "it is a symbolic link that another user made");
	free(end);
	return NULL;
}

char *follow_own_links(const char *path, struct error *error)
{
	return follow_links(path, &(enum link_kind){0}, error);
}

int open_output_file(const char *path, int flags, struct error *error)
{
	enum link_kind kind;
	char *end = follow_links(path, &kind, error);
	int file =
	    end ? open(end, flags | O_WRONLY | O_CREAT | O_CLOEXEC | (kind == NO_LINK ? O_NOFOLLOW : 0), 0666) : -1;
	if (end && file < 0)
		fail(error, "%s", strerror(errno));
	free(end);
	return file;
}

FILE *open_output_stream(const char *path, bool appends, struct error *error)
{
	int file = open_output_file(path, appends ? O_APPEND : O_TRUNC, error);
	FILE *stream = file < 0 ? NULL : fdopen(file, appends ? "a" : "w");
	if (file >= 0 && !stream) {
		fail(error, "%s", strerror(errno));
		close(file);
	}
	return stream;
}
