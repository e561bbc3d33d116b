// Writes Mono's format, lowering what it lacks.
//
// A weight becomes repeated hits, and a native frame or a marker a made-up method. Stock mprof-report names a
// hit by its address alone and cannot tell reused addresses apart, so every function gets a made-up address of
// its own, which is also its method id. Samples are held until the flush, when their frames have names.
#include <inttypes.h>

#include "base/bytes.h"
#include "writer/encoder.h"
#include "writer/mlpd_format.h"

#define WRITER_THREAD 1
#define MANAGED_BASE (UINT64_C(1) << 32)
#define NATIVE_BASE (UINT64_C(1) << 44)

enum {
	FULL_BUFFER = 60 * 1024,
	FULL_OUTPUT = 1 << 20,
};

struct buffer {
	bytes_t payload;
	uint64_t thread, pointer_base, time_base, time, method;
};

struct thread {
	uint64_t id;
	int64_t unwritten[STATE_COUNT]; // weight that has not yet made a whole hit
	struct log_sample open_wait;    // its stack is 0 if there is none
	uint64_t wait_counted_until;
	bool ended;
};

// Hits spread evenly over a stretch of time.
struct run {
	uint64_t thread, time, hits;
	uint32_t stack, state_marker;
};

struct state {
	struct buffer facts; // everything but hits
	struct buffer hits;
	bytes_t out, hit;
	ARRAY(struct run) runs;
	ARRAY(uint64_t) methods; // of the stack being written, innermost first
	struct map threads;      // by log id
	uint64_t flushed_until, next_managed, next_counter;
	uint64_t totals[TOTAL_COUNT];
};

static void close_buffer(struct state *state, struct buffer *buffer)
{
	if (!buffer->payload.count)
		return;
	bytes_fixed(&state->out, MLPD_BUFFER_MAGIC, 4);
	bytes_fixed(&state->out, buffer->payload.count, 4);
	bytes_fixed(&state->out, buffer->time_base, 8);
	bytes_fixed(&state->out, buffer->pointer_base, 8);
	bytes_fixed(&state->out, 0, 8);
	bytes_fixed(&state->out, buffer->thread, 8);
	bytes_fixed(&state->out, 0, 8);
	bytes_append(&state->out, buffer->payload.items, buffer->payload.count);
	buffer->payload.count = 0;
}

static bytes_t *begin_event(struct state *state, struct buffer *buffer, enum mlpd_event event, uint64_t time)
{
	if (buffer->payload.count > FULL_BUFFER)
		close_buffer(state, buffer);
	if (!buffer->payload.count) {
		buffer->time = buffer->time_base = max_u64(time, buffer->time);
		buffer->method = 0;
	}
	bytes_byte(&buffer->payload, event);
	bytes_uleb(&buffer->payload, excess(time, buffer->time));
	buffer->time = max_u64(time, buffer->time);
	return &buffer->payload;
}

// Facts are dated at the last flush, so they come before the hits that need them in time order too.
static bytes_t *begin_fact(struct state *state, enum mlpd_event event)
{
	return begin_event(state, &state->facts, event, state->flushed_until);
}

static void put_method(struct buffer *buffer, uint64_t method)
{
	bytes_sleb(&buffer->payload, (int64_t)(method - buffer->method));
	buffer->method = method;
}

static void describe_counter(struct state *state, const char *prefix, const char *name)
{
	bytes_t *out = begin_fact(state, MLPD_COUNTER_DESCRIPTIONS);
	bytes_uleb(out, 1);
	bytes_uleb(out, MLPD_SECTION_PROFILER);
	bytes_append(out, prefix, strlen(prefix));
	bytes_string(out, name);
	bytes_uleb(out, MLPD_UINT64);
	bytes_uleb(out, 0);
	bytes_uleb(out, MLPD_VARIANCE_MONOTONIC);
	bytes_uleb(out, ++state->next_counter);
}

static bytes_t *begin_thread_event(struct state *state, enum mlpd_event event, uint64_t thread)
{
	bytes_t *out = begin_fact(state, event);
	bytes_byte(out, MLPD_THREAD);
	bytes_sleb(out, (int64_t)thread);
	return out;
}

