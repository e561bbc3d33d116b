// Reads an .mlpd log, whether Mono wrote it or sonde did. Names may come after their use, so
// addresses are resolved at the end, by mprof-report's rules.
#include "base/text.h"
#include "report/import/input.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"

enum { LARGEST_BUFFER = 256 << 20, LONGEST_HEADER_STRING = 64 << 10 };
// Which kind of id a function or frame goes by.
enum { BY_METHOD, BY_ADDRESS, BY_NOTHING };

struct range {
	uint64_t start, size;
	uint32_t index; // of a function or module
};

typedef ARRAY(struct range) ranges_t;

struct reader {
	struct builder *builder;
	struct runtime *runtime;
	struct decoder decoder;
	bool builds_stacks;
	ranges_t methods, symbols, binaries;
	ARRAY(struct range) addresses; // those that were hit, with their frames
	struct map stacks, total_of_counter, last_wait, length_of_last_wait;
};

static uint32_t define(struct reader *reader, uint64_t id, uint32_t variant, const char *name,
                       enum function_kind kind)
{
	uint32_t index = builder_function(reader->builder, id, variant);
	struct raw_function *function = &reader->builder->functions.items[index];
	builder_set_text(reader->builder, &function->name, name);
	function->kind = kind;
	return index;
}

static void take_method(struct reader *reader, const struct runtime_event *event)
{
	uint32_t function = define(reader, event->method, BY_METHOD, event->text, FUNCTION_MANAGED);
	if (event->id && event->size)
		array_push(&reader->methods, {event->id, event->size, function});
}

static void take_symbol(struct reader *reader, const struct runtime_event *event)
{
	enum function_kind kind = is_marker_name(event->text) ? FUNCTION_MARKER : FUNCTION_NATIVE;
	array_push(&reader->symbols,
	           {event->id, MLPD_SYMBOL_REACH, define(reader, event->id, BY_ADDRESS, event->text, kind)});
}

static void take_binary(struct reader *reader, const struct runtime_event *event)
{
	uint32_t module = builder_module(reader->builder, reader->binaries.count + 1);
	builder_set_text(reader->builder, &reader->builder->profile->modules.items[module], event->text);
	array_push(&reader->binaries, {event->id, event->size, module});
}

static uint32_t stack_with(struct reader *reader, uint32_t caller, uint32_t frame)
{
	uint32_t stack = (uint32_t)map_get(&reader->stacks, caller, frame);
	if (!stack) {
		stack = builder_stack(reader->builder, reader->stacks.count + 1);
		reader->builder->stacks.items[stack] = (struct raw_stack){caller, frame, 0};
		map_put(&reader->stacks, caller, frame, stack);
	}
	return stack;
}

static uint32_t frame_of_method(struct builder *builder, uint32_t function)
{
	uint32_t frame = builder_frame(builder, function, BY_METHOD);
	builder->frames.items[frame].function = function;
	return frame;
}

static uint32_t frame_of_address(struct reader *reader, uint64_t address)
{
	uint32_t frame = builder_frame(reader->builder, address, BY_ADDRESS);
	if (!reader->builder->frames.items[frame].may_repeat_caller)
		array_push(&reader->addresses, {address, 0, frame});
	reader->builder->frames.items[frame].may_repeat_caller = true;
	return frame;
}

// sonde gives a thread's state as an innermost made-up frame. Returns whether `function` is one.
static bool take_state(const struct builder *builder, uint32_t function, struct row *row)
{
	const char *name = builder->functions.items[function].name;
	if (name && text_starts_with(name, MARKER_BLOCKED_PREFIX)) {
		row->state = STATE_BLOCKED;
		row->wait = function;
	} else if (name && strcmp(name, MARKER_RUNNABLE) == 0) {
		row->state = STATE_RUNNABLE;
	}
	return row->state != STATE_RUNNING;
}

static void take_hit(struct reader *reader, const struct runtime_event *event)
{
	struct builder *builder = reader->builder;
	uint64_t thread = event->id;
	struct row row = {.thread = builder_thread(builder, thread), .weight = builder->profile->period};
	size_t first = event->index;
	if (first < event->count)
		first += take_state(builder, builder_function(builder, event->list[first], BY_METHOD), &row);
	for (size_t i = event->count; i > first; i--)
		row.node =
		    stack_with(reader, row.node,
		               frame_of_method(builder, builder_function(builder, event->list[i - 1], BY_METHOD)));
	if (event->index)
		row.node = stack_with(reader, row.node, frame_of_address(reader, event->list[0]));
	// A run of equal hits was one wait.
	uint64_t wait = row.state == STATE_BLOCKED ? row.node : 0;
	row.records = !wait || map_get(&reader->last_wait, thread, 0) != wait;
	row.longest = row.weight + (row.records ? 0 : map_get(&reader->length_of_last_wait, thread, 0));
	map_put(&reader->last_wait, thread, 0, wait);
	map_put(&reader->length_of_last_wait, thread, 0, row.longest);
	builder_add(builder, &row, excess(event->time, reader->runtime->start));
}

