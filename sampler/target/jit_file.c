#include "sampler/target/jit_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/target/target.h"
#include "unwind/elf/fingerprint.h"

#define LARGEST_FILE (4096 * MIB)
// Files are stamped by the tick, and a process's start is known to 10 ms.
#define CLOCK_SLACK (30 * MILLISECOND)

struct jit_writer jit_writer_of(int pid, uint64_t began)
{
	struct task_status status;
	read_task_status(pid, pid, &status);
	uint64_t start = status.start_since_boot,
	         age = start ? saturating_sub(clock_read(CLOCK_BOOTTIME), start) : clock_now() - began;
	int own_pid = own_thread_id(pid, pid);
	return (struct jit_writer){pid, own_pid ? own_pid : pid,
	                           start ? (unsigned)process_status_number(pid, "\nUid:") : geteuid(),
	                           clock_read(CLOCK_REALTIME) - age};
}

// Anyone can write to /tmp, and files there outlive their process.
static bool is_trusted(const struct stat *status, const struct jit_writer *writer)
{
	return S_ISREG(status->st_mode) && (status->st_uid == writer->user || status->st_uid == 0) &&
	       timespec_to_ns(status->st_mtim) + CLOCK_SLACK >= writer->start_date;
}

void jit_file_rewind(struct jit_file *file)
{
	jit_reader_free(&file->reader);
	file->reader = (struct jit_reader){file->reader.take, file->reader.context, file->reader.malformed};
	file->offset = 0;
	array_free(&file->unread);
}

void jit_file_close(struct jit_file *file)
{
	file->reader.malformed += file->unread.count && file->reader.has_header;
	if (file->is_open)
		close(file->descriptor);
	file->is_open = false;
	free(file->path);
	file->path = NULL;
	jit_file_rewind(file);
}

// Frees the path. Says whether the file there is open now.
static bool try_path(struct jit_file *file, enum jit_format format, const struct jit_writer *writer, char *path)
{
	struct stat status;
	bool is_there = path && lstat(path, &status) == 0 && is_trusted(&status, writer);
	if (is_there && !(file->is_open && status.st_ino == file->inode)) {
		int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
		is_there = descriptor >= 0 && fstat(descriptor, &status) == 0 && is_trusted(&status, writer);
		if (is_there) {
			jit_file_read(file, format);
			jit_file_close(file);
			file->is_open = true;
			file->opened = clock_now();
			file->descriptor = descriptor;
			file->inode = status.st_ino;
			file->path = must_strdup(path);
		} else if (descriptor >= 0) {
			close(descriptor);
		}
	}
	// The writer keeps its descriptor, and nothing is left behind however it or sonde ends.
	if (is_there && file->is_ours_to_remove)
		unlink(path);
	free(path);
	return is_there;
}

void jit_file_find(struct jit_file *file, enum jit_format format, const struct jit_writer *writer,
                   bool searches)
{
	char path[32];
	const char *pattern = format == JIT_MAP ? "/tmp/perf-%d.map" : "/tmp/jit-%d.dump";
	snprintf(path, sizeof path, pattern, writer->own_pid);
	if (file->path && try_path(file, format, writer, must_strdup(file->path)))
		return;
	if (try_path(file, format, writer, target_path(writer->pid, path)) ||
	    try_path(file, format, writer, must_format(pattern, writer->pid)))
		return;
	if (format == JIT_DUMP && searches && !file->is_open)
		try_path(file, format, writer, target_find_mapped(writer->pid, path + strlen("/tmp/")));
}

static uint64_t digest_of_end(const struct jit_file *file)
{
	char end[1024];
	size_t size = min_u64(file->offset, sizeof end);
	return pread(file->descriptor, end, size, (off_t)(file->offset - size)) == (ssize_t)size
	           ? fingerprint_add(FINGERPRINT_START, end, size)
	           : 0;
}

void jit_file_peek(const struct jit_file *file)
{
	bytes_t line = {0};
	struct jit_reader reader = {file->reader.take, file->reader.context};
	bytes_append(&line, file->unread.items, file->unread.count);
	bytes_byte(&line, '\n');
	perf_map_read(&reader, cursor_over(line.items, line.count));
	array_free(&line);
}

void jit_file_read(struct jit_file *file, enum jit_format format)
{
	struct stat status;
	if (!file->is_open || fstat(file->descriptor, &status))
		return;
	uint64_t size = min_u64((uint64_t)status.st_size, LARGEST_FILE);
	if (size == file->offset && timespec_to_ns(status.st_mtim) == file->modified)
		return;
	file->modified = timespec_to_ns(status.st_mtim);
	// It has been written afresh.
	if (file->offset && digest_of_end(file) != file->digest)
		jit_file_rewind(file);
	if (size > file->offset)
		file->written = saturating_sub(
		    clock_now(), saturating_sub(clock_read(CLOCK_REALTIME), timespec_to_ns(status.st_mtim)));
	for (bytes_t *unread = &file->unread; file->offset < size;) {
		size_t step = min_u64(size - file->offset, MIB);
		array_reserve(unread, unread->count + step);
		ssize_t got = pread(file->descriptor, unread->items + unread->count, step, (off_t)file->offset);
		if (got <= 0)
			break;
		file->offset += (uint64_t)got;
		unread->count += (size_t)got;
		size_t done = (format == JIT_MAP ? perf_map_read : jitdump_read)(
		    &file->reader, cursor_over(unread->items, unread->count));
		memmove(unread->items, unread->items + done, unread->count -= done);
	}
	file->digest = digest_of_end(file);
}
