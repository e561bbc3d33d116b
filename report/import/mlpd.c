// Builds a profile from the events of an .mlpd log. Names may come after their use, so addresses are resolved
// at the end, by mprof-report's rules.
#include "base/text.h"
#include "report/import/import.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"

// Which kind of id a function or frame goes by.
enum { BY_METHOD, BY_ADDRESS, BY_NOTHING };

struct range {
	uint64_t start, size;
	uint32_t index; // of a function or module
};

typedef ARRAY(struct range) ranges_t;

struct importer {
	struct builder *builder;
	struct runtime *runtime;
	struct decoder decoder;
	bool builds_stacks;
	ranges_t methods, symbols, binaries;
	ranges_t addresses; // those that were hit, with their frames
	struct map total_of_counter, last_wait, length_of_last_wait;
};

static uint32_t define(struct importer *importer, uint64_t id, uint32_t variant, const char *name,
                       enum function_kind kind)
{
	uint32_t index = builder_function(importer->builder, id, variant);
	struct raw_function *function = &importer->builder->functions.items[index];
	function->name = profile_text(importer->builder->profile, name);
	function->kind = kind;
	return index;
}

static void take_method(struct importer *importer, const struct runtime_event *event)
{
	uint32_t function = define(importer, event->method, BY_METHOD, event->text, FUNCTION_MANAGED);
	if (text_starts_with(event->text, MARKER_BLOCKED_PREFIX))
		builder_define_wait(importer->builder, function, parse_wait(event->text));
	if (event->id && event->size)
		array_push(&importer->methods, {event->id, event->size, function});
}

static uint32_t take_number(const char **text, uint64_t count)
{
	char *rest;
	uint64_t number = strtoull(*text, &rest, 10);
	*text = rest + (*rest == ' ');
	return number < count ? (uint32_t)number : 0;
}

// Adds to what the name of its method has said.
static void take_wait(struct builder *builder, uint64_t address, const char *text)
{
	uint32_t function = builder_function(builder, address % MLPD_MODULE_SPAN / MLPD_SYMBOL_SPAN, BY_METHOD);
	const char *name = builder->functions.items[function].name;
	struct log_wait wait = parse_wait(name ? name : "");
	wait.kind = take_number(&text, WAIT_KIND_COUNT);
	wait.objects = take_number(&text, UINT32_MAX);
	wait.object = take_number(&text, OBJECT_COUNT);
	wait.other.relation = take_number(&text, RELATION_COUNT);
	wait.other.pid = take_number(&text, UINT32_MAX);
	wait.other.tid = take_number(&text, UINT32_MAX);
	wait.cycle = take_number(&text, CYCLE_COUNT);
	wait.has_timeout = take_number(&text, 2);
	size_t length = take_number(&text, sizeof wait.other.name);
	length = strnlen(text, length);
	memcpy(wait.other.name, text, length);
	wait.name = text + length;
	builder_define_wait(builder, function, wait);
}

// See writer/mlpd/format.h. Returns whether it is such a one.
static bool take_made_up_symbol(struct builder *builder, const struct runtime_event *event)
{
	const char *wait = text_after(event->text, MLPD_WAIT_PREFIX);
	bool is_thread = strcmp(event->text, MLPD_THREAD_SYMBOL) == 0;
	uint32_t thread = is_thread ? builder_thread(builder, event->id & ~MLPD_THREAD_SYMBOL_BIT) : 0;
	if (thread)
		builder->profile->threads.items[thread].tid = (uint32_t)event->size;
	if (wait)
		take_wait(builder, event->id, wait);
	return wait || is_thread || text_starts_with(event->text, MONITOR_SYMBOL_PREFIX);
}

static void take_symbol(struct importer *importer, const struct runtime_event *event)
{
	if (take_made_up_symbol(importer->builder, event))
		return;
	enum function_kind kind = is_marker_name(event->text) ? FUNCTION_MARKER : FUNCTION_NATIVE;
	array_push(&importer->symbols,
	           {event->id, MLPD_SYMBOL_REACH, define(importer, event->id, BY_ADDRESS, event->text, kind)});
}

static void take_binary(struct importer *importer, const struct runtime_event *event)
{
	struct builder *builder = importer->builder;
	uint32_t module = builder_module(builder, importer->binaries.count + 1);
	builder->profile->modules.items[module].path = profile_text(builder->profile, event->text);
	builder->profile->modules.items[module].build_id = "";
	array_push(&importer->binaries, {event->id, event->size, module});
}

