// Chooses one event of a perf.data file, and adds its samples.
#include "report/import/perf/perf.h"

#include <sys/resource.h>

#include "base/text.h"
#include "report/import/perf/state.h"

enum { MOST_RANGES = 20000000, MOST_FILES = 100000, MOST_PROCESSES = 1 << 22 };

static bool is_software(const struct perf_event *event, uint64_t config)
{
	return event->attributes.type == PERF_TYPE_SOFTWARE && event->attributes.config == config;
}

static bool is_clock(const struct perf_event *event)
{
	return is_software(event, PERF_COUNT_SW_CPU_CLOCK) || is_software(event, PERF_COUNT_SW_TASK_CLOCK);
}

// Without modifiers, as sonde would have it. A file that is cut has lost its names.
static const char *plain_name(struct profile *profile, const struct perf_event *event)
{
	static const char *const software[] = {"cpu-clock",      "task-clock",   "page-faults", "context-switches",
	                                       "cpu-migrations", "minor-faults", "major-faults"};
	const struct perf_event_attr *attributes = &event->attributes;
	if (attributes->type == PERF_TYPE_SOFTWARE && attributes->config < COUNT_OF(software))
		return software[attributes->config];
	if (!event->name)
		return attributes->type == PERF_TYPE_HARDWARE && attributes->config == PERF_COUNT_HW_CPU_CYCLES
		           ? "cycles"
		           : profile_format(profile, "event-%u-%llu", attributes->type, attributes->config);
	const char *colon = strrchr(event->name, ':');
	bool has_modifiers =
	    colon && attributes->type != PERF_TYPE_TRACEPOINT && !colon[1 + strspn(colon + 1, "ukhpPGHSDIWe")];
	return profile_format(profile, "%.*s", has_modifiers ? (int)(colon - event->name) : LONGEST_NAME,
	                      event->name);
}

// Events that share a name, as `cycles:u` and `cycles:k` do, go by their full ones.
static const char *list_events(const struct perf_state *state)
{
	enum { MOST_SHOWN = 12 };
	struct profile *profile = state->builder->profile;
	const char *list = NULL;
	for (size_t i = 0; i < min_u64(state->file.events.count, MOST_SHOWN); i++) {
		const struct perf_event *event = &state->file.events.items[i];
		if (!is_software(event, PERF_COUNT_SW_DUMMY))
			list = profile_format(profile, "%s%s%.60s", list ? list : "", list ? ", " : "",
			                      event->name ? event->name : plain_name(profile, event));
	}
	return list ? list : "none";
}

static const struct perf_event *choose_event(const struct perf_state *state, struct error *error)
{
	struct profile *profile = state->builder->profile;
	const char *wanted = state->builder->reading.event;
	const struct perf_event *chosen = NULL;
	size_t count = 0;
	array_each (event, &state->file.events) {
		if (wanted && event->name && strcmp(event->name, wanted) == 0)
			return event;
		count += !is_software(event, PERF_COUNT_SW_DUMMY);
		if (!chosen && (wanted ? strcmp(plain_name(profile, event), wanted) == 0 : event->sample_count > 0))
			chosen = event;
	}
	if (!chosen && wanted)
		fail(error, "it has no event '%s'; give --event one of %s", wanted, list_events(state));
	else if (!chosen)
		fail(error, "it is a perf.data without samples; %s",
		     state->file.has_trace ? "'perf inject --itrace' makes some of its trace" : "record a longer run");
	else if (count > 1)
		profile_add_note(profile, profile_format(profile, "one event is shown; --event chooses among %s",
		                                         list_events(state)));
	return chosen;
}

