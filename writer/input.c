#include "writer/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"

bool input_open(struct input *input, const char *path, struct error *error)
{
	struct stat status;
	int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return fail(error, "%s; %s", strerror(errno),
		            errno == ENOENT ? "name a log, or make one with 'sonde record -- COMMAND'"
		                            : "check its path and permissions");
	if (fstat(descriptor, &status) == 0 && !S_ISDIR(status.st_mode) &&
	    (input->file = gzdopen(descriptor, "rb"))) {
		input->modified = S_ISREG(status.st_mode) ? timespec_to_ns(status.st_mtim) : 0;
		input->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
		return true;
	}
	close(descriptor);
	return fail(error, "it is a directory; name a log in it");
}

void input_close(struct input *input)
{
	if (input->file)
		gzclose(input->file);
	array_free(&input->buffer);
}

struct cursor input_peek(struct input *input, size_t size)
{
	enum { STEP = 256 << 10 };
	bytes_t *buffer = &input->buffer;
	if (buffer->count - input->at < size && input->at) {
		memmove(buffer->items, buffer->items + input->at, buffer->count -= input->at);
		input->at = 0;
	}
	// Growing in steps, so that a false size takes no more memory than the file has bytes.
	while (input->file && buffer->count - input->at < size) {
		array_reserve(buffer, buffer->count + STEP);
		int got = gzread(input->file, buffer->items + buffer->count, STEP);
		if (got <= 0)
			break;
		buffer->count += (size_t)got;
	}
	return cursor_over(buffer->items + input->at, min_u64(size, buffer->count - input->at));
}

struct cursor input_peek_all(struct input *input, size_t most)
{
	struct cursor all = input_peek(input, input->size > most ? 0 : most + 1);
	if (input->size > most || all.left > most)
		cursor_fail(&all);
	return all;
}

bool input_is_damaged(struct input *input)
{
	int status = Z_OK;
	gzerror(input->file, &status);
	return status != Z_OK;
}