static void write_out(struct log *log)
{
	struct state *state = log->state;
	output_write(log->output, state->out.items, state->out.count);
	state->out.count = 0;
}

static void put_sized_string(bytes_t *out, const char *text)
{
	bytes_fixed(out, strlen(text) + 1, 4);
	bytes_string(out, text);
}

static void begin(struct log *log, const struct log_info *info)
{
	struct state *state = log->state = must_new(struct state);
	state->facts.thread = WRITER_THREAD;
	state->flushed_until = info->start;
	state->next_managed = MANAGED_BASE;

	bytes_t *out = &state->out;
	bytes_fixed(out, MLPD_FILE_MAGIC, 4);
	bytes_append(out, (uint8_t[]){MLPD_PROFILER_MAJOR, 0, MLPD_DATA_VERSION, sizeof(void *)}, 4);
	bytes_fixed(out, info->start_date / MILLISECOND, 8);
	bytes_fixed(out, info->start, 8);
	bytes_fixed(out, 0, 8); // timer overhead and flags
	bytes_fixed(out, info->pid, 4);
	bytes_fixed(out, 0, 2); // no command port
	put_sized_string(out, info->options);
	put_sized_string(out, SONDE_MONO_ARCHITECTURE);
	put_sized_string(out, "linux");

	begin_thread_event(state, MLPD_METADATA_LOAD, WRITER_THREAD);
	bytes_string(begin_thread_event(state, MLPD_METADATA_NAME, WRITER_THREAD), "sonde collector");
	for (int i = 0; i < TOTAL_COUNT; i++)
		describe_counter(state, "", log_total_names[i]);
	char *settings = must_format("%d %" PRIu64 " %" PRIu64, info->mode, info->period, info->max_frames);
	describe_counter(state, MLPD_SETTINGS_PREFIX, settings);
	free(settings);
	describe_counter(state, MLPD_ENGINE_PREFIX, info->engine);
	if (info->event_count)
		describe_counter(state, MLPD_EVENT_PREFIX, info->events[0]);
	describe_counter(state, MLPD_COMMAND_PREFIX, info->command);
	close_buffer(state, &state->facts);
	write_out(log);
}

static void put_note(struct log *log, const char *text)
{
	describe_counter(log->state, MLPD_NOTE_PREFIX, text);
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
	struct state *state = log->state;
	struct thread *known = map_get_pointer(&state->threads, thread->id, 0);
	if (!known) {
		known = must_new(struct thread);
		// A forked child has its parent's pthread_t, so only the first process can go by those.
		known->id = thread->process == 1 && thread->handle ? thread->handle
		                                                   : (uint64_t)thread->process << 32 | thread->tid;
		for (int i = 0; i < STATE_COUNT; i++)
			known->unwritten[i] = (int64_t)log->period / 2;
		map_put_pointer(&state->threads, thread->id, 0, known);
		begin_thread_event(state, MLPD_METADATA_LOAD, known->id);
	}
	bytes_string(begin_thread_event(state, MLPD_METADATA_NAME, known->id), thread->name);
}

static void put_thread_end(struct log *log, const struct log_thread *thread, UNUSED uint64_t time)
{
	struct state *state = log->state;
	struct thread *known = map_get_pointer(&state->threads, thread->id, 0);
	known->ended = true;
}

static void add_run(struct log *log, struct thread *thread, const struct log_sample *sample, uint64_t time,
                    int64_t weight)
{
	struct state *state = log->state;
	int64_t *unwritten = &thread->unwritten[sample->state];
	int64_t hits = (*unwritten += weight) / (int64_t)log->period;
	if (hits <= 0)
		return;
	*unwritten -= hits * (int64_t)log->period;
	uint32_t marker = sample->state == STATE_RUNNABLE ? log_marker(log, MARKER_RUNNABLE) : sample->wait;
	array_push(&state->runs,
	           {thread->id, max_u64(time, state->flushed_until), (uint64_t)hits, sample->stack, marker});
}

