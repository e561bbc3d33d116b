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
	SECTION_CODE,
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

static ALWAYS_INLINE void put_ulebs(bytes_t *out, const uint64_t *values, size_t count)
{
	uint8_t *at = (uint8_t *)array_reserve(out, out->count + count * LONGEST_LEB) + out->count;
	for (size_t i = 0; i < count; i++)
		at = put_uleb(at, values[i]);
	out->count = (size_t)(at - out->items);
}

// Adds unsigned fields to the record being built.
#define put_numbers(state, ...) \
	put_ulebs(&(state)->fields, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

// The last `rest` bytes of the record are for the caller to append to the section.
static void end_record_before(struct state *state, enum section section, enum sonde_record_type type,
                              size_t rest)
{
	bytes_t *out = &state->sections[section];
	put_ulebs(out, (uint64_t[]){type, state->fields.count + rest}, 2);
	bytes_append(out, state->fields.items, state->fields.count);
	state->fields.count = 0;
}

static void end_record(struct state *state, enum section section, enum sonde_record_type type)
{
	end_record_before(state, section, type, 0);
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
static bool claim_write(const struct state *state, struct written *written)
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
	if (!module || !claim_write(state, &module->written))
		return;
	put_numbers(state, id);
	bytes_string(&state->fields, module->path);
	bytes_string(&state->fields, module->build_id);
	if (module->text.size)
		put_numbers(state, module->text.start, module->text.offset, module->text.size);
	end_record(state, SECTION_NAMES, RECORD_MODULE);
}

static void define_function(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct function_entry *function = id ? table_entry(&log->functions, id) : NULL;
	if (!function || !claim_write(state, &function->written))
		return;
	define_module(log, function->module);
	define_module(log, function->file);
	put_numbers(state, id, function->module, function->kind);
	bytes_string(&state->fields, function->name);
	if (function->start_line)
		put_numbers(state, function->file, function->start_line);
	end_record(state, SECTION_NAMES, RECORD_FUNCTION);
}

static void define_wait(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct wait_entry *entry = id ? table_entry(&log->waits, id) : NULL;
	if (!entry || !claim_write(state, &entry->written))
		return;
	put_numbers(state, id, entry->wait.kind);
	bytes_string(&state->fields, entry->wait.call);
	put_numbers(state, entry->wait.objects, entry->wait.object);
	bytes_string(&state->fields, entry->wait.name);
	put_numbers(state, entry->wait.other.relation, entry->wait.other.pid, entry->wait.other.tid);
	bytes_string(&state->fields, entry->wait.other.name);
	put_numbers(state, entry->wait.cycle, entry->wait.has_timeout);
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
		put_numbers(state, frame->module, frame->address, frame->function);
		for (size_t i = 0; i < frame->place_count; i++) {
			if (i)
				put_numbers(state, frame->places[i].function);
			put_numbers(state, frame->places[i].file, frame->places[i].line);
		}
		end_record(state, SECTION_FRAMES, RECORD_FRAME);
		if (frame->code) {
			put_numbers(state, frame->code);
			end_record(state, SECTION_FRAMES, RECORD_CODE_OF_FRAME);
		}
	}
	state->due_frames.count = 0;
}

