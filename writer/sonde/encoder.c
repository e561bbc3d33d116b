// Writes the .sonde dialect.
//
// One damaged chunk must cost only its own samples. So a definition is written again when a later chunk first
// uses it (most stacks are never used again), and records about processes and threads are echoed in the next
// chunk.
#include <zstd.h>

#include "base/containers/bytes.h"
#include "writer/encoder.h"
#include "writer/sonde/format.h"

enum {
	ZSTD_LEVEL = 3,
	// For the chunks that fill before a flush, when there is much to write.
	ZSTD_QUICK_LEVEL = 1,
	FULL_CHUNK = 1 << 20,
};

// A chunk holds its records grouped by kind, since like compresses with like.
enum section {
	SECTION_ECHO,
	SECTION_FACTS,
	SECTION_NAMES,
	SECTION_FRAMES,
	SECTION_STACKS,
	SECTION_EVENTS,
	SECTIONS
};

struct state {
	bytes_t sections[SECTIONS];
	bytes_t fields; // of the record being built
	bytes_t raw, chunk;
	ARRAY(uint32_t) due_frames, due_stacks;
	uint32_t chunk_number;
	uint64_t last_time, last_frame, last_stack; // what the deltas in this chunk are relative to
	ZSTD_CCtx *zstd;
};

// Takes `rest` after the fields, without copying it there first.
static void end_record_with(struct state *state, enum section section, enum sonde_record_type type,
                            bytes_t *rest)
{
	bytes_t *out = &state->sections[section];
	bytes_uleb(out, type);
	bytes_uleb(out, state->fields.count + rest->count);
	bytes_append(out, state->fields.items, state->fields.count);
	bytes_append(out, rest->items, rest->count);
	state->fields.count = rest->count = 0;
}

static void end_record(struct state *state, enum section section, enum sonde_record_type type)
{
	end_record_with(state, section, type, &(bytes_t){0});
}

static void put_delta(struct state *state, uint64_t *last, uint64_t value)
{
	bytes_sleb(&state->fields, (int64_t)(value - *last));
	*last = value;
}

static uint64_t log_time(const struct log *log, uint64_t time)
{
	return saturating_sub(time, log->start) / MICROSECOND;
}

// Whether this chunk has to carry the definition. If so, it counts as written.
static bool take_turn(const struct state *state, struct written *written)
{
	struct written now = {(written->times + 1u) & 3, state->chunk_number & 0x3fffffff};
	if (written->times == 2 || (written->times && written->flush == now.flush))
		return false;
	*written = now;
	return true;
}

static void define_module(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct module_entry *module = id ? table_entry(&log->modules, id) : NULL;
	if (!module || !take_turn(state, &module->written))
		return;
	bytes_uleb(&state->fields, id);
	bytes_string(&state->fields, module->path);
	bytes_string(&state->fields, module->build_id);
	end_record(state, SECTION_NAMES, RECORD_MODULE);
}

static void define_function(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct function_entry *function = id ? table_entry(&log->functions, id) : NULL;
	if (!function || !take_turn(state, &function->written))
		return;
	define_module(log, function->module);
	bytes_uleb(&state->fields, id);
	bytes_uleb(&state->fields, function->module);
	bytes_uleb(&state->fields, function->kind);
	bytes_string(&state->fields, function->name);
	end_record(state, SECTION_NAMES, RECORD_FUNCTION);
}

static void define_wait(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct wait_entry *entry = id ? table_entry(&log->waits, id) : NULL;
	if (!entry || !take_turn(state, &entry->written))
		return;
	bytes_uleb(&state->fields, id);
	bytes_uleb(&state->fields, entry->wait.kind);
	bytes_string(&state->fields, entry->wait.call);
	bytes_uleb(&state->fields, entry->wait.objects);
	end_record(state, SECTION_NAMES, RECORD_WAIT);
}

// Frames wait for the end of the chunk, by when most have their names.
static void define_due_frames(struct log *log)
{
	struct state *state = log->state;
	array_each (id, &state->due_frames) {
		const struct frame_entry *frame = table_entry(&log->frames, *id);
		define_module(log, frame->module);
		define_function(log, frame->function);
		for (size_t i = 0; i < frame->place_count; i++) {
			define_function(log, frame->places[i].function);
			define_module(log, frame->places[i].file);
		}
		put_delta(state, &state->last_frame, *id);
		bytes_uleb(&state->fields, frame->module);
		bytes_uleb(&state->fields, frame->address);
		bytes_uleb(&state->fields, frame->function);
		for (size_t i = 0; i < frame->place_count; i++) {
			if (i)
				bytes_uleb(&state->fields, frame->places[i].function);
			bytes_uleb(&state->fields, frame->places[i].file);
			bytes_uleb(&state->fields, frame->places[i].line);
		}
		end_record(state, SECTION_FRAMES, RECORD_FRAME);
	}
	state->due_frames.count = 0;
}

