#include "unwind/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/system/files.h"
#include "base/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum { LONGEST_BUILD_ID = 64, LARGEST_CHECKSUMMED = 1 << 30 };

struct wanted {
	const void *build_id;
	ssize_t build_id_size;
	GElf_Word checksum; // counts if there is no build id
};

// After a chroot, sonde knows a file by a path that begins with the root's own.
static const char *path_in_root(int root, const char *path)
{
	char link[48], folder[PATH_MAX];
	snprintf(link, sizeof link, "/proc/thread-self/fd/%d", root);
	ssize_t length = root < 0 ? 0 : readlink(link, folder, sizeof folder);
	return length > 1 && strncmp(path, folder, (size_t)length) == 0 && path[length] == '/' ? path + length
	                                                                                       : path;
}

int open_file_in_root(int root, const char *path)
{
	if (root < 0)
		return open_regular_file(path);
	path = path_in_root(root, path);
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
	// Before Linux 5.6, a link to an absolute path leads out of the root.
	if (handle < 0 && (errno == ENOSYS || errno == EPERM))
		handle = openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	char again[48];
	snprintf(again, sizeof again, "/proc/thread-self/fd/%d", handle);
	int file = open_regular_file(again);
	close(handle);
	return file;
}

static bool has_checksum(int file, GElf_Word checksum)
{
	uint8_t bytes[16 << 10];
	uLong sum = 0;
	off_t at = 0;
	for (ssize_t got; at < LARGEST_CHECKSUMMED && (got = pread(file, bytes, sizeof bytes, at)) > 0; at += got)
		sum = crc32(sum, bytes, (uInt)got);
	return sum == checksum;
}

static bool matches(int file, const struct wanted *wanted)
{
	const void *found = NULL;
	Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	bool is_match =
	    elf_kind(elf) == ELF_K_ELF &&
	    (wanted->build_id_size > 0 ? dwelf_elf_gnu_build_id(elf, &found) == wanted->build_id_size &&
	                                     memcmp(found, wanted->build_id, (size_t)wanted->build_id_size) == 0
	                               : has_checksum(file, wanted->checksum));
	elf_end(elf);
	return is_match;
}

// Frees the paths, of which any may be NULL.
static int open_first_match(int root, char **paths, size_t count, const struct wanted *wanted)
{
	int found = -1;
	for (size_t i = 0; i < count; free(paths[i++])) {
		int file = found < 0 && paths[i] ? open_file_in_root(root, paths[i]) : -1;
		if (file >= 0 && matches(file, wanted))
			found = file;
		else if (file >= 0)
			close(file);
	}
	return found;
}

static char *path_by_build_id(const struct wanted *wanted)
{
	char text[2 * LONGEST_BUILD_ID + 1];
	if (wanted->build_id_size < 2 || wanted->build_id_size > LONGEST_BUILD_ID)
		return NULL;
	for (ssize_t i = 0; i < wanted->build_id_size; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)wanted->build_id)[i]);
	return must_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", text, text + 2);
}

int debug_file_open(Elf *elf, const char *path, int root)
{
	struct wanted wanted = {0};
	wanted.build_id_size = dwelf_elf_gnu_build_id(elf, &wanted.build_id);
	const char *link = dwelf_elf_gnu_debuglink(elf, &wanted.checksum);
	path = path_in_root(root, path);
	int folder = (int)(text_file_name(path) - path);
	char *paths[] = {path_by_build_id(&wanted),
	                 link && strcmp(link, path + folder) != 0 ? must_format("%.*s%s", folder, path, link)
	                                                          : NULL,
	                 link ? must_format("%.*s.debug/%s", folder, path, link) : NULL,
	                 link ? must_format(DEBUG_FOLDER "%.*s%s", folder, path, link) : NULL};
	return open_first_match(root, paths, COUNT_OF(paths), &wanted);
}

int debug_file_open_shared(const char *name, const void *build_id, size_t size, int root)
{
	struct wanted wanted = {build_id, (ssize_t)size};
	char *paths[] = {path_by_build_id(&wanted), size ? must_strdup(name) : NULL};
	return open_first_match(root, paths, COUNT_OF(paths), &wanted);
}

// Frees the path.
static void note_candidate(enum debug_candidates *found, char *path)
{
	struct stat status;
	if (stat(path, &status) == 0 && *found != CANDIDATES_SPECIAL)
		*found = S_ISREG(status.st_mode) ? CANDIDATES_REGULAR : CANDIDATES_SPECIAL;
	free(path);
}

static void note_candidates_in(enum debug_candidates *found, char *folder, const char *name, const char *linked)
{
	note_candidate(found, must_format("%s%s", folder, linked));
	note_candidate(found, must_format("%s%s", folder, name));
	free(folder);
}

enum debug_candidates debug_file_candidates(const char *path, const char *link)
{
	enum debug_candidates found = CANDIDATES_NONE;
	const char *name = text_file_name(path);
	int folder = (int)(name - path);
	char *linked = link ? must_strdup(link) : must_format("%s.debug", name);
	note_candidate(&found, must_format("%.*s%s", *linked == '/' ? 0 : folder, path, linked));
	note_candidates_in(&found, must_format("%.*s.debug/", folder, path), name, linked);
	// In the system's folder, it leaves out ever more of the start of the path.
	for (const char *rest = strchr(path, '/'); rest; rest = strchr(rest + 1, '/'))
		note_candidates_in(&found, must_format(DEBUG_FOLDER "%.*s", (int)(name - rest), rest), name, linked);
	free(linked);
	return found;
}