static void put_sample(struct log *log, const struct log_sample *sample)
{
	struct state *state = log->state;
	struct thread *thread = map_get_pointer(&state->threads, sample->thread->id, 0);
	int64_t weight = (int64_t)sample->weight;
	if (sample->state == STATE_BLOCKED && thread->open_wait.stack) {
		weight -= (int64_t)(thread->wait_counted_until - thread->open_wait.time);
		thread->open_wait.stack = 0;
	}
	add_run(log, thread, sample, sample->time, weight);
}

static void put_open_wait(struct log *log, const struct log_sample *wait)
{
	struct state *state = log->state;
	struct thread *thread = map_get_pointer(&state->threads, wait->thread->id, 0);
	thread->open_wait = *wait;
	thread->wait_counted_until = wait->time;
}

static void define_native(struct log *log, uint32_t id, struct function_entry *function)
{
	struct state *state = log->state;
	uint64_t module_base = NATIVE_BASE + (uint64_t)function->module * MLPD_MODULE_SPAN;
	struct module_entry *module = function->module ? table_entry(&log->modules, function->module) : NULL;
	if (module && !module->written.times) {
		module->written.times = 1;
		bytes_t *out = begin_fact(state, MLPD_NATIVE_BINARY);
		bytes_sleb(out, (int64_t)module_base);
		bytes_uleb(out, 0);
		bytes_uleb(out, MLPD_MODULE_SPAN);
		bytes_string(out, module->path);
	}
	function->made_up_address = module_base + (uint64_t)id * MLPD_SYMBOL_SPAN % MLPD_MODULE_SPAN;
	bytes_t *out = begin_fact(state, MLPD_NATIVE_SYMBOL);
	bytes_sleb(out, (int64_t)function->made_up_address);
	bytes_uleb(out, MLPD_SYMBOL_SPAN);
	bytes_string(out, function->name);
}

// Defines the function if it is new. Its id in the log is its method id.
static uint32_t method_of(struct log *log, uint32_t id)
{
	struct state *state = log->state;
	struct function_entry *function = table_entry(&log->functions, id);
	if (function->made_up_address)
		return id;
	bool managed = function->kind == FUNCTION_MANAGED;
	uint64_t size = managed ? max_u64(function->size, 1) : 0;
	if (managed) {
		function->made_up_address = state->next_managed;
		state->next_managed += round_up(size + 1, 16);
	} else {
		define_native(log, id, function);
	}
	// With no code of its own, a made-up method stays out of the JIT summary.
	bytes_t *out = begin_fact(state, MLPD_METHOD_DEFINITION);
	put_method(&state->facts, id);
	bytes_sleb(out, managed ? (int64_t)function->made_up_address : 0);
	bytes_uleb(out, size);
	bytes_string(out, function->name);
	return id;
}

// Fills state->methods, defining those that are new.
static void list_methods(struct log *log, const struct run *run)
{
	struct state *state = log->state;
	state->methods.count = 0;
	if (run->state_marker)
		array_push(&state->methods, method_of(log, run->state_marker));
	for (uint32_t id = run->stack; id; id = table_entry(&log->stacks, id)->caller) {
		// Naming a marker may move the tables.
		struct frame_entry frame = *table_entry(&log->frames, table_entry(&log->stacks, id)->frame);
		for (size_t inlined = frame.place_count; inlined > 1; inlined--)
			array_push(&state->methods, method_of(log, frame.places[inlined - 1].function));
		array_push(&state->methods,
		           method_of(log, frame.function ? frame.function : log_marker(log, MARKER_UNKNOWN)));
	}
}

