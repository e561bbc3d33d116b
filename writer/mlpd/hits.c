// Turns samples into the hits of Mono's format.
#include "writer/mlpd/state.h"

#define MANAGED_BASE (UINT64_C(1) << 32)
#define NATIVE_BASE (UINT64_C(1) << 44)

// Past this, a sampled method is defined a second time.
enum { MOST_METHODS_BY_NAME = 200000 };

static uint32_t marker_of_wait(struct log *log, uint32_t id)
{
	const struct log_wait *wait = &table_entry(&log->waits, id)->wait;
	const struct wait_party *other = &wait->other;
	char *name = must_format("%s" MLPD_WAIT_PREFIX "%d %u %d %d %u %u %d %d %zu %s%s", format_wait(wait).text,
	                         wait->kind, wait->objects, wait->object, other->relation, other->pid, other->tid,
	                         wait->cycle, wait->has_timeout, strlen(other->name), other->name, wait->name);
	uint32_t marker = log_marker(log, name);
	free(name);
	return marker;
}

static void add_run(struct log *log, struct mlpd_thread *thread, const struct log_sample *sample, uint64_t time,
                    int64_t weight)
{
	struct mlpd_state *state = log->state;
	int64_t *unwritten = &thread->unwritten[sample->state];
	int64_t hits = (*unwritten += weight) / (int64_t)log->period;
	if (hits <= 0)
		return;
	*unwritten -= hits * (int64_t)log->period;
	uint32_t marker = sample->state == STATE_RUNNABLE ? log_marker(log, MARKER_RUNNABLE)
	                  : sample->wait                  ? marker_of_wait(log, sample->wait)
	                                                  : 0;
	array_push(&state->runs,
	           {max_u64(time, log->synced_until), thread->id, (uint64_t)hits, sample->stack, marker});
}

void mlpd_put_sample(struct log *log, const struct log_sample *sample)
{
	struct mlpd_state *state = log->state;
	struct mlpd_thread *thread = map_get_pointer(&state->threads, sample->thread->id, 0);
	int64_t weight = (int64_t)sample->weight;
	if (sample->state == STATE_BLOCKED && thread->open_wait.stack) {
		weight -= (int64_t)(thread->wait_counted_until - thread->open_wait.time);
		thread->open_wait.stack = 0;
	}
	add_run(log, thread, sample, sample->time, weight);
}

void mlpd_put_open_wait(struct log *log, const struct log_sample *wait)
{
	struct mlpd_state *state = log->state;
	struct mlpd_thread *thread = map_get_pointer(&state->threads, wait->thread->id, 0);
	// A wait is announced again when more is known of it.
	if (!thread->open_wait.stack)
		thread->wait_counted_until = wait->time;
	thread->open_wait = *wait;
}

static uint64_t make_up_managed_address(struct mlpd_state *state, uint64_t size)
{
	uint64_t address = MANAGED_BASE + state->managed_size;
	state->managed_size += round_up(size + 1, 16);
	return address;
}

void mlpd_place_method(struct log *log, struct runtime_event *definition)
{
	struct mlpd_state *state = log->state;
	if (!definition->id || !definition->size)
		return;
	definition->id = make_up_managed_address(state, definition->size);
	if (state->methods_by_name.count == MOST_METHODS_BY_NAME)
		map_free_with_values(&state->methods_by_name);
	struct text_key key = map_key_of_text(definition->text, 0);
	struct lowered_method lowered = {definition->method, definition->id};
	free(map_get_pointer(&state->methods_by_name, key.key, key.subkey));
	map_put_pointer(&state->methods_by_name, key.key, key.subkey, must_memdup(&lowered, sizeof lowered));
}

static uint64_t define_native(struct log *log, uint32_t id, const struct function_entry *function,
                              const char *name)
{
	uint64_t module_base = NATIVE_BASE + (uint64_t)function->module * MLPD_MODULE_SPAN;
	struct module_entry *module = function->module ? table_entry(&log->modules, function->module) : NULL;
	if (module && !module->written.times) {
		module->written.times = 1;
		log_put_definition(log, &(struct runtime_event){EVENT_NATIVE_BINARY, .id = module_base,
		                                                .size = MLPD_MODULE_SPAN, .text = module->path});
	}
	uint64_t address = module_base + (uint64_t)id * MLPD_SYMBOL_SPAN % MLPD_MODULE_SPAN;
	log_put_definition(log, &(struct runtime_event){EVENT_NATIVE_SYMBOL, .id = address,
	                                                .size = MLPD_SYMBOL_SPAN, .text = name});
	return address;
}

