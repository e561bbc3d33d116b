// Opens a file and picks the importer for its content.
#include "report/import/import.h"

#include "report/import/foreign/foreign.h"
#include "report/import/perf/perf.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"
#include "writer/sonde/format.h"

#define MARKER_NO_STACK "[no stack]"

static bool begins_with(struct cursor start, const char *magic)
{
	return start.left >= strlen(magic) && memcmp(start.at, magic, strlen(magic)) == 0;
}

static bool import_foreign(struct input *input, struct builder *builder, struct error *error)
{
	struct profile *profile = builder->profile;
	struct cursor start = input_peek(input, 64 * KIB);
	profile->is_imported = profile->is_finished = profile->lacks_times = true;
	if (begins_with(start, "2ELIFREP"))
		return fail(error, "it is the perf.data of a big-endian machine; fold what 'perf script' prints of it");
	static const uint64_t of_gperftools[] = {0, 3, 0};
	if (start.left >= sizeof of_gperftools && memcmp(start.at, of_gperftools, sizeof of_gperftools) == 0)
		return fail(error, "it is in gperftools' own format; convert it with 'pprof -proto PROGRAM FILE'");
	__auto_type import = begins_with(start, PERF_FILE_MAGIC) ? import_perf
	                     : looks_like_pprof(start)           ? import_pprof
	                     : looks_like_text(start)            ? import_folded
	                                                         : NULL;
	if (!import)
		return fail(error,
		            "it is not a .sonde or .mlpd log, perf.data, pprof, or text in UTF-8 or marked UTF-16; "
		            "make a log with 'sonde record -- COMMAND'");
	if (!import(input, builder, error))
		return false;
	if (profile->lacks_times && builder->reading.keeps_samples)
		profile_add_note(profile, "its samples have no times, so a timeline has them all at its start");
	return !profile->lacks_times || (!builder->reading.from && !builder->reading.to) ||
	       fail(error, "its samples have no times; leave out --time");
}

static bool import_any(struct input *input, struct builder *builder, struct error *error)
{
	struct cursor start = input_peek(input, SONDE_FILE_MAGIC_SIZE);
	if (!start.left)
		return fail(error, "it is empty; record it again");
	if (memcmp(start.at, SONDE_FILE_MAGIC, start.left) == 0)
		return import_sonde(input, builder, error);
	if (cursor_fixed(&start, 4) == MLPD_FILE_MAGIC)
		return import_mlpd(input, builder, error);
	if (builder->reading.accepts_imports)
		return import_foreign(input, builder, error);
	return fail(error, "it is not a .sonde or .mlpd log; make one with 'sonde record -- COMMAND'");
}

static void add_event_row(void *builder, uint64_t thread, uint32_t trace, uint64_t time, uint64_t weight)
{
	struct row row = {builder_thread(builder, thread), builder_stack(builder, trace), .weight = weight,
	                  .records = 1, .longest = weight};
	builder_add(builder, &row, time);
}

static void define_event_stacks(const struct runtime *runtime, struct builder *builder)
{
	for (uint32_t i = 1; i < runtime->traces.count; i++) {
		const struct trace *trace = &runtime->traces.items[i];
		uint32_t function = builder_function(builder, trace->method, 0),
		         frame = builder_frame(builder, trace->method, 0);
		struct raw_function *raw = &builder->functions.items[function];
		if (!raw->name) {
			const char *name = trace->method ? runtime->methods.items[trace->method].name : MARKER_NO_STACK;
			raw->name = profile_text(builder->profile, name);
			raw->kind = is_marker_name(name) ? FUNCTION_MARKER : FUNCTION_MANAGED;
		}
		builder->frames.items[frame].function = function;
		uint32_t caller = builder_stack(builder, trace->caller), stack = builder_stack(builder, i);
		builder->stacks.items[stack] = (struct raw_stack){caller, frame, 0};
	}
}

// What the log says of its samples does not hold for the events.
static void weigh_by_event(struct profile *profile, enum weight weight)
{
	profile->weight = weight;
	if (!profile_weighs_heap(profile)) {
		profile->events.count = 0;
		array_push(&profile->events, weight_names[weight]);
	}
	profile->mode = MODE_EVENT;
	profile->period = 1;
	profile->max_frames = profile->totals[TOTAL_PMU_GRANTED] = 0;
}

struct profile *profile_read(const char *path, const struct reading *reading, struct error *error)
{
	struct error cause;
	struct input input = {0};
	struct builder builder;
	builder_init(&builder);
	builder.reading = *reading;
	builder.profile->runtime =
	    runtime_create(&reading->runtime, add_event_row, &builder, reading->from, reading->to);
	bool is_read = input_open(&input, path, &cause) && import_any(&input, &builder, &cause);
	if (is_read && builder_is_too_large(&builder))
		is_read = fail(
		    &cause,
		    "it would take over 4 GB of memory; read a part of it with --time, or record with --max-frames");
	input_close(&input);
	runtime_finish(builder.profile->runtime);
	bool weighs_events = reading->runtime.weight && !builder.profile->is_imported;
	if (weighs_events && !profile_weighs_heap(builder.profile))
		define_event_stacks(builder.profile->runtime, &builder);
	if (weighs_events)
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