static void define_stack(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	for (; id && take_turn(state, &table_entry(&log->stacks, id)->written);
	     id = table_entry(&log->stacks, id)->caller)
		array_push(&state->due_stacks, id);
	while (state->due_stacks.count) {
		id = state->due_stacks.items[--state->due_stacks.count];
		const struct stack_entry *stack = table_entry(&log->stacks, id);
		if (take_turn(state, &table_entry(&log->frames, stack->frame)->written))
			array_push(&state->due_frames, stack->frame);
		put_delta(state, &state->last_stack, id);
		bytes_uleb(&state->fields, stack->caller ? id - stack->caller : 0);
		bytes_uleb(&state->fields, stack->frame);
		end_record(state, SECTION_STACKS, RECORD_STACK);
	}
}

static void write_chunk(struct log *log)
{
	struct state *state = log->state;
	define_due_frames(log);
	state->raw.count = 0;
	for (int i = 0; i < SECTIONS; i++)
		bytes_append(&state->raw, state->sections[i].items, state->sections[i].count);
	bytes_t facts = state->sections[SECTION_FACTS];
	state->sections[SECTION_FACTS] = state->sections[SECTION_ECHO];
	for (int i = 0; i < SECTIONS; i++)
		state->sections[i].count = 0;
	state->sections[SECTION_ECHO] = facts;

	bytes_t *chunk = &state->chunk;
	size_t room = ZSTD_compressBound(state->raw.count);
	array_reserve(chunk, SONDE_CHUNK_HEADER_SIZE + room);
	uint8_t *payload = chunk->items + SONDE_CHUNK_HEADER_SIZE;
	size_t size = ZSTD_compressCCtx(state->zstd, payload, room, state->raw.items, state->raw.count,
	                                state->raw.count > FULL_CHUNK ? ZSTD_QUICK_LEVEL : ZSTD_LEVEL);
	chunk->count = 0;
	// Only a lack of memory gets here. The gap in the numbers tells the reader that a chunk is missing.
	if (!ZSTD_isError(size)) {
		sonde_put_chunk_header(chunk, state->chunk_number, payload, size, state->raw.count);
		output_write(log->output, chunk->items, SONDE_CHUNK_HEADER_SIZE + size);
	}
	state->chunk_number++;
	state->last_time = state->last_frame = state->last_stack = 0;
}

static void write_chunk_if_full(struct log *log)
{
	// A frame may bring a long name with it.
	enum { MOST_DUE_FRAMES = 512 };
	struct state *state = log->state;
	size_t size = 0;
	if (state->due_frames.count > MOST_DUE_FRAMES)
		define_due_frames(log);
	for (int i = SECTION_FACTS; i < SECTIONS; i++)
		size += state->sections[i].count;
	if (size > FULL_CHUNK)
		write_chunk(log);
}

static void end_fact(struct log *log, enum sonde_record_type type)
{
	end_record(log->state, SECTION_FACTS, type);
	write_chunk_if_full(log);
}

static void put_info(struct log *log, const struct log_info *info)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, info->mode);
	bytes_uleb(&state->fields, info->period);
	bytes_uleb(&state->fields, info->max_frames);
	bytes_uleb(&state->fields, info->start);
	bytes_uleb(&state->fields, info->start_date);
	bytes_string(&state->fields, info->command);
	bytes_string(&state->fields, info->engine);
	bytes_uleb(&state->fields, info->event_count);
	for (size_t i = 0; i < info->event_count; i++)
		bytes_string(&state->fields, info->events[i]);
	bytes_string(&state->fields, info->options);
	bytes_uleb(&state->fields, info->pid);
	bytes_uleb(&state->fields, info->port);
	bytes_uleb(&state->fields, info->clock_cost);
	bytes_string(&state->fields, SONDE_MONO_ARCHITECTURE);
	end_fact(log, RECORD_INFO);
}

static void begin(struct log *log, const struct log_info *info)
{
	struct state *state = log->state = must_new(struct state);
	state->zstd = ZSTD_createCCtx();
	bytes_append(&state->chunk, SONDE_FILE_MAGIC, SONDE_FILE_MAGIC_SIZE);
	bytes_fixed(&state->chunk, SONDE_FORMAT_VERSION, 4);
	output_write(log->output, state->chunk.items, state->chunk.count);
	put_info(log, info);
	write_chunk(log);
}