static void write_run(struct log *log, const struct run *run, uint64_t now)
{
	struct state *state = log->state;
	struct buffer *buffer = &state->hits;
	if (buffer->thread != run->thread) {
		close_buffer(state, buffer);
		buffer->thread = buffer->pointer_base = run->thread;
		buffer->time = 0;
	}
	list_methods(log, run);
	const uint64_t *methods = state->methods.items;
	size_t count = state->methods.count;
	// All but the first frame are the same bytes in every hit.
	bytes_t *hit = &state->hit;
	hit->count = 0;
	bytes_sleb(hit, 0); // the thread, which is the base of pointers
	bytes_uleb(hit, 1);
	bytes_sleb(hit, (int64_t)(table_entry(&log->functions, methods[run->state_marker != 0])->made_up_address -
	                          run->thread));
	bytes_uleb(hit, count);
	size_t before_frames = hit->count;
	for (size_t i = 1; i < count; i++)
		bytes_sleb(hit, (int64_t)(methods[i] - methods[i - 1]));
	for (uint64_t i = 0; i < run->hits; i++) {
		bytes_t *out = begin_event(state, buffer, MLPD_SAMPLE_HIT, min_u64(run->time + i * log->period, now));
		bytes_append(out, hit->items, before_frames);
		put_method(buffer, methods[0]);
		bytes_append(out, hit->items + before_frames, hit->count - before_frames);
		buffer->method = methods[count - 1];
		if (state->out.count > FULL_OUTPUT)
			write_out(log);
	}
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	return a->thread != b->thread ? compare_u64(a->thread, b->thread) : compare_u64(a->time, b->time);
}

static void write_hits(struct log *log, uint64_t now)
{
	struct state *state = log->state;
	map_each (entry, &state->threads) {
		struct thread *thread = (struct thread *)entry->value;
		if (thread->open_wait.stack && now > thread->wait_counted_until) {
			uint64_t since = thread->wait_counted_until;
			add_run(log, thread, &thread->open_wait, since, (int64_t)(now - since));
			thread->wait_counted_until = now;
		}
	}
	array_sort(&state->runs, by_thread_and_time);
	array_each (run, &state->runs)
		list_methods(log, run);
	close_buffer(state, &state->facts);
	array_each (run, &state->runs)
		write_run(log, run, now);
	close_buffer(state, &state->hits);
	state->runs.count = 0;
}

static void write_thread_ends(struct state *state)
{
	ARRAY(uint64_t) ended = {0};
	map_each (entry, &state->threads)
		if (((struct thread *)entry->value)->ended)
			array_push(&ended, entry->key);
	array_each (id, &ended) {
		struct thread *thread = map_get_pointer(&state->threads, *id, 0);
		begin_thread_event(state, MLPD_METADATA_UNLOAD, thread->id);
		map_remove(&state->threads, *id, 0);
		free(thread);
	}
	array_free(&ended);
}

static void write_totals(struct state *state, const uint64_t totals[TOTAL_COUNT])
{
	bytes_t *out = begin_fact(state, MLPD_COUNTER_SAMPLES);
	for (unsigned i = 0; i < TOTAL_COUNT; i++) {
		if (totals[i] == state->totals[i])
			continue;
		bytes_uleb(out, i + 1);
		bytes_uleb(out, MLPD_UINT64);
		bytes_uleb(out, totals[i] - state->totals[i]);
		state->totals[i] = totals[i];
	}
	bytes_uleb(out, 0);
}

static void flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last)
{
	struct state *state = log->state;
	write_hits(log, now);
	state->flushed_until = now;
	write_thread_ends(state);
	write_totals(state, totals);
	if (last) {
		describe_counter(state, "", MLPD_FINISHED);
		begin_thread_event(state, MLPD_METADATA_UNLOAD, WRITER_THREAD);
	}
	bytes_byte(begin_fact(state, MLPD_SYNC_POINT), 0);
	close_buffer(state, &state->facts);
	write_out(log);
}

static void release(struct log *log)
{
	struct state *state = log->state;
	map_free_with_values(&state->threads);
	array_free(&state->facts.payload);
	array_free(&state->hits.payload);
	array_free(&state->out);
	array_free(&state->hit);
	array_free(&state->runs);
	array_free(&state->methods);
	free(state);
}

const struct encoder mlpd_encoder = {
    .begin = begin,
    .process = put_process,
    .thread = put_thread,
    .thread_end = put_thread_end,
    .note = put_note,
    .sample = put_sample,
    .open_wait = put_open_wait,
    .flush = flush,
    .release = release,
};
