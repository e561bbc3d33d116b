#include "report/model/merge.h"

#include <string.h>

#include "base/system/source_stamp.h"
#include "report/model/builder.h"
#include "report/runtime/runtime.h"

// What each of a profile's indexes has become.
struct renumbering {
	uint32_t *modules, *functions, *nodes, *frames, *stacks, *waits, *processes, *threads, *regions, *rows,
	    *codes;
};

bool profiles_are_alike(const struct profile *a, const struct profile *b, struct error *error)
{
	bool are_alike = a->mode == b->mode && a->events.count == b->events.count;
	for (size_t i = 0; i < a->events.count && are_alike; i++)
		are_alike = strcmp(a->events.items[i], b->events.items[i]) == 0;
	if (!are_alike && (a->is_imported || b->is_imported))
		return fail(error,
		            "one profile has %s and another %s; choose the same with --event, or export both as folded "
		            "stacks at the same rate",
		            profile_measure(a), profile_measure(b));
	return are_alike || fail(error, "one log samples %s and another %s%s; give logs that were recorded alike",
	                         profile_measure(a), profile_measure(b),
	                         strcmp(profile_measure(a), profile_measure(b)) == 0 ? " with other events" : "");
}

static void add_functions(struct merger *merger, const struct profile *one, struct renumbering *to)
{
	struct profile *all = merger->profile;
	for (size_t i = 1; i < one->modules.count; i++) {
		const struct module *module = &one->modules.items[i];
		if (!module->path)
			continue;
		struct text_key key = map_key_of_text(module->path, map_key_of_text(module->build_id, 0).key);
		to->modules[i] =
		    array_intern_index(&all->modules, &merger->modules, key.key, key.subkey,
		                       {profile_text(all, module->path), profile_text(all, module->build_id)});
		struct module *merged = &all->modules.items[to->modules[i]];
		merged->source_stamp = source_stamp_of_both(merged->source_stamp, module->source_stamp);
		if (module->text_size) {
			merged->text_start = module->text_start;
			merged->text_offset = module->text_offset;
			merged->text_size = module->text_size;
		}
	}
	size_t first_new = all->functions.count;
	for (size_t i = 1; i < one->functions.count; i++) {
		const struct function *function = &one->functions.items[i];
		to->functions[i] =
		    functions_add(all, &merger->functions, function->name, function->module, function->kind);
		struct function *merged = &all->functions.items[to->functions[i]];
		if (!merged->start_line) {
			merged->start_line = function->start_line;
			merged->file = to->modules[function->file];
		}
	}
	for (size_t i = first_new; i < all->functions.count; i++) {
		all->functions.items[i].name = profile_text(all, all->functions.items[i].name);
		all->functions.items[i].module = profile_text(all, all->functions.items[i].module);
	}
}

static void add_codes(struct merger *merger, const struct profile *one, struct renumbering *to)
{
	struct profile *all = merger->profile;
	for (size_t i = 1; i < one->codes.count; i++) {
		struct profile_code *code = &one->codes.items[i];
		if (!code->bytes.count)
			continue;
		to->codes[i] = array_intern_index(&all->codes, &merger->codes, code->key.key, code->key.subkey, {0});
		profile_code_complete(&all->codes.items[to->codes[i]], code);
	}
}

static void add_stacks(struct merger *merger, const struct profile *one, struct renumbering *to)
{
	struct profile *all = merger->profile;
	for (size_t i = 1; i < one->nodes.count; i++) {
		const struct node *node = &one->nodes.items[i];
		to->nodes[i] = nodes_add(all, &merger->nodes, to->nodes[node->caller], to->functions[node->function],
		                         node->is_inlined);
	}
	for (size_t i = 1; i < one->frames.count; i++) {
		const struct profile_frame *old = &one->frames.items[i];
		struct profile_frame frame = {to->functions[old->function],
		                              to->modules[old->module],
		                              old->address,
		                              {to->modules[old->line.file], old->line.number},
		                              to->frames[old->inlined_into],
		                              to->codes[old->code]};
		uint64_t place = frame.address ^ hash_bits((uint64_t)frame.module << 32 | frame.line.number, 64);
		place ^= (uint64_t)frame.code << 32;
		to->frames[i] = array_intern_index(&all->frames, &merger->frames, place,
		                                   (uint64_t)frame.function << 32 | frame.inlined_into, frame);
	}
	for (size_t i = 1; i < one->stacks.count; i++) {
		struct stack stack = {to->stacks[one->stacks.items[i].caller], to->frames[one->stacks.items[i].frame]};
		to->stacks[i] = array_intern_index(&all->stacks, &merger->stacks, stack.caller, stack.frame, stack);
	}
	for (size_t i = 1; i < one->waits.count; i++)
		to->waits[i] = waits_add(all, &merger->waits, &one->waits.items[i]);
	for (size_t i = 1; i < one->regions.count; i++) {
		const struct profile_region *region = &one->regions.items[i];
		to->regions[i] = regions_add(all, &merger->regions, to->regions[region->outer], region);
	}
}

