// Reads the samples of an .mlpd log, whether Mono wrote it or sonde did. Names may come after their use, so
// addresses are resolved at the end, by mprof-report's rules.
#include "base/text.h"
#include "report/input.h"
#include "report/mlpd_skip.h"
#include "writer/mlpd_format.h"

enum {
	LARGEST_BUFFER = 256 << 20,
	LONGEST_HEADER_STRING = 64 << 10,
	SYMBOL_REACH = 4096,
	MONO_DEFAULT_FREQUENCY = 100
};
// Which kind of id a function or frame goes by.
enum { BY_METHOD, BY_ADDRESS, BY_NOTHING };

struct range {
	uint64_t start, size;
	uint32_t index; // of a function or module
};

typedef ARRAY(struct range) ranges_t;

struct reader {
	struct builder *builder;
	unsigned version;
	uint64_t start, time, pointer_base, method;
	ranges_t methods, symbols, binaries;
	ARRAY(struct range) addresses; // those that were hit, with their frames
	ARRAY(uint32_t) hit_methods;
	struct map stacks, total_of_counter, last_wait, length_of_last_wait;
};

static uint64_t read_pointer(const struct reader *reader, struct cursor *cursor)
{
	return reader->pointer_base + cursor_sleb(cursor);
}

static uint32_t define(struct reader *reader, uint64_t id, uint32_t variant, const char *name,
                       enum function_kind kind)
{
	uint32_t index = builder_function(reader->builder, id, variant);
	struct raw_function *function = &reader->builder->functions.items[index];
	builder_set_text(reader->builder, &function->name, name);
	function->kind = kind;
	return index;
}

static void read_method(struct reader *reader, struct cursor *cursor)
{
	uint64_t id = reader->method += cursor_sleb(cursor), start = read_pointer(reader, cursor),
	         size = cursor_uleb(cursor);
	uint32_t function = define(reader, id, BY_METHOD, cursor_string(cursor), FUNCTION_MANAGED);
	if (start && size)
		array_push(&reader->methods, {start, size, function});
}

static void read_symbol(struct reader *reader, struct cursor *cursor)
{
	uint64_t address = read_pointer(reader, cursor);
	cursor_uleb(cursor);
	const char *name = cursor_string(cursor);
	enum function_kind kind = *name == '[' && text_ends_with(name, "]") ? FUNCTION_MARKER : FUNCTION_NATIVE;
	array_push(&reader->symbols, {address, SYMBOL_REACH, define(reader, address, BY_ADDRESS, name, kind)});
}