// Unless an event has defined it, a function's id in the log is its method id.
static struct lowered_method lower(struct log *log, uint32_t id)
{
	struct mlpd_state *state = log->state;
	struct function_entry *function = table_entry(&log->functions, id);
	if (function->lowered.id)
		return function->lowered;
	// With no code of its own, a made-up method stays out of the JIT summary.
	struct runtime_event definition = {EVENT_METHOD, .method = id, .text = function->name};
	if (function->kind == FUNCTION_MANAGED) {
		struct text_key key = map_key_of_text(function->name, 0);
		const struct lowered_method *known = map_get_pointer(&state->methods_by_name, key.key, key.subkey);
		if (known)
			return function->lowered = *known;
		definition.size = max_u64(function->size, 1);
		definition.id = make_up_managed_address(state, definition.size);
	}
	// A wait's method gets the start of its name, and its symbol the rest.
	const char *rest = function->kind == FUNCTION_MARKER ? strstr(function->name, MLPD_WAIT_PREFIX) : NULL;
	char *start = rest ? must_strndup(function->name, (size_t)(rest - function->name)) : NULL;
	definition.text = start ? start : definition.text;
	log_put_definition(log, &definition);
	free(start);
	function->lowered = (struct lowered_method){
	    id, definition.id ? definition.id : define_native(log, id, function, rest ? rest : function->name)};
	return function->lowered;
}

// Defines the methods that are new.
static void prepare(struct log *log, struct run *run)
{
	struct mlpd_state *state = log->state;
	state->methods.count = 0;
	if (run->state_marker)
		array_push(&state->methods, lower(log, run->state_marker));
	for (uint32_t id = run->stack; id; id = table_entry(&log->stacks, id)->caller) {
		// Naming a marker may move the tables.
		struct frame_entry frame = *table_entry(&log->frames, table_entry(&log->stacks, id)->frame);
		for (size_t inlined = frame.place_count; inlined > 1; inlined--)
			array_push(&state->methods, lower(log, frame.places[inlined - 1].function));
		array_push(&state->methods,
		           lower(log, frame.function ? frame.function : log_marker(log, MARKER_UNKNOWN)));
	}
	const struct lowered_method *methods = state->methods.items;
	run->frame_count = state->methods.count;
	run->address = methods[run->state_marker != 0].address;
	run->innermost = methods[0].id;
	run->outermost = methods[run->frame_count - 1].id;
	run->frames_at = state->frames.count;
	for (size_t i = 1; i < run->frame_count; i++)
		bytes_sleb(&state->frames, (int64_t)(methods[i].id - methods[i - 1].id));
	run->frames_size = state->frames.count - run->frames_at;
}

static void write_hit(struct log *log, const struct run *run, uint64_t time)
{
	struct mlpd_state *state = log->state;
	struct event_buffer *buffer = &state->hits;
	if (buffer->payload.count > FULL_EVENT_BUFFER)
		mlpd_close_buffer(log, buffer);
	bytes_t *out = event_buffer_begin(buffer, event_layouts[EVENT_HIT].code, time);
	buffer->bases.pointer = buffer->bases.pointer ? buffer->bases.pointer : run->thread;
	bytes_sleb(out, (int64_t)(run->thread - buffer->bases.pointer));
	bytes_uleb(out, 1);
	bytes_sleb(out, (int64_t)(run->address - buffer->bases.pointer));
	bytes_uleb(out, run->frame_count);
	event_buffer_put_method(buffer, run->innermost);
	if (run->frames_size)
		bytes_append(out, state->frames.items + run->frames_at, run->frames_size);
	buffer->bases.method = run->outermost;
}

// Runs that have begun come round again in the order of their last hits, so two queues give the order of time.
static void write_in_order(struct log *log, struct run *runs, size_t count, uint64_t until, bool takes_all)
{
	struct run **begun = must_calloc(count + 1, sizeof(struct run *));
	size_t next = 0, first = 0, waiting = 0;
	while (next < count || waiting) {
		bool is_new = next < count && (!waiting || runs[next].time <= begun[first]->time);
		struct run *run = is_new ? &runs[next++] : begun[first];
		if (!is_new) {
			first = first + 1 == count ? 0 : first + 1;
			waiting--;
		}
		write_hit(log, run, min_u64(run->time, until));
		run->time += log->period;
		if (--run->hits && (takes_all || run->time <= until))
			begun[(first + waiting++) % count] = run;
	}
	free(begun);
}

static int by_time(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->thread, b->thread);
}

void mlpd_write_hits(struct log *log, uint64_t until, bool takes_all)
{
	struct mlpd_state *state = log->state;
	map_each (entry, &state->threads) {
		struct mlpd_thread *thread = (struct mlpd_thread *)entry->value;
		if (thread->open_wait.stack && until > thread->wait_counted_until) {
			uint64_t since = thread->wait_counted_until;
			add_run(log, thread, &thread->open_wait, since, (int64_t)(until - since));
			thread->wait_counted_until = until;
		}
	}
	array_sort(&state->runs, by_time);
	size_t due = takes_all ? state->runs.count : array_count_up_to(&state->runs, until), kept = 0;
	state->frames.count = 0;
	for (size_t i = 0; i < due; i++)
		prepare(log, &state->runs.items[i]);
	mlpd_close_buffer(log, &log->definitions);
	write_in_order(log, state->runs.items, due, until, takes_all);
	mlpd_close_buffer(log, &state->hits);
	array_each (run, &state->runs)
		if (run->hits)
			state->runs.items[kept++] = *run;
	state->runs.count = kept;
}
