#include "writer/output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "base/system/files.h"

// Standard streams that happen to be closed must stay closed.
enum { LOWEST_DESCRIPTOR = 3 };

struct output {
	int descriptor;
	pid_t command;
	int failure;
	z_stream *gzip;
};

struct output *output_to_descriptor(int descriptor, struct error *error)
{
	int flags = fcntl(descriptor, F_GETFL);
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
		fail(error, "descriptor %d is not open for writing", descriptor);
		return NULL;
	}
	int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
	if (copy < 0) {
		fail(error, "%s", strerror(errno));
		return NULL;
	}
	if (!(flags & O_APPEND))
		lseek(copy, 0, SEEK_END);
	struct output *output = must_new(struct output);
	output->descriptor = copy;
	return output;
}

static struct output *adopt(int descriptor, struct error *error)
{
	struct output *output = output_to_descriptor(descriptor, error);
	close(descriptor);
	return output;
}

struct output *output_to_file(const char *path, struct error *error)
{
	int descriptor = open_output_file(path, O_TRUNC, error);
	return descriptor < 0 ? NULL : adopt(descriptor, error);
}

struct output *output_to_command(const char *command, struct error *error)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC)) {
		fail(error, "%s", strerror(errno));
		return NULL;
	}
	pid_t pid;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
	char *arguments[] = {(char *)"sh", (char *)"-c", (char *)command, NULL};
	int failure = posix_spawn(&pid, "/bin/sh", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[0]);
	if (failure) {
		close(ends[1]);
		fail(error, "%s", strerror(failure));
		return NULL;
	}
	struct output *output = adopt(ends[1], error);
	if (output)
		output->command = pid;
	return output;
}

static bool start_gzip(z_stream *stream)
{
	enum { GZIP_WINDOW_BITS = 15 + 16, MEMORY_LEVEL = 8 };
	return deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) ==
	       Z_OK;
}

void output_enable_gzip(struct output *output)
{
	output->gzip = must_new(z_stream);
	if (!start_gzip(output->gzip))
		output->failure = ENOMEM;
}

bytes_t gzip_bytes(const bytes_t *plain)
{
	z_stream stream = {.next_in = plain->items, .avail_in = (unsigned)plain->count};
	bytes_t packed = {0};
	if (!start_gzip(&stream))
		return packed;
	stream.avail_out = (unsigned)deflateBound(&stream, plain->count);
	stream.next_out = array_reserve(&packed, stream.avail_out);
	deflate(&stream, Z_FINISH);
	packed.count = stream.total_out;
	deflateEnd(&stream);
	return packed;
}

int output_descriptor(const struct output *output)
{
	return output->descriptor;
}

void output_mark_in_use(struct output *output)
{
	flock(output->descriptor, LOCK_EX | LOCK_NB);
}

bool output_is_in_use(const char *path)
{
	int file = open_regular_file(path);
	bool is_in_use = file >= 0 && flock(file, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
	if (file >= 0)
		close(file);
	return is_in_use;
}

static void write_all(struct output *output, const uint8_t *data, size_t size)
{
	while (size && !output->failure) {
		ssize_t written = write(output->descriptor, data, size);
		if (written >= 0) {
			data += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){output->descriptor, POLLOUT, 0}, 1, -1);
		} else if (errno != EINTR) {
			output->failure = errno;
		}
	}
}

static void write_deflated(struct output *output, const void *data, size_t size, int flush)
{
	uint8_t block[32 * KIB];
	z_stream *gzip = output->gzip;
	gzip->next_in = data;
	gzip->avail_in = (uInt)size;
	do {
		gzip->next_out = block;
		gzip->avail_out = sizeof block;
		deflate(gzip, flush);
		write_all(output, block, sizeof block - gzip->avail_out);
	} while (!gzip->avail_out);
}

void output_write(struct output *output, const void *data, size_t size)
{
	if (output->gzip && !output->failure)
		write_deflated(output, data, size, Z_SYNC_FLUSH);
	else
		write_all(output, data, size);
}

int output_failure(const struct output *output)
{
	return output->failure;
}

int output_close(struct output *output)
{
	if (output->gzip) {
		if (!output->failure)
			write_deflated(output, NULL, 0, Z_FINISH);
		deflateEnd(output->gzip);
	}
	int failure = output->failure;
	if (close(output->descriptor) && !failure)
		failure = errno;
	while (output->command && waitpid(output->command, NULL, 0) < 0 && errno == EINTR)
		;
	free(output->gzip);
	free(output);
	return failure;
}