// See mlpd_format.h for what sonde says through the names of counters.
static void take_counter(struct reader *reader, const char *name, uint64_t index)
{
	struct builder *builder = reader->builder;
	struct profile *profile = builder->profile;
	const char *text;
	char *rest;
	profile->is_finished |= strcmp(name, MLPD_FINISHED) == 0;
	if ((text = text_after(name, MLPD_SETTINGS_PREFIX))) {
		uint64_t mode = strtoull(text, &rest, 10);
		builder_set_pace(builder, mode, strtoull(rest, &rest, 10));
		profile->max_frames = strtoull(rest, &rest, 10);
	} else if ((text = text_after(name, MLPD_EVENT_PREFIX))) {
		builder_add_event(builder, text);
	} else if ((text = text_after(name, MLPD_ENGINE_PREFIX))) {
		builder_set_text(builder, &profile->engine, text);
	} else if ((text = text_after(name, MLPD_COMMAND_PREFIX))) {
		builder_set_text(builder, &profile->command, text);
	} else if ((text = text_after(name, MLPD_NOTE_PREFIX))) {
		builder_add_note(builder, text);
	}
	for (unsigned total = 0; total < TOTAL_COUNT; total++)
		if (strcmp(name, log_total_names[total]) == 0)
			map_put(&reader->total_of_counter, index, 0, total + 1);
}

static void take_for_stacks(struct reader *reader, const struct runtime_event *event)
{
	switch (event->type) {
	case EVENT_METHOD: take_method(reader, event); break;
	case EVENT_HIT: take_hit(reader, event); break;
	case EVENT_NATIVE_SYMBOL: take_symbol(reader, event); break;
	case EVENT_NATIVE_BINARY: take_binary(reader, event); break;
	default: break;
	}
}

__attribute__((noinline)) static void take_for_profile(struct reader *reader, const struct runtime_event *event)
{
	struct builder *builder = reader->builder;
	if (event->type == EVENT_COUNTER && event->parent == SECTION_OF_PROFILER) {
		take_counter(reader, event->text, event->index);
	} else if (event->type == EVENT_COUNTER_VALUE) {
		uint64_t total = map_get(&reader->total_of_counter, event->index, 0);
		if (total)
			builder->profile->totals[total - 1] += event->size;
	} else if (event->type == EVENT_THREAD_NAMED) {
		uint32_t thread = builder_thread(builder, event->id);
		builder_set_text(builder, &builder->profile->threads.items[thread].name, event->text);
	} else if (reader->builds_stacks) {
		take_for_stacks(reader, event);
	}
}

static void take_event(void *context, const struct runtime_event *event)
{
	struct reader *reader = context;
	if (event->type <= LAST_DEFINITION || event->type == EVENT_HIT)
		take_for_profile(reader, event);
	runtime_take(reader->runtime, event);
}

static void read_buffers(struct reader *reader, struct input *input)
{
	struct profile *profile = reader->builder->profile;
	bool is_lost = false;
	struct cursor header;
	while ((header = input_peek(input, MLPD_BUFFER_HEADER_SIZE)).left == MLPD_BUFFER_HEADER_SIZE &&
	       !builder_is_too_large(reader->builder)) {
		uint64_t magic = cursor_fixed(&header, 4), size = cursor_fixed(&header, 4);
		if (magic != MLPD_BUFFER_MAGIC || size > LARGEST_BUFFER) {
			profile->damaged_chunks += !is_lost;
			is_lost = true;
			input_skip(input, 1);
			continue;
		}
		is_lost = false;
		struct event_bases *bases = &reader->decoder.bases;
		bases->time = cursor_fixed(&header, 8);
		bases->pointer = cursor_fixed(&header, 8);
		bases->object = cursor_fixed(&header, 8);
		uint64_t thread = cursor_fixed(&header, 8);
		bases->method = cursor_fixed(&header, 8);
		input_skip(input, MLPD_BUFFER_HEADER_SIZE);
		struct cursor events = input_peek(input, size);
		if (events.left < size) {
			profile->is_cut = true;
			return;
		}
		if (!reader->runtime->start)
			runtime_set_start(reader->runtime, bases->time);
		runtime_switch_thread(reader->runtime, thread, thread);
		if (decoder_run(&reader->decoder, events))
			profile->duration = max_u64(profile->duration, excess(bases->time, reader->runtime->start));
		else
			profile->damaged_chunks++;
		input_skip(input, size);
	}
	profile->is_cut = header.left && !is_lost;
}

static int by_start(const void *left, const void *right)
{
	return compare_u64(((const struct range *)left)->start, ((const struct range *)right)->start);
}