static void add_threads(struct merger *merger, const struct profile *one, struct renumbering *to)
{
	struct profile *all = merger->profile;
	for (size_t i = 1; i < one->processes.count; i++) {
		const struct profile_process *process = &one->processes.items[i];
		struct text_key key =
		    map_key_of_text(process->name, (uint64_t)process->pid << 1 | !*process->not_sampled);
		to->processes[i] = array_intern_index(&all->processes, &merger->processes, key.key, key.subkey,
		                                      {process->pid, process->run, profile_text(all, process->name),
		                                       profile_text(all, process->not_sampled)});
		struct profile_process *merged = &all->processes.items[to->processes[i]];
		merged->command = merged->command ? merged->command : profile_text(all, process->command);
	}
	array_each (title, &one->titles)
		titles_add(all, to->processes[title->process], title->text, title->weight);
	for (size_t i = 1; i < one->threads.count; i++) {
		const struct profile_thread *thread = &one->threads.items[i];
		uint32_t process = to->processes[thread->process];
		// An .mlpd log has no ids for them.
		uint64_t id = thread->tid ? thread->tid : ~(uint64_t)all->threads.count;
		to->threads[i] = array_intern_index(&all->threads, &merger->threads, process, id,
		                                    {process, thread->tid, .slept_throughout = true});
		struct profile_thread *merged = &all->threads.items[to->threads[i]];
		merged->name = profile_text(all, thread->name);
		merged->slept_throughout &= thread->slept_throughout;
		for (int state = 0; state < STATE_COUNT; state++)
			merged->time[state] += thread->time[state];
	}
}

static void add_rows(struct merger *merger, const struct profile *one, struct renumbering *to, uint64_t start)
{
	struct profile *all = merger->profile;
	for (size_t i = 0; i < one->rows.count; i++) {
		struct row row = one->rows.items[i];
		row.thread = to->threads[row.thread];
		row.node = to->nodes[row.node];
		row.wait = to->waits[row.wait];
		row.region = to->regions[row.region];
		row.line.file = to->modules[row.line.file];
		to->rows[i] = rows_add(all, &merger->rows, &row);
	}
	array_each (part, &one->stack_weights) {
		uint32_t row = to->rows[part->row], stack = to->stacks[part->stack];
		add_weight(&array_intern(&all->stack_weights, &merger->stack_weights, row, stack, {row, stack})->weight,
		           part->weight);
	}
	array_each (sample, &one->samples)
		array_push(&all->samples, {start + sample->time,
		                           sample->weight,
		                           to->rows[sample->row],
		                           to->threads[sample->thread],
		                           {sample->unsure[0], sample->unsure[1]}});
}

static void add_summary(struct profile *all, const struct profile *one)
{
	all->log_count++;
	all->period = min_u64(all->period, one->period);
	all->max_frames = max_u64(all->max_frames, one->max_frames);
	all->is_imported |= one->is_imported;
	all->lacks_times |= one->lacks_times;
	all->is_finished &= one->is_finished;
	all->loss.is_cut |= one->loss.is_cut;
	all->loss.damaged_chunks += one->loss.damaged_chunks;
	for (int state = 0; state < STATE_COUNT; state++)
		add_weight(&all->sampled[state], one->sampled[state]);
	add_weight(&all->awaited, one->awaited);
	all->heap.interval = max_u64(all->heap.interval, one->heap.interval);
	all->heap.is_of_several_logs = true;
	add_weight(&all->heap.allocated.bytes, one->heap.allocated.bytes);
	add_weight(&all->heap.allocated.objects, one->heap.allocated.objects);
	for (int i = 0; i < TOTAL_COUNT; i++) {
		bool counts_threads = i == TOTAL_THREADS_ON_TICK || i == TOTAL_THREADS_UNSAMPLED;
		all->totals[i] =
		    counts_threads ? max_u64(all->totals[i], one->totals[i]) : all->totals[i] + one->totals[i];
	}
	all->command = profile_text(all, all->command ? all->command : one->command);
	all->engine = profile_text(all, all->engine ? all->engine : one->engine);
	array_each (note, &one->notes)
		profile_add_note(all, *note);
	if (one->command && strcmp(one->command, all->command) != 0)
		profile_add_note(all, "the logs are of different commands");
	if (runtime_has_data(one->runtime))
		profile_add_note(all, "counters and the sums of a runtime's events are shown for one log at a time");
}