static uint32_t frame_of_method(struct builder *builder, uint64_t method)
{
	uint32_t function = builder_function(builder, method, BY_METHOD),
	         frame = builder_frame(builder, function, BY_METHOD);
	builder->frames.items[frame].function = function;
	return frame;
}

static uint32_t frame_of_address(struct importer *importer, uint64_t address)
{
	uint32_t frame = builder_frame(importer->builder, address, BY_ADDRESS);
	if (!importer->builder->frames.items[frame].may_repeat_caller)
		array_push(&importer->addresses, {address, 0, frame});
	importer->builder->frames.items[frame].may_repeat_caller = true;
	return frame;
}

// sonde gives a thread's state as an innermost made-up frame. Returns whether `function` is one.
static bool take_state(struct builder *builder, uint32_t function, struct row *row)
{
	const char *name = builder->functions.items[function].name;
	if (name && text_starts_with(name, MARKER_BLOCKED_PREFIX)) {
		row->state = STATE_BLOCKED;
		row->wait = builder_wait(builder, function);
	} else if (name && strcmp(name, MARKER_RUNNABLE) == 0) {
		row->state = STATE_RUNNABLE;
	}
	return row->state != STATE_RUNNING;
}

static void take_hit(struct importer *importer, const struct runtime_event *event)
{
	struct builder *builder = importer->builder;
	uint64_t thread = event->id;
	struct row row = {.thread = builder_thread(builder, thread), .weight = builder->profile->period};
	size_t first = event->index;
	if (first < event->count)
		first += take_state(builder, builder_function(builder, event->list[first], BY_METHOD), &row);
	for (size_t i = event->count; i > first; i--)
		row.node = builder_stack_with(builder, row.node, frame_of_method(builder, event->list[i - 1]));
	if (event->index)
		row.node = builder_stack_with(builder, row.node, frame_of_address(importer, event->list[0]));
	// A run of equal hits was one wait.
	uint64_t wait = row.state == STATE_BLOCKED ? row.node : 0;
	row.records = !wait || map_get(&importer->last_wait, thread, 0) != wait;
	row.longest = row.weight + (row.records ? 0 : map_get(&importer->length_of_last_wait, thread, 0));
	map_put(&importer->last_wait, thread, 0, wait);
	map_put(&importer->length_of_last_wait, thread, 0, row.longest);
	builder_add(builder, &row, saturating_sub(event->time, importer->runtime->start));
}

// See writer/mlpd/format.h for what sonde says through the names of counters.
static void take_counter(struct importer *importer, const char *name, uint64_t index)
{
	struct builder *builder = importer->builder;
	struct profile *profile = builder->profile;
	const char *text;
	char *rest;
	profile->is_finished |= strcmp(name, MLPD_FINISHED) == 0;
	if ((text = text_after(name, MLPD_SETTINGS_PREFIX))) {
		uint64_t mode = strtoull(text, &rest, 10);
		builder_set_sampling(builder, mode, strtoull(rest, &rest, 10));
		profile->max_frames = strtoull(rest, &rest, 10);
	} else if ((text = text_after(name, MLPD_EVENT_PREFIX))) {
		builder_add_event(builder, text);
	} else if ((text = text_after(name, MLPD_ENGINE_PREFIX))) {
		profile->engine = profile_text(profile, text);
	} else if ((text = text_after(name, MLPD_COMMAND_PREFIX))) {
		profile->command = profile_text(profile, text);
	} else if ((text = text_after(name, MLPD_NOTE_PREFIX))) {
		profile_add_note(profile, text);
	}
	for (unsigned total = 0; total < TOTAL_COUNT; total++)
		if (strcmp(name, log_total_names[total]) == 0)
			map_put(&importer->total_of_counter, index, 0, total + 1);
}

