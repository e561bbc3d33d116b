// Writes Mono's format, lowering what it lacks.
//
// A weight becomes repeated hits, and a native frame or a marker a made-up method. Stock mprof-report names a
// hit by its address alone and cannot tell reused addresses apart, so every function gets a made-up address of
// its own. Samples are held until the next sync point, when their frames have names.
#include <inttypes.h>

#include "writer/mlpd/state.h"

enum { FULL_OUTPUT = 1 << 20 };

static void write_out(struct log *log)
{
	struct mlpd_state *state = log->state;
	output_write(log->output, state->out.items, state->out.count);
	state->out.count = 0;
}

void mlpd_close_buffer(struct log *log, struct event_buffer *buffer)
{
	bytes_t *out = &((struct mlpd_state *)log->state)->out;
	if (!buffer->payload.count)
		return;
	bytes_fixed(out, MLPD_BUFFER_MAGIC, 4);
	bytes_fixed(out, buffer->payload.count, 4);
	bytes_fixed(out, buffer->time_base, 8);
	bytes_fixed(out, buffer->bases.pointer, 8);
	bytes_fixed(out, buffer->bases.object, 8);
	bytes_fixed(out, buffer->thread, 8);
	bytes_fixed(out, 0, 8);
	bytes_append(out, buffer->payload.items, buffer->payload.count);
	buffer->payload.count = 0;
	if (out->count > FULL_OUTPUT)
		write_out(log);
}

static void put_counter(struct log *log, const char *prefix, const char *name)
{
	struct mlpd_state *state = log->state;
	char *text = must_format("%s%s", prefix, name);
	if (state->last_counter + 1 < FIRST_COUNTER_INDEX)
		log_put_definition(log, &(struct runtime_event){
		                            EVENT_COUNTER, COUNTER_UINT64, .index = ++state->last_counter,
		                            .parent = SECTION_OF_PROFILER, .size = VARIANCE_MONOTONIC, .text = text});
	free(text);
}

static void put_thread_event(struct log *log, enum event_type type, uint64_t thread, const char *name)
{
	log_put_definition(log, &(struct runtime_event){(uint8_t)type, .id = thread, .text = name});
}

static void put_sized_string(bytes_t *out, const char *text)
{
	bytes_fixed(out, strlen(text) + 1, 4);
	bytes_string(out, text);
}

static void put_info(struct log *log, const struct log_info *info)
{
	char *settings = must_format("%d %" PRIu64 " %" PRIu64, info->mode, info->period, info->max_frames);
	((struct mlpd_state *)log->state)->has_waits = info->mode == MODE_WALL;
	put_counter(log, MLPD_SETTINGS_PREFIX, settings);
	free(settings);
	put_counter(log, MLPD_ENGINE_PREFIX, info->engine);
}

static void begin(struct log *log, const struct log_info *info)
{
	struct mlpd_state *state = log->state = must_new(struct mlpd_state);
	log->definitions.thread = state->hits.thread = MLPD_WRITER_THREAD;

	bytes_t *out = &state->out;
	bytes_fixed(out, MLPD_FILE_MAGIC, 4);
	bytes_append(out, (uint8_t[]){MLPD_PROFILER_MAJOR, 0, MLPD_DATA_VERSION, sizeof(void *)}, 4);
	bytes_fixed(out, info->start_date / MILLISECOND, 8);
	bytes_fixed(out, info->start, 8);
	bytes_fixed(out, info->clock_cost, 4);
	bytes_fixed(out, 0, 4); // flags
	bytes_fixed(out, info->pid, 4);
	bytes_fixed(out, info->port, 2);
	put_sized_string(out, info->options);
	put_sized_string(out, SONDE_MONO_ARCHITECTURE);
	put_sized_string(out, "linux");

	put_thread_event(log, EVENT_THREAD_BEGAN, MLPD_WRITER_THREAD, NULL);
	put_thread_event(log, EVENT_THREAD_NAMED, MLPD_WRITER_THREAD, "sonde collector");
	for (int i = 0; i < TOTAL_COUNT; i++)
		put_counter(log, "", log_total_names[i]);
	put_info(log, info);
	if (info->event_count)
		put_counter(log, MLPD_EVENT_PREFIX, info->events[0]);
	put_counter(log, MLPD_COMMAND_PREFIX, info->command);
	mlpd_close_buffer(log, &log->definitions);
	write_out(log);
}

