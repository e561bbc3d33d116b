// Opens a log and picks its reader.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "report/input.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd_format.h"
#include "writer/sonde_format.h"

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

bool profile_describe_loss(const struct profile *profile, char *text, size_t size)
{
	char damage[96] = "";
	const char *ending =
	    profile->is_cut ? "the log is cut short, and was read up to its last whole chunk"
	    : profile->is_finished
	        ? ""
	        : "the log has no end: it was cut short, its writer was killed, or it is still being written";
	if (profile->damaged_chunks)
		snprintf(damage, sizeof damage, "%" PRIu64 " damaged chunk%s of the log had to be skipped%s",
		         profile->damaged_chunks, profile->damaged_chunks == 1 ? "" : "s", *ending ? "; " : "");
	snprintf(text, size, "%s%s", damage, ending);
	return *text != 0;
}

bool function_lacks_symbol(const struct function *function)
{
	const char *module = text_file_name(function->module);
	return *module && text_starts_with(function->name, module) && function->name[strlen(module)] == '+';
}

double profile_scale(const struct profile *profile)
{
	uint64_t wanted = profile->totals[TOTAL_PMU_WANTED], granted = profile->totals[TOTAL_PMU_GRANTED];
	// The two are not read at quite the same moment.
	return granted && granted < wanted - wanted / 100 ? (double)wanted / (double)granted : 1;
}

void profile_add_note(struct profile *profile, const char *text)
{
	enum { MOST_NOTES = 200 };
	bool is_new = profile->notes.count < MOST_NOTES;
	array_each (known, &profile->notes)
		is_new = is_new && strcmp(*known, text) != 0;
	if (is_new)
		array_push(&profile->notes, must_strdup(text));
}

uint64_t profile_run_count(const struct profile *profile)
{
	uint64_t last = 0;
	array_each (process, &profile->processes)
		last = max_u64(last, process->run);
	return last + 1;
}

uint64_t profile_stack_count(const struct profile *profile)
{
	uint64_t all = 0;
	for (int i = TOTAL_STACKS_WHOLE; i <= TOTAL_STACKS_NO_FRAME_POINTER; i++)
		all += profile->totals[i];
	return all;
}

bool profile_has_worker(const struct profile *profile)
{
	bool has_worker = false;
	array_each (row, &profile->rows)
		has_worker |= !profile->threads.items[row->thread].slept_throughout;
	return has_worker;
}

void profile_renumber_samples(struct profile *profile, const uint32_t *new_rows)
{
	size_t kept = 0;
	array_each (sample, &profile->samples) {
		sample->row = new_rows[sample->row];
		if (sample->row != NO_ROW && sample->weight)
			profile->samples.items[kept++] = *sample;
	}
	profile->samples.count = kept;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;
	return a->thread != b->thread ? compare_u64(a->thread, b->thread) : compare_u64(a->time, b->time);
}

void profile_sort_samples(struct profile *profile)
{
	array_sort(&profile->samples, by_thread_and_time);
}

size_t profile_end_of_thread(const struct profile *profile, size_t sample)
{
	uint32_t thread = profile->samples.items[sample].thread;
	while (sample < profile->samples.count && profile->samples.items[sample].thread == thread)
		sample++;
	return sample;
}

void profile_free(struct profile *profile)
{
	array_each (event, &profile->events)
		free(*event);
	array_free(&profile->events);
	array_each (note, &profile->notes)
		free(*note);
	array_each (module, &profile->modules)
		free(*module);
	array_each (function, &profile->functions)
		free(function->name);
	array_each (process, &profile->processes) {
		free(process->name);
		free(process->not_sampled);
	}
	array_each (thread, &profile->threads)
		free(thread->name);
	array_each (region, &profile->regions)
		free(region->path);
	array_free(&profile->regions);
	array_free(&profile->notes);
	array_free(&profile->modules);
	array_free(&profile->functions);
	array_free(&profile->nodes);
	array_free(&profile->processes);
	array_free(&profile->threads);
	array_free(&profile->rows);
	array_free(&profile->samples);
	if (profile->runtime)
		runtime_free(profile->runtime);
	free(profile->command);
	free(profile->engine);
	free(profile);
}