static void define_stack(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	for (; id && claim_write(state, &table_entry(&log->stacks, id)->written);
	     id = table_entry(&log->stacks, id)->caller)
		array_push(&state->due_stacks, id);
	while (state->due_stacks.count) {
		id = state->due_stacks.items[--state->due_stacks.count];
		const struct stack_entry *stack = table_entry(&log->stacks, id);
		if (claim_write(state, &table_entry(&log->frames, stack->frame)->written))
			array_push(&state->due_frames, stack->frame);
		put_delta(state, &state->last_stack, id);
		put_numbers(state, stack->caller ? id - stack->caller : 0, stack->frame);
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
	put_numbers(state, info->mode, info->period, info->max_frames, info->start, info->start_date);
	bytes_string(&state->fields, info->command);
	bytes_string(&state->fields, info->engine);
	put_numbers(state, info->event_count);
	for (size_t i = 0; i < info->event_count; i++)
		bytes_string(&state->fields, info->events[i]);
	bytes_string(&state->fields, info->options);
	put_numbers(state, info->pid, info->port, info->clock_cost);
	bytes_string(&state->fields, SONDE_MONO_ARCHITECTURE);
	put_numbers(state, info->heap_interval);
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
	put_numbers(state, process->id, process->pid);
	bytes_string(&state->fields, process->name);
	bytes_string(&state->fields, process->not_sampled);
	put_numbers(state, process->run);
	bytes_string(&state->fields, process->command ? process->command : "");
	end_fact(log, RECORD_PROCESS);
}

static void put_title(struct log *log, uint32_t process, const char *title, uint64_t weight)
{
	struct state *state = log->state;
	put_numbers(state, process, weight);
	bytes_string(&state->fields, title);
	end_record(state, SECTION_EVENTS, RECORD_TITLE);
	write_chunk_if_full(log);
}

static void put_region(struct log *log, const struct log_region *region)
{
	struct state *state = log->state;
	put_numbers(state, region->id, region->outer);
	bytes_string(&state->fields, region->name);
	put_numbers(state, region->count, region->elapsed);
	end_fact(log, RECORD_REGION);
}

static void put_thread(struct log *log, const struct log_thread *thread)
{
	struct state *state = log->state;
	put_numbers(state, thread->id, thread->process, thread->tid, log_time(log, thread->begin));
	bytes_string(&state->fields, thread->name);
	put_numbers(state, log_thread_key(thread));
	end_fact(log, RECORD_THREAD);
}

static void put_thread_end(struct log *log, const struct log_thread *thread, uint64_t time)
{
	struct state *state = log->state;
	put_numbers(state, thread->id, log_time(log, time));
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

static void end_record_with_bytes(struct log *log, enum sonde_record_type type, const void *bytes, size_t size)
{
	struct state *state = log->state;
	put_numbers(state, size);
	end_record_before(state, SECTION_CODE, type, size);
	bytes_append(&state->sections[SECTION_CODE], bytes, size);
	write_chunk_if_full(log);
}

static void put_code(struct log *log, uint32_t id, const struct log_code *code)
{
	struct state *state = log->state;
	put_numbers(state, id, code->machine, code->start, code->address);
	end_record_with_bytes(log, RECORD_CODE, code->bytes, code->size);
}

static void put_code_target(struct log *log, uint32_t id, uint64_t address, const char *name)
{
	struct state *state = log->state;
	put_numbers(state, id, address);
	bytes_append(&state->fields, name, strnlen(name, LONGEST_NAME));
	bytes_byte(&state->fields, 0);
	end_record(state, SECTION_CODE, RECORD_CODE_TARGET);
	write_chunk_if_full(log);
}

static void put_code_lines(struct log *log, uint32_t id, const uint8_t *map, size_t size, const uint32_t *files,
                           size_t file_count)
{
	struct state *state = log->state;
	for (size_t i = 0; i < file_count; i++)
		define_module(log, files[i]);
	put_numbers(state, id);
	end_record_with_bytes(log, RECORD_CODE_LINES, map, size);
}

static void put_event(struct log *log, const struct log_sample *sample, enum sonde_record_type type)
{
	struct state *state = log->state;
	define_stack(log, sample->stack);
	define_wait(log, sample->wait);
	put_numbers(state, sample->thread->id);
	put_delta(state, &state->last_time, log_time(log, sample->time));
	put_numbers(state, sample->stack, sample->weight, sample->state, sample->wait);
	for (size_t i = 1; i < log->event_count; i++)
		put_numbers(state, sample->other_counts[i - 1]);
	if (sample->unsure[0] || sample->unsure[1])
		put_numbers(state, sample->region, sample->unsure[0], sample->unsure[1]);
	else if (sample->region)
		put_numbers(state, sample->region);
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

static void put_heap_site(struct log *log, uint32_t id, uint32_t thread, uint32_t stack, uint32_t region)
{
	struct state *state = log->state;
	define_stack(log, stack);
	put_numbers(state, id, thread, stack, region);
	end_fact(log, RECORD_HEAP_SITE);
}

static void put_heap(struct log *log, const struct log_heap *heap, const struct log_heap_use *uses)
{
	struct state *state = log->state;
	put_numbers(state, heap->process, log_time(log, heap->time), heap->status, heap->resident, heap->anonymous,
	            heap->use_count);
	for (size_t i = 0; i < heap->use_count; i++)
		put_numbers(state, uses[i].site, uses[i].allocated.bytes, uses[i].allocated.objects, uses[i].live.bytes,
		            uses[i].live.objects);
	end_record(state, SECTION_EVENTS, RECORD_HEAP);
	write_chunk_if_full(log);
}

static void put_runtime_events(struct log *log, struct event_buffer *buffer)
{
	struct state *state = log->state;
	if (!buffer->payload.count)
		return;
	put_numbers(state, buffer->thread, buffer->time_base - log->start / MICROSECOND, buffer->payload.count);
	enum section section = buffer == &log->definitions ? SECTION_NAMES : SECTION_EVENTS;
	end_record_before(state, section, RECORD_EVENTS, buffer->payload.count);
	bytes_append(&state->sections[section], buffer->payload.items, buffer->payload.count);
	buffer->payload.count = 0;
	write_chunk_if_full(log);
}

static void flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last)
{
	struct state *state = log->state;
	put_numbers(state, log_time(log, now));
	put_ulebs(&state->fields, totals, TOTAL_COUNT);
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
    .title = put_title,
    .thread = put_thread,
    .thread_end = put_thread_end,
    .region = put_region,
    .note = put_note,
    .frame_named = frame_named,
    .code = put_code,
    .code_target = put_code_target,
    .code_lines = put_code_lines,
    .sample = put_sample,
    .open_wait = put_open_wait,
    .heap_site = put_heap_site,
    .heap = put_heap,
    .events = put_runtime_events,
    .flush = flush,
    .release = release,
};