static const char *describe_stacks(const struct perf_file *file, const struct perf_event_attr *attributes)
{
	if (attributes->sample_type & PERF_SAMPLE_STACK_USER)
		return perf_is_of_this_architecture(file) ? "stacks unwound by sonde from perf's copies"
		                                          : "the stacks of another architecture cannot be unwound";
	if (!(attributes->sample_type & PERF_SAMPLE_CALLCHAIN))
		return "no stacks, so there are no callers; --call-graph dwarf records them";
	if (attributes->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
		return "its LBR stacks are not read; record with --call-graph dwarf";
	return "stacks by frame pointers, which lack the caller of a function that has none";
}

static void describe(const struct perf_state *state, const struct perf_event *event)
{
	struct builder *builder = state->builder;
	struct profile *profile = builder->profile;
	const struct perf_file *file = &state->file;
	const struct perf_event_attr *attributes = &event->attributes;
	uint64_t period = !attributes->freq ? attributes->sample_period
	                  : is_clock(event) ? SECOND / max_u64(attributes->sample_freq, 1)
	                                    : 1;
	builder_set_sampling(builder, is_clock(event) ? MODE_CPU : MODE_EVENT, period);
	if (!is_clock(event))
		builder_add_event(builder, plain_name(profile, event));
	profile->engine = profile_format(profile, "perf%s%.40s, %.80s%s; %s", *file->version ? " " : "",
	                                 file->version, plain_name(profile, event),
	                                 attributes->exclude_kernel ? " in user code only"
	                                 : attributes->exclude_user ? " in the kernel only"
	                                                            : "",
	                                 describe_stacks(file, attributes));
	bytes_t command = {0};
	for (struct cursor words = file->arguments; words.left && command.count < LONGEST_NAME;) {
		const char *word = perf_next_string(&words);
		word = command.count ? word : text_file_name(word);
		if (command.count && *word)
			bytes_byte(&command, ' ');
		bytes_append(&command, word, strlen(word));
	}
	bytes_byte(&command, 0);
	profile->command = *command.items ? profile_text(profile, (const char *)command.items) : NULL;
	array_free(&command);
	profile->lacks_times = !(attributes->sample_type & PERF_SAMPLE_TIME);
	profile->loss = file->loss;
	// Newer versions of perf count the same losses in both ways.
	profile->totals[TOTAL_DROPPED_BUFFER_FULL] = max_u64(file->lost_records, file->lost_samples);
	profile->totals[TOTAL_THROTTLES] = file->throttles;
}

// A sample that has counts, as with -e '{a,b}:S', stands for what each event has counted since the last.
static uint64_t weight_of(const struct perf_file *file, const struct perf_sample *sample,
                          const struct perf_event *event, struct map *last_counts)
{
	if (!sample->counts.left)
		return sample->event == event ? sample->period : 0;
	for (struct cursor counts = sample->counts; counts.left;) {
		struct cursor count = cursor_take(&counts, sample->count_size);
		uint64_t value = cursor_fixed(&count, WORD);
		cursor_take(&count, sample->id_offset - WORD);
		uint64_t id = cursor_fixed(&count, WORD), thread = sample->event->attributes.inherit ? sample->tid : 0;
		if (perf_event_with_id(file, id) != event || !value)
			continue;
		uint64_t last = map_get(last_counts, id, thread);
		map_put(last_counts, id, thread, value);
		return saturating_sub(value, last);
	}
	return 0;
}

static bool is_too_large(const struct perf_state *state)
{
	return state->range_count > MOST_RANGES || state->binaries.count > MOST_FILES ||
	       state->processes.count > MOST_PROCESSES;
}

static void add_samples(struct perf_state *state, const struct perf_event *event)
{
	struct builder *builder = state->builder;
	struct map last_counts = {0};
	uint64_t start = 0;
	bool can_unwind = perf_is_of_this_architecture(&state->file);
	array_each (timed, &state->file.records) {
		struct perf_record record = perf_record_at(timed->start);
		struct perf_sample sample;
		if (is_too_large(state) || builder_is_too_large(builder))
			break;
		if (record.type != PERF_RECORD_SAMPLE) {
			perf_take_change(state, record);
			continue;
		}
		start = start ? start : timed->time;
		uint64_t weight = perf_decode_sample(&state->file, record.fields, &sample)
		                      ? weight_of(&state->file, &sample, event, &last_counts)
		                      : 0;
		if (!weight)
			continue;
		sample.registers.known = can_unwind ? sample.registers.known : 0;
		struct perf_process *process = perf_process(state, sample.pid);
		struct row row = {perf_thread(state, process, sample.tid),
		                  perf_stack(state, process, &sample, record.misc & PERF_RECORD_MISC_CPUMODE_MASK),
		                  .weight = weight, .records = 1, .longest = weight};
		builder->profile->duration = min_u64(timed->time - start, LARGEST_WEIGHT);
		builder->profile->totals[TOTAL_INTERRUPTS]++;
		builder_add(builder, &row, builder->profile->duration);
	}
	map_free(&last_counts);
}

static void note_mappings(struct perf_state *state)
{
	struct perf_mapping mapping;
	array_each (timed, &state->file.records) {
		struct perf_record record = perf_record_at(timed->start);
		if (record.type == PERF_RECORD_MMAP2 && state->inodes.count < MOST_FILES &&
		    perf_decode_mapping(record, &mapping))
			perf_note_mapping(state, &mapping);
	}
}

// A recording of a whole machine maps more files than the usual limit lets us keep open.
static void raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool import_perf(struct input *input, struct builder *builder, struct error *error)
{
	struct perf_state state = {builder, .written = input->modified ? input->modified : UINT64_MAX};
	const struct perf_event *event =
	    perf_file_read(&state.file, input, error) ? choose_event(&state, error) : NULL;
	if (event) {
		raise_file_limit();
		describe(&state, event);
		note_mappings(&state);
		add_samples(&state, event);
	}
	bool works =
	    event &&
	    (!is_too_large(&state) ||
	     fail(error, "it has over 100,000 mapped files or 20 million mappings; record fewer processes"));
	perf_free_processes(&state);
	perf_free_binaries(&state);
	kernel_symbols_free(&state.kernel.symbols);
	map_free(&state.frames_by_place);
	array_free(&state.frames);
	rule_cache_free(&state.rules);
	perf_file_free(&state.file);
	return works;
}