static void put_process(struct log *log, const struct log_process *process)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, process->id);
	bytes_uleb(&state->fields, process->pid);
	bytes_string(&state->fields, process->name);
	bytes_string(&state->fields, process->not_sampled);
	bytes_uleb(&state->fields, process->run);
	end_fact(log, RECORD_PROCESS);
}

static void put_region(struct log *log, const struct log_region *region)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, region->id);
	bytes_uleb(&state->fields, region->outer);
	bytes_string(&state->fields, region->name);
	bytes_uleb(&state->fields, region->count);
	bytes_uleb(&state->fields, region->elapsed);
	end_fact(log, RECORD_REGION);
}

static void put_thread(struct log *log, const struct log_thread *thread)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, thread->id);
	bytes_uleb(&state->fields, thread->process);
	bytes_uleb(&state->fields, thread->tid);
	bytes_uleb(&state->fields, log_time(log, thread->begin));
	bytes_string(&state->fields, thread->name);
	bytes_uleb(&state->fields, log_thread_key(thread));
	end_fact(log, RECORD_THREAD);
}

static void put_thread_end(struct log *log, const struct log_thread *thread, uint64_t time)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, thread->id);
	bytes_uleb(&state->fields, log_time(log, time));
	end_fact(log, RECORD_THREAD_END);
}

static void put_note(struct log *log, const char *text)
{
	struct state *state = log->state;
	bytes_string(&state->fields, text);
	end_fact(log, RECORD_NOTE);
}

static void frame_named(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct written *written = &table_entry(&log->frames, id)->written;
	if (!written->times)
		return;
	// It may have gone out without its name. No stack will ask for it again, so this copy cannot be repeated.
	bool still_due = false;
	array_each (due, &state->due_frames)
		still_due |= *due == id;
	if (!still_due)
		array_push(&state->due_frames, id);
	write_chunk_if_full(log);
}

static void put_event(struct log *log, const struct log_sample *sample, enum sonde_record_type type)
{
	struct state *state = log->state;
	define_stack(log, sample->stack);
	define_wait(log, sample->wait);
	bytes_uleb(&state->fields, sample->thread->id);
	put_delta(state, &state->last_time, log_time(log, sample->time));
	bytes_uleb(&state->fields, sample->stack);
	bytes_uleb(&state->fields, sample->weight);
	bytes_uleb(&state->fields, sample->state);
	bytes_uleb(&state->fields, sample->wait);
	for (size_t i = 1; i < log->event_count; i++)
		bytes_uleb(&state->fields, sample->other_counts[i - 1]);
	if (sample->region)
		bytes_uleb(&state->fields, sample->region);
	end_record(state, SECTION_EVENTS, type);
	write_chunk_if_full(log);
}

static void put_sample(struct log *log, const struct log_sample *sample)
{
	put_event(log, sample, RECORD_SAMPLE);
}

static void put_open_wait(struct log *log, const struct log_sample *wait)
{
	put_event(log, wait, RECORD_OPEN_WAIT);
}

static void put_runtime_events(struct log *log, struct event_buffer *buffer)
{
	struct state *state = log->state;
	if (!buffer->payload.count)
		return;
	bytes_uleb(&state->fields, buffer->thread);
	bytes_uleb(&state->fields, buffer->time_base - log->start / MICROSECOND);
	bytes_uleb(&state->fields, buffer->payload.count);
	end_record_with(state, buffer == &log->definitions ? SECTION_NAMES : SECTION_EVENTS, RECORD_EVENTS,
	                &buffer->payload);
	write_chunk_if_full(log);
}

static void flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last)
{
	struct state *state = log->state;
	bytes_uleb(&state->fields, log_time(log, now));
	for (int i = 0; i < TOTAL_COUNT; i++)
		bytes_uleb(&state->fields, totals[i]);
	end_record(state, SECTION_EVENTS, RECORD_TOTALS);
	if (last)
		end_record(state, SECTION_EVENTS, RECORD_END);
	write_chunk(log);
}

static void release(struct log *log)
{
	struct state *state = log->state;
	for (int i = 0; i < SECTIONS; i++)
		array_free(&state->sections[i]);
	array_free(&state->fields);
	array_free(&state->raw);
	array_free(&state->chunk);
	array_free(&state->due_frames);
	array_free(&state->due_stacks);
	ZSTD_freeCCtx(state->zstd);
	free(state);
}

const struct encoder sonde_encoder = {
    .begin = begin,
    .info = put_info,
    .process = put_process,
    .thread = put_thread,
    .thread_end = put_thread_end,
    .region = put_region,
    .note = put_note,
    .frame_named = frame_named,
    .sample = put_sample,
    .open_wait = put_open_wait,
    .events = put_runtime_events,
    .flush = flush,
    .release = release,
};
