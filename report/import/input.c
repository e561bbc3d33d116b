// Opens a log and picks its reader.
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/import/input.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"
#include "writer/sonde/format.h"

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

static bool read_any(struct input *input, struct builder *builder, struct error *error)
{
	struct cursor start = input_peek(input, SONDE_FILE_MAGIC_SIZE);
	if (!start.left)
		return fail(error, "it is empty; record it again");
	if (memcmp(start.at, SONDE_FILE_MAGIC, start.left) == 0)
		return read_sonde(input, builder, error);
	if (start.left == SONDE_FILE_MAGIC_SIZE && memcmp(start.at, "PERFILE2", start.left) == 0)
		return fail(error,
		            "it is perf's; read it with 'perf report', or record again with 'sonde record -- COMMAND'");
	if (cursor_fixed(&start, 4) == MLPD_FILE_MAGIC)
		return read_mlpd(input, builder, error);
	return fail(error, "it is not a .sonde or .mlpd log; make one with 'sonde record -- COMMAND'");
}

static gzFile open_log(const char *path, struct error *error)
{
	struct stat status;
	int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (descriptor < 0) {
		fail(error, "%s; %s", strerror(errno),
		     errno == ENOENT ? "name a log, or make one with 'sonde record -- COMMAND'"
		                     : "check its path and permissions");
		return NULL;
	}
	gzFile file =
	    fstat(descriptor, &status) == 0 && !S_ISDIR(status.st_mode) ? gzdopen(descriptor, "rb") : NULL;
	if (!file) {
		close(descriptor);
		fail(error, "it is a directory; name a log in it");
	}
	return file;
}

// What the log says of its samples does not hold for the events.
static void weigh_by_event(struct profile *profile, enum weight weight)
{
	array_each (event, &profile->events)
		free(*event);
	profile->events.count = 0;
	array_push(&profile->events, must_strdup(weight_names[weight]));
	profile->weight = weight;
	profile->mode = MODE_EVENT;
	profile->period = 1;
	profile->max_frames = profile->totals[TOTAL_PMU_GRANTED] = 0;
}

struct profile *profile_read(const char *path, const struct reading *reading, struct error *error)
{
	struct error cause;
	struct input input = {.file = open_log(path, &cause)};
	struct builder builder;
	builder_init(&builder);
	builder.reading = *reading;
	builder.profile->runtime = runtime_create(&reading->runtime, &builder, reading->from, reading->to);
	bool is_read = input.file && read_any(&input, &builder, &cause);
	if (is_read && builder_is_too_large(&builder))
		is_read = fail(
		    &cause,
		    "it would take over 4 GB of memory; read a part of it with --time, or record with --max-frames");
	if (input.file)
		gzclose(input.file);
	array_free(&input.buffer);
	runtime_finish(builder.profile->runtime);
	if (reading->runtime.weight)
		weigh_by_event(builder.profile, reading->runtime.weight);
	if (reading->most_frames)
		builder.profile->max_frames = min_u64(builder.profile->max_frames - 1, reading->most_frames - 1) + 1;
	if (!is_read)
		builder.profile->rows.count = builder.profile->samples.count = 0;
	struct profile *profile = builder_finish(&builder);
	if (is_read)
		return profile;
	profile_free(profile);
	fail(error, "cannot read '%s': %s", path, cause.text);
	return NULL;
}
