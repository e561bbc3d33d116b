#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/text.h"
#include "cli/record/recording.h"

static void forget_names(struct log_file *file)
{
	free(file->path);
	free(file->temporary);
	file->path = file->temporary = NULL;
}

// Only what is written to a regular file has an older log to keep.
static struct output *open_log(struct log_file *file, const char *name, struct error *error)
{
	struct stat status;
	if (!*name || strcmp(name, "-") == 0) {
		fail(error, "%s", *name ? "stdout belongs to the program" : "the name is empty");
		return NULL;
	}
	char *path = follow_own_links(name, error);
	if (!path)
		return NULL;
	bool exists = lstat(path, &status) == 0;
	if ((exists && !S_ISREG(status.st_mode)) || text_ends_with(path, "/")) {
		free(path);
		return output_to_file(name, error);
	}
	file->path = path;
	if (exists ? access(path, W_OK) : errno != ENOENT) {
		fail(error, "%s", strerror(errno));
		return NULL;
	}
	file->temporary =
	    must_format("%.*s.sonde-%d-%" PRIx64, (int)(text_file_name(path) - path), path, getpid(), clock_now());
	return output_to_file(file->temporary, error);
}

bool log_file_create(struct log_file *file, const char *name)
{
	struct error error;
	*file = (struct log_file){0};
	file->output = open_log(file, name, &error);
	if (file->output)
		return true;
	say("cannot write the log to '%s': %s; name another file with -o", name, error.text);
	forget_names(file);
	return false;
}

// Returns 0 or an errno, which is EEXIST if `to` is taken.
static int rename_without_loss(const char *from, const char *to)
{
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;
	// NFS, for one, lacks the flag.
	if (errno != EINVAL && errno != ENOSYS)
		return errno;
	return lstat(to, &(struct stat){0}) == 0 ? EEXIST : rename(from, to) ? errno : 0;
}

// To the first free name of OLD.1, OLD.2 and so on.
static int archive(const char *old)
{
	int failure = EEXIST;
	for (unsigned number = 1; failure == EEXIST; number++) {
		char *name = must_format("%s.%u", old, number);
		failure = rename_without_loss(old, name);
		if (!failure)
			say("kept the log before last as '%s'", name);
		free(name);
	}
	return failure;
}

static int make_way(const char *path)
{
	struct stat status;
	if (lstat(path, &status) == 0 && !status.st_size && !output_is_in_use(path))
		return unlink(path) ? errno : 0;
	char *old = must_format("%s.old", path);
	int failure = rename_without_loss(path, old);
	if (failure == EEXIST)
		failure = archive(old);
	free(old);
	return failure;
}

void log_file_commit(struct log_file *file)
{
	if (!file->path)
		return;
	output_mark_in_use(file->output);
	// Another recording may be doing the same, and then moves files from under this one.
	int failure;
	while ((failure = rename_without_loss(file->temporary, file->path)) == EEXIST)
		if ((failure = make_way(file->path)) && failure != ENOENT)
			break;
	if (failure)
		say("cannot replace '%s' and keep it as .old: %s; this log is '%s' instead", file->path,
		    strerror(failure), file->temporary);
	forget_names(file);
}

char *log_file_present_name(int descriptor, const char *name)
{
	char link[48], path[PATH_MAX] = "";
	struct stat status;
	snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
	bool has_moved = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink &&
	                 !is_same_file(link, name) && readlink(link, path, sizeof path - 1) > 0;
	return must_strdup(has_moved ? path : name);
}

void log_file_abandon(struct log_file *file)
{
	output_close(file->output);
	if (file->temporary)
		unlink(file->temporary);
	forget_names(file);
}