static void read_binary(struct reader *reader, struct cursor *cursor)
{
	uint64_t address = reader->version == 13 ? cursor_sleb(cursor) : read_pointer(reader, cursor);
	cursor_uleb(cursor);
	uint64_t size = cursor_uleb(cursor);
	uint32_t module = builder_module(reader->builder, reader->binaries.count + 1);
	builder_set_text(reader->builder, &reader->builder->profile->modules.items[module], cursor_string(cursor));
	array_push(&reader->binaries, {address, size, module});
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

static void read_hit(struct reader *reader, struct cursor *cursor)
{
	struct builder *builder = reader->builder;
	if (reader->version == 13)
		cursor_byte(cursor);
	uint64_t thread = read_pointer(reader, cursor), address_count = cursor_uleb(cursor), address = 0;
	for (uint64_t i = 0; i < address_count && !cursor->overrun; i++) {
		uint64_t next = read_pointer(reader, cursor);
		address = i ? address : next;
	}
	reader->hit_methods.count = 0;
	for (uint64_t left = cursor_uleb(cursor); left && !cursor->overrun; left--)
		array_push(&reader->hit_methods,
		           builder_function(builder, reader->method += cursor_sleb(cursor), BY_METHOD));
	if (cursor->overrun)
		return;

	struct row row = {.thread = builder_thread(builder, thread), .weight = builder->profile->period};
	size_t first = reader->hit_methods.count && take_state(builder, reader->hit_methods.items[0], &row);
	for (size_t i = reader->hit_methods.count; i > first; i--)
		row.node = stack_with(reader, row.node, frame_of_method(builder, reader->hit_methods.items[i - 1]));
	if (address_count)
		row.node = stack_with(reader, row.node, frame_of_address(reader, address));
	// A run of equal hits was one wait.
	uint64_t wait = row.state == STATE_BLOCKED ? row.node : 0;
	row.records = !wait || map_get(&reader->last_wait, thread, 0) != wait;
	row.longest = row.weight + (row.records ? 0 : map_get(&reader->length_of_last_wait, thread, 0));
	map_put(&reader->last_wait, thread, 0, wait);
	map_put(&reader->length_of_last_wait, thread, 0, row.longest);
	builder_add(builder, &row, excess(reader->time, reader->start));
}

static void read_metadata(struct reader *reader, struct cursor *cursor, unsigned code)
{
	unsigned kind = cursor_byte(cursor);
	uint64_t id = read_pointer(reader, cursor);
	if (kind != MLPD_THREAD || code != MLPD_METADATA_NAME) {
		mlpd_skip_metadata(cursor, code, kind, reader->version);
		return;
	}
	uint32_t index = builder_thread(reader->builder, id);
	builder_set_text(reader->builder, &reader->builder->profile->threads.items[index].name,
	                 cursor_string(cursor));
}

static const char *after(const char *text, const char *prefix)
{
	return text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

// See mlpd_format.h for what sonde says through the names of counters.
static void take_counter(struct reader *reader, const char *name, uint64_t index)
{
	struct builder *builder = reader->builder;
	struct profile *profile = builder->profile;
	const char *text;
	char *rest;
	if ((text = after(name, MLPD_SETTINGS_PREFIX))) {
		uint64_t mode = strtoull(text, &rest, 10);
		builder_set_pace(builder, mode, strtoull(rest, &rest, 10));
		profile->max_frames = strtoull(rest, &rest, 10);
	} else if ((text = after(name, MLPD_EVENT_PREFIX))) {
		builder_add_event(builder, text);
	} else if ((text = after(name, MLPD_ENGINE_PREFIX))) {
		builder_set_text(builder, &profile->engine, text);
	} else if ((text = after(name, MLPD_COMMAND_PREFIX))) {
		builder_set_text(builder, &profile->command, text);
	} else if ((text = after(name, MLPD_NOTE_PREFIX))) {
		builder_add_note(builder, text);
	} else if (strcmp(name, MLPD_FINISHED) == 0) {
		profile->is_finished = true;
	}
	for (unsigned total = 0; total < TOTAL_COUNT; total++)
		if (strcmp(name, log_total_names[total]) == 0)
			map_put(&reader->total_of_counter, index, 0, total + 1);
}

static uint64_t read_counter_field(const struct reader *reader, struct cursor *cursor)
{
	return reader->version <= 14 ? cursor_byte(cursor) : cursor_uleb(cursor);
}

static void read_counter_descriptions(struct reader *reader, struct cursor *cursor)
{
	for (uint64_t left = cursor_uleb(cursor); left && !cursor->overrun; left--) {
		if (cursor_uleb(cursor) == MLPD_SECTION_USER)
			cursor_string(cursor);
		const char *name = cursor_string(cursor);
		for (int i = 0; i < 3; i++)
			read_counter_field(reader, cursor);
		take_counter(reader, name, cursor_uleb(cursor));
	}
}

static void read_counter_samples(struct reader *reader, struct cursor *cursor)
{
	for (uint64_t index; (index = cursor_uleb(cursor));) {
		uint64_t type = read_counter_field(reader, cursor),
		         total = map_get(&reader->total_of_counter, index, 0), change = 0;
		if (type == MLPD_DOUBLE)
			cursor_take(cursor, sizeof(double));
		else if (type != MLPD_STRING)
			change = cursor_uleb(cursor);
		else if (cursor_byte(cursor))
			cursor_string(cursor);
		if (total)
			reader->builder->profile->totals[total - 1] += change;
	}
}

static void read_event(struct reader *reader, struct cursor *cursor)
{
	unsigned code = cursor_byte(cursor);
	reader->time += cursor_uleb(cursor);
	switch (code) {
	case MLPD_METADATA_NAME:
	case MLPD_METADATA_LOAD:
	case MLPD_METADATA_UNLOAD: read_metadata(reader, cursor, code); break;
	case MLPD_METHOD_DEFINITION: read_method(reader, cursor); break;
	case MLPD_SAMPLE_HIT: read_hit(reader, cursor); break;
	case MLPD_NATIVE_SYMBOL: read_symbol(reader, cursor); break;
	case MLPD_NATIVE_BINARY: read_binary(reader, cursor); break;
	case MLPD_COUNTER_DESCRIPTIONS: read_counter_descriptions(reader, cursor); break;
	case MLPD_COUNTER_SAMPLES: read_counter_samples(reader, cursor); break;
	default: mlpd_skip_event(cursor, code, reader->version, &reader->method);
	}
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
		reader->time = cursor_fixed(&header, 8);
		reader->pointer_base = cursor_fixed(&header, 8);
		cursor_take(&header, 16); // the base of objects, and the owning thread
		reader->method = cursor_fixed(&header, 8);
		reader->start = reader->start ? reader->start : reader->time;
		input_skip(input, MLPD_BUFFER_HEADER_SIZE);
		struct cursor events = input_peek(input, size);
		if (events.left < size) {
			profile->is_cut = true;
			return;
		}
		while (events.left)
			read_event(reader, &events);
		profile->damaged_chunks += events.overrun;
		if (!events.overrun)
			profile->duration = max_u64(profile->duration, excess(reader->time, reader->start));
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
	struct cursor header = input_peek(input, FIXED_PART + 3 * (4 + LONGEST_HEADER_STRING));
	size_t available = header.left;
	cursor_take(&header, 4);
	unsigned major = cursor_byte(&header);
	cursor_byte(&header);
	reader->version = cursor_byte(&header);
	cursor_byte(&header);
	reader->builder->profile->start_date = cursor_fixed(&header, 8) * MILLISECOND;
	cursor_take(&header, (major >= 3 ? 8 : 0) + 4 + 4);
	uint32_t pid = (uint32_t)cursor_fixed(&header, 4);
	cursor_take(&header, 2);
	struct cursor arguments = cursor_take(&header, cursor_fixed(&header, 4));
	for (int i = 0; i < 2; i++)
		cursor_take(&header, cursor_fixed(&header, 4));
	if (header.overrun)
		return fail(error, "its header is cut short or damaged; record it again");
	if (reader->version < MLPD_OLDEST_VERSION || reader->version > MLPD_DATA_VERSION)
		return fail(
		    error,
		    "it has data version %u, and sonde reads %d to %d; use the mprof-report of the Mono that wrote it",
		    reader->version, MLPD_OLDEST_VERSION, MLPD_DATA_VERSION);
	take_arguments(reader->builder, cursor_string(&arguments));
	reader->builder->profile->processes.items[0].pid = pid;
	input_skip(input, available - header.left);
	return true;
}

bool read_mlpd(struct input *input, struct builder *builder, struct error *error)
{
	struct reader reader = {.builder = builder};
	if (!read_header(&reader, input, error))
		return false;
	read_buffers(&reader, input);
	resolve_addresses(&reader);
	array_free(&reader.methods);
	array_free(&reader.symbols);
	array_free(&reader.binaries);
	array_free(&reader.addresses);
	array_free(&reader.hit_methods);
	map_free(&reader.stacks);
	map_free(&reader.total_of_counter);
	map_free(&reader.last_wait);
	map_free(&reader.length_of_last_wait);
	return true;
}