__attribute__((noinline)) static void take_for_profile(struct importer *importer,
                                                       const struct runtime_event *event)
{
	struct builder *builder = importer->builder;
	if (event->type == EVENT_COUNTER && event->parent == SECTION_OF_PROFILER) {
		take_counter(importer, event->text, event->index);
	} else if (event->type == EVENT_COUNTER_VALUE) {
		uint64_t total = map_get(&importer->total_of_counter, event->index, 0);
		if (total)
			builder->profile->totals[total - 1] += event->size;
	} else if (event->type == EVENT_THREAD_NAMED) {
		uint32_t thread = builder_thread(builder, event->id);
		builder->profile->threads.items[thread].name = profile_text(builder->profile, event->text);
	} else if (importer->builds_stacks) {
		switch (event->type) {
		case EVENT_METHOD: take_method(importer, event); break;
		case EVENT_HIT: take_hit(importer, event); break;
		case EVENT_NATIVE_SYMBOL: take_symbol(importer, event); break;
		case EVENT_NATIVE_BINARY: take_binary(importer, event); break;
		default: break;
		}
	}
}

static void take_event(void *context, const struct runtime_event *event)
{
	struct importer *importer = context;
	if (event->type <= LAST_DEFINITION || event->type == EVENT_HIT)
		take_for_profile(importer, event);
	runtime_take(importer->runtime, event);
}

static void read_buffers(struct importer *importer, struct input *input)
{
	struct profile *profile = importer->builder->profile;
	struct event_bases *bases = &importer->decoder.bases;
	struct mlpd_buffer buffer;
	while (!builder_is_too_large(importer->builder) &&
	       mlpd_decode_buffer(input, &buffer, bases, &profile->loss)) {
		if (!importer->runtime->start)
			runtime_set_start(importer->runtime, bases->time);
		runtime_switch_thread(importer->runtime, buffer.thread, buffer.thread);
		if (decoder_run(&importer->decoder, buffer.events))
			profile->duration =
			    max_u64(profile->duration, saturating_sub(bases->time, importer->runtime->start));
		else
			profile->loss.damaged_chunks++;
	}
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

static void resolve_addresses(struct importer *importer)
{
	struct builder *builder = importer->builder;
	array_sort(&importer->methods, by_start);
	array_sort(&importer->symbols, by_start);
	array_sort(&importer->binaries, by_start);
	array_each (symbol, &importer->symbols) {
		uint64_t method = symbol->start % MLPD_MODULE_SPAN / MLPD_SYMBOL_SPAN;
		uint32_t twin = builder->profile->engine ? builder_function(builder, method, BY_METHOD) : symbol->index;
		struct raw_function *functions = builder->functions.items;
		functions[twin].module = functions[symbol->index].module =
		    find_range(&importer->binaries, symbol->start);
		functions[twin].kind = functions[symbol->index].kind;
	}
	uint32_t unknown = define(importer, 0, BY_NOTHING, MARKER_UNKNOWN, FUNCTION_MARKER);
	array_each (hit, &importer->addresses) {
		uint32_t function = find_range(&importer->methods, hit->start);
		function = function ? function : find_range(&importer->symbols, hit->start);
		builder->frames.items[hit->index].function = function ? function : unknown;
		// The addresses in a log that sonde wrote are made up.
		builder->frames.items[hit->index].address = builder->profile->engine ? 0 : hit->start;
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
	builder->profile->command = profile_format(builder->profile, "mono --profile=%s", arguments);
}

bool import_mlpd(struct input *input, struct builder *builder, struct error *error)
{
	struct runtime *runtime = builder->profile->runtime;
	struct importer importer = {.builder = builder,
	                            .runtime = runtime,
	                            .builds_stacks =
	                                !runtime->request.weight && !runtime->request.counts_addresses};
	if (!mlpd_decode_header(input, &runtime->header, error))
		return false;
	take_arguments(builder, runtime->header.options);
	builder->profile->start_date = runtime->header.date;
	builder->profile->processes.items[0].pid = (uint32_t)runtime->header.pid;
	importer.decoder =
	    (struct decoder){take_event, &importer, runtime->header.version, .sizes = runtime->sizes};
	decoder_prepare(&importer.decoder);
	read_buffers(&importer, input);
	if (importer.builds_stacks)
		resolve_addresses(&importer);
	decoder_free(&importer.decoder);
	array_free(&importer.methods);
	array_free(&importer.symbols);
	array_free(&importer.binaries);
	array_free(&importer.addresses);
	map_free(&importer.total_of_counter);
	map_free(&importer.last_wait);
	map_free(&importer.length_of_last_wait);
	return true;
}