static void put_note(struct log *log, const char *text)
{
	put_counter(log, MLPD_NOTE_PREFIX, text);
}

static void put_process(struct log *log, const struct log_process *process)
{
	if (!*process->not_sampled)
		return;
	char *text = must_format("%s was not sampled: %s", process->name, process->not_sampled);
	log_note(log, text);
	free(text);
}

static void put_thread(struct log *log, const struct log_thread *thread)
{
	struct mlpd_state *state = log->state;
	struct mlpd_thread *known = map_get_pointer(&state->threads, thread->id, 0);
	if (!known) {
		known = must_new(struct mlpd_thread);
		known->id = log_thread_key(thread);
		for (int i = 0; i < STATE_COUNT; i++)
			known->unwritten[i] = (int64_t)log->period / 2;
		map_put_pointer(&state->threads, thread->id, 0, known);
		put_thread_event(log, EVENT_THREAD_BEGAN, known->id, NULL);
		// Waits know the other side by its tid. Another process's would seem to be one of the first's.
		if (state->has_waits && (thread->process == 1 || is_task_tid(thread->tid)))
			log_put_definition(log, &(struct runtime_event){EVENT_NATIVE_SYMBOL,
			                                                .id = known->id | MLPD_THREAD_SYMBOL_BIT,
			                                                .size = thread->tid, .text = MLPD_THREAD_SYMBOL});
	}
	put_thread_event(log, EVENT_THREAD_NAMED, known->id, thread->name);
}

static void put_thread_end(struct log *log, const struct log_thread *thread, UNUSED uint64_t time)
{
	struct mlpd_state *state = log->state;
	struct mlpd_thread *known = map_get_pointer(&state->threads, thread->id, 0);
	known->ended = true;
}

static void write_thread_ends(struct log *log)
{
	struct mlpd_state *state = log->state;
	ARRAY(uint64_t) ended = {0};
	map_each (entry, &state->threads)
		if (((struct mlpd_thread *)entry->value)->ended)
			array_push(&ended, entry->key);
	array_each (id, &ended) {
		struct mlpd_thread *thread = map_get_pointer(&state->threads, *id, 0);
		put_thread_event(log, EVENT_THREAD_ENDED, thread->id, NULL);
		map_remove(&state->threads, *id, 0);
		free(thread);
	}
	array_free(&ended);
}

static void write_totals(struct log *log, const uint64_t totals[TOTAL_COUNT])
{
	struct mlpd_state *state = log->state;
	for (unsigned i = 0; i < TOTAL_COUNT; i++) {
		if (totals[i] != state->totals[i])
			log_put_definition(log, &(struct runtime_event){EVENT_COUNTER_VALUE, COUNTER_UINT64, .index = i + 1,
			                                                .size = totals[i], .parent = state->totals[i]});
		state->totals[i] = totals[i];
	}
}

static void put_sync_point(struct log *log, enum sync_kind kind)
{
	log_put_definition(log, &(struct runtime_event){EVENT_SYNC, (uint8_t)kind});
	mlpd_close_buffer(log, &log->definitions);
}

static void sync_with_collection(struct log *log, enum sync_kind kind, uint64_t time)
{
	mlpd_write_hits(log, time, false);
	log->synced_until = time;
	put_sync_point(log, kind);
}

static void flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last)
{
	mlpd_write_hits(log, now, true);
	log->synced_until = now;
	write_thread_ends(log);
	write_totals(log, totals);
	if (last) {
		put_counter(log, "", MLPD_FINISHED);
		put_thread_event(log, EVENT_THREAD_ENDED, MLPD_WRITER_THREAD, NULL);
	}
	put_sync_point(log, SYNC_PERIODIC);
	write_out(log);
}

static void release(struct log *log)
{
	struct mlpd_state *state = log->state;
	map_free_with_values(&state->threads);
	map_free_with_values(&state->methods_by_name);
	array_free(&state->hits.payload);
	array_free(&state->out);
	array_free(&state->frames);
	array_free(&state->runs);
	array_free(&state->methods);
	free(state);
}

const struct encoder mlpd_encoder = {
    .begin = begin,
    .info = put_info,
    .process = put_process,
    .thread = put_thread,
    .thread_end = put_thread_end,
    .note = put_note,
    .sample = mlpd_put_sample,
    .open_wait = mlpd_put_open_wait,
    .method = mlpd_place_method,
    .events = mlpd_close_buffer,
    .sync = sync_with_collection,
    .flush = flush,
    .release = release,
};