static void add(struct merger *merger, struct profile *one, uint64_t start)
{
	struct renumbering to = {0};
	uint32_t **tables[] = {&to.modules,   &to.functions, &to.nodes,   &to.frames, &to.stacks, &to.waits,
	                       &to.processes, &to.threads,   &to.regions, &to.rows,   &to.codes};
	size_t counts[] = {one->modules.count, one->functions.count, one->nodes.count,     one->frames.count,
	                   one->stacks.count,  one->waits.count,     one->processes.count, one->threads.count,
	                   one->regions.count, one->rows.count,      one->codes.count};
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		*tables[i] = must_calloc(counts[i] + 1, sizeof(uint32_t));
	add_functions(merger, one, &to);
	add_codes(merger, one, &to);
	add_stacks(merger, one, &to);
	add_threads(merger, one, &to);
	add_rows(merger, one, &to, start);
	merger->profile->duration = max_u64(merger->profile->duration, start + one->duration);
	add_summary(merger->profile, one);
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		free(*tables[i]);
	profile_free(one);
}

static struct profile *empty_like(const struct profile *first)
{
	struct builder builder;
	builder_init(&builder);
	builder.profile->runtime = runtime_create(&(struct runtime_request){0}, NULL, NULL, 0, 0);
	runtime_finish(builder.profile->runtime);
	struct profile *empty = builder_finish(&builder);
	empty->mode = first->mode;
	empty->weight = first->weight;
	empty->separates_inlined = first->separates_inlined;
	empty->event_is_time = first->event_is_time;
	empty->period = first->period;
	empty->start_date = first->start_date;
	empty->is_finished = true;
	array_each (event, &first->events)
		array_push(&empty->events, profile_text(empty, *event));
	return empty;
}

bool merger_add(struct merger *merger, struct profile *profile, uint64_t start, struct error *error)
{
	struct profile *first = merger->profile;
	if (!first) {
		merger->profile = profile;
		merger->start_of_first = start;
		return true;
	}
	if (!profiles_are_alike(first, profile, error)) {
		profile_free(profile);
		return false;
	}
	if (!first->log_count) {
		merger->profile = empty_like(first);
		add(merger, first, merger->start_of_first);
	}
	add(merger, profile, start);
	return true;
}

struct profile *merger_finish(struct merger *merger)
{
	struct map *maps[] = {&merger->modules, &merger->functions, &merger->nodes,         &merger->frames,
	                      &merger->stacks,  &merger->waits,     &merger->stack_weights, &merger->processes,
	                      &merger->threads, &merger->regions,   &merger->rows,          &merger->codes};
	for (size_t i = 0; i < COUNT_OF(maps); i++)
		map_free(maps[i]);
	if (merger->profile && merger->profile->log_count)
		profile_sort_samples(merger->profile);
	return merger->profile;
}

static int by_date(const void *left, const void *right)
{
	return compare_u64((*(struct log_span *const *)left)->date, (*(struct log_span *const *)right)->date);
}

uint64_t log_spans_lay_out(struct log_span *spans, size_t count)
{
	// One rotated log may seem to begin a little before the last has ended.
	const uint64_t slack = 20 * MILLISECOND;
	struct group {
		uint64_t date, length, start;
		bool is_placed;
	} *groups = must_calloc(count, sizeof *groups), *group = NULL;
	size_t *group_of = must_calloc(count, sizeof *group_of);
	ARRAY(struct log_span *) sorted = {0};
	for (size_t i = 0; i < count; i++)
		array_push(&sorted, &spans[i]);
	array_sort(&sorted, by_date);
	array_each (item, &sorted) {
		const struct log_span *span = *item;
		if (!group || !group->date || span->date + slack >= group->date + group->length)
			*(group = group ? group + 1 : groups) = (struct group){span->date};
		group->length = max_u64(group->length, span->date - group->date + span->duration);
		group_of[span - spans] = (size_t)(group - groups);
	}
	uint64_t end = 0;
	for (size_t i = 0; i < count; i++) {
		group = &groups[group_of[i]];
		if (!group->is_placed) {
			group->is_placed = true;
			group->start = end;
			end += group->length;
		}
		spans[i].start = group->start + spans[i].date - group->date;
	}
	array_free(&sorted);
	free(group_of);
	free(groups);
	return end;
}