static uint32_t find_range(const ranges_t *ranges, uint64_t address)
{
	size_t low = array_count_up_to(ranges, address);
	return low && address - ranges->items[low - 1].start < ranges->items[low - 1].size
	           ? ranges->items[low - 1].index
	           : 0;
}

static void resolve_addresses(struct reader *reader)
{
	struct builder *builder = reader->builder;
	array_sort(&reader->methods, by_start);
	array_sort(&reader->symbols, by_start);
	array_sort(&reader->binaries, by_start);
	array_each (symbol, &reader->symbols) {
		uint64_t method = symbol->start % MLPD_MODULE_SPAN / MLPD_SYMBOL_SPAN;
		uint32_t twin = builder->profile->engine ? builder_function(builder, method, BY_METHOD) : symbol->index;
		struct raw_function *functions = builder->functions.items;
		functions[twin].module = functions[symbol->index].module = find_range(&reader->binaries, symbol->start);
		functions[twin].kind = functions[symbol->index].kind;
	}
	uint32_t unknown = define(reader, 0, BY_NOTHING, MARKER_UNKNOWN, FUNCTION_MARKER);
	array_each (hit, &reader->addresses) {
		uint32_t function = find_range(&reader->methods, hit->start);
		function = function ? function : find_range(&reader->symbols, hit->start);
		builder->frames.items[hit->index].function = function ? function : unknown;
	}
}

// Mono's logs tell the rate only through their option string.
static void take_arguments(struct builder *builder, const char *arguments)
{
	uint64_t frequency = MONO_DEFAULT_FREQUENCY;
	for (const char *item = arguments; (item = strpbrk(item, ":,"));) {
		item++;
		size_t name = strcspn(item, "=,");
		if (text_starts_with(item, "sampl") && item[name] == '=') {
			uint64_t given = strtoull(item + name + strcspn(item + name, "0123456789,"), NULL, 10);
			frequency = given && given <= SECOND ? given : frequency;
		}
	}
	builder->profile->period = SECOND / frequency;
	// Mono's own logs have no mark at their end.
	builder->profile->is_finished = !text_starts_with(arguments, "sonde");
	char *command = must_format("mono --profile=%s", arguments);
	builder_set_text(builder, &builder->profile->command, command);
	free(command);
}

static bool read_header(struct reader *reader, struct input *input, struct error *error)
{
	enum { FIXED_PART = 64 };
	struct log_header *known = &reader->runtime->header;
	struct cursor header = input_peek(input, FIXED_PART + 3 * (4 + LONGEST_HEADER_STRING));
	size_t available = header.left;
	cursor_take(&header, 4);
	known->major = cursor_byte(&header);
	known->minor = cursor_byte(&header);
	known->version = cursor_byte(&header);
	cursor_byte(&header);
	known->date = cursor_fixed(&header, 8) * MILLISECOND;
	cursor_take(&header, known->major >= 3 ? 8 : 0);
	known->clock_cost = cursor_fixed(&header, 4);
	cursor_take(&header, 4);
	known->pid = cursor_fixed(&header, 4);
	known->port = cursor_fixed(&header, 2);
	char **texts[] = {&known->options, &known->architecture, &known->system};
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct cursor text = cursor_take(&header, cursor_fixed(&header, 4));
		builder_set_text(reader->builder, texts[i], cursor_string(&text));
	}
	if (header.overrun)
		return fail(error, "its header is cut short or damaged; record it again");
	if (known->version < MLPD_OLDEST_VERSION || known->version > MLPD_DATA_VERSION)
		return fail(
		    error,
		    "it has data version %u, and sonde reads %d to %d; use the mprof-report of the Mono that wrote it",
		    known->version, MLPD_OLDEST_VERSION, MLPD_DATA_VERSION);
	take_arguments(reader->builder, known->options);
	reader->builder->profile->start_date = known->date;
	reader->builder->profile->processes.items[0].pid = (uint32_t)known->pid;
	input_skip(input, available - header.left);
	return true;
}

bool read_mlpd(struct input *input, struct builder *builder, struct error *error)
{
	struct runtime *runtime = builder->profile->runtime;
	struct reader reader = {.builder = builder,
	                        .runtime = runtime,
	                        .builds_stacks = !runtime->request.weight && !runtime->request.counts_addresses};
	if (!read_header(&reader, input, error))
		return false;
	reader.decoder = (struct decoder){take_event, &reader, runtime->header.version, .sizes = runtime->sizes};
	decoder_prepare(&reader.decoder);
	read_buffers(&reader, input);
	if (reader.builds_stacks)
		resolve_addresses(&reader);
	decoder_free(&reader.decoder);
	array_free(&reader.methods);
	array_free(&reader.symbols);
	array_free(&reader.binaries);
	array_free(&reader.addresses);
	map_free(&reader.stacks);
	map_free(&reader.total_of_counter);
	map_free(&reader.last_wait);
	map_free(&reader.length_of_last_wait);
	return true;
}
