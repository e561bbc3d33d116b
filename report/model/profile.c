#include "report/model/profile.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "report/runtime/runtime.h"

const char *const heap_type_names[HEAP_TYPE_COUNT] = {"alloc_objects", "alloc_space", "inuse_objects",
                                                      "inuse_space"};

const char *profile_text(struct profile *profile, const char *text)
{
	if (!text)
		return NULL;
	struct text_key key = map_key_of_text(text, 0);
	char *copy = map_get_pointer(&profile->texts, key.key, key.subkey);
	if (!copy) {
		text_make_printable(copy = must_strndup(text, LONGEST_NAME));
		map_put_pointer(&profile->texts, key.key, key.subkey, copy);
		profile->text_size += strlen(copy) + sizeof(struct map_entry);
	}
	return copy;
}

const char *profile_format(struct profile *profile, const char *format, ...)
{
	char text[LONGEST_NAME + 1];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	return profile_text(profile, text);
}

uint32_t functions_add(struct profile *profile, struct map *index, const char *name, const char *module,
                       enum function_kind kind)
{
	struct text_key key = map_key_of_text(name, map_key_of_text(module, kind).key);
	return array_intern_index(&profile->functions, index, key.key, key.subkey, {name, module, kind});
}

uint32_t nodes_add(struct profile *profile, struct map *index, uint32_t caller, uint32_t function,
                   bool is_inlined)
{
	uint32_t node = array_intern_index(&profile->nodes, index, caller,
	                                   node_subkey(profile, function, is_inlined), {caller, function});
	profile->nodes.items[node].is_inlined |= is_inlined;
	return node;
}

uint32_t waits_add(struct profile *profile, struct map *index, const struct log_wait *wait)
{
	struct text_key key = wait_key(wait);
	struct log_wait own = *wait;
	own.name = profile_text(profile, wait->name ? wait->name : "");
	return array_intern_index(&profile->waits, index, key.key, key.subkey, own);
}

uint32_t regions_add(struct profile *profile, struct map *index, uint32_t outer,
                     const struct profile_region *region)
{
	enum { DEEPEST = 32, LONGEST_PART = 128 };
	struct profile_region around = profile->regions.items[outer];
	if (around.depth == DEEPEST)
		return outer;
	struct text_key key = map_key_of_text(region->name, outer);
	struct profile_region *sum = array_intern(&profile->regions, index, key.key, key.subkey,
	                                          {outer, around.depth + 1, .is_left_out = region->is_left_out});
	if (!sum->path) {
		sum->path =
		    profile_format(profile, "%s%s%.*s", around.path, outer ? "/" : "", LONGEST_PART, region->name);
		sum->name = sum->path + strlen(around.path) + (outer != 0);
	}
	add_weight(&sum->count, region->count);
	add_weight(&sum->elapsed, region->elapsed);
	return (uint32_t)(sum - profile->regions.items);
}

void titles_add(struct profile *profile, uint32_t process, const char *text, uint64_t weight)
{
	text = profile_text(profile, text);
	add_weight(&array_intern(&profile->titles, &profile->title_index, (uintptr_t)text, process, {process, text})
	                ->weight,
	           weight);
}

uint32_t rows_add(struct profile *profile, struct map *index, const struct row *row)
{
	struct text_key key = row_key(row);
	struct row *sum =
	    array_intern(&profile->rows, index, key.key, key.subkey,
	                 {row->thread, row->node, row->wait, row->state, .line = row->line, .region = row->region});
	add_weight(&sum->weight, row->weight);
	for (size_t i = 0; i + 1 < profile->events.count; i++)
		add_weight(&sum->other_counts[i], row->other_counts[i]);
	sum->records += row->records;
	sum->longest = max_u64(sum->longest, row->longest);
	return (uint32_t)(sum - profile->rows.items);
}

bool profile_describe_loss(const struct profile *profile, char *text, size_t size)
{
	char damage[96] = "";
	const char *ending =
	    profile->loss.is_cut ? "the log is cut short, and was read up to its last whole chunk"
	    : profile->is_finished
	        ? ""
	        : "the log has no end: it was cut short, its writer was killed, or it is still being written";
	if (profile->loss.damaged_chunks)
		snprintf(damage, sizeof damage, "%" PRIu64 " damaged chunk%s of the log had to be skipped%s",
		         profile->loss.damaged_chunks, profile->loss.damaged_chunks == 1 ? "" : "s",
		         *ending ? "; " : "");
	snprintf(text, size, "%s%s", damage, ending);
	return *text != 0;
}

bool function_lacks_symbol(const struct function *function)
{
	const char *module = text_file_name(function->module);
	return *module && text_starts_with(function->name, module) && function->name[strlen(module)] == '+';
}

double profile_scale(const struct profile *profile)
{
	uint64_t wanted = profile->totals[TOTAL_PMU_WANTED], granted = profile->totals[TOTAL_PMU_GRANTED];
	// The wanted and granted times are not read at quite the same moment.
	return granted && granted < wanted - wanted / 100 ? (double)wanted / (double)granted : 1;
}

void profile_add_note(struct profile *profile, const char *text)
{
	enum { MOST_NOTES = 200 };
	text = profile_text(profile, text);
	bool is_new = profile->notes.count < MOST_NOTES;
	array_each (known, &profile->notes)
		is_new = is_new && strcmp(*known, text) != 0;
	if (is_new)
		array_push(&profile->notes, text);
}

uint64_t profile_run_count(const struct profile *profile)
{
	uint64_t last = 0;
	array_each (process, &profile->processes)
		last = max_u64(last, process->run);
	return last + 1;
}

uint64_t profile_stack_count(const struct profile *profile)
{
	uint64_t all = 0;
	for (int i = TOTAL_STACKS_WHOLE; i <= TOTAL_STACKS_NO_FRAME_POINTER; i++)
		all += profile->totals[i];
	return all;
}

bool profile_has_worker(const struct profile *profile)
{
	bool has_worker = false;
	array_each (row, &profile->rows)
		has_worker |= !profile->threads.items[row->thread].slept_throughout;
	return has_worker;
}

void profile_renumber_samples(struct profile *profile, const uint32_t *new_rows)
{
	size_t kept = 0;
	array_each (sample, &profile->samples) {
		sample->row = new_rows[sample->row];
		if (sample->row != NO_ROW && sample->weight)
			profile->samples.items[kept++] = *sample;
	}
	profile->samples.count = kept;
	kept = 0;
	array_each (part, &profile->stack_weights)
		if ((part->row = new_rows[part->row]) != NO_ROW)
			profile->stack_weights.items[kept++] = *part;
	profile->stack_weights.count = kept;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;
	return a->thread != b->thread ? compare_u64(a->thread, b->thread) : compare_u64(a->time, b->time);
}

void profile_sort_samples(struct profile *profile)
{
	array_sort(&profile->samples, by_thread_and_time);
}

size_t profile_end_of_thread(const struct profile *profile, size_t sample)
{
	uint32_t thread = profile->samples.items[sample].thread;
	while (sample < profile->samples.count && profile->samples.items[sample].thread == thread)
		sample++;
	return sample;
}

void profile_free(struct profile *profile)
{
	map_free_with_values(&profile->texts);
	array_free(&profile->events);
	array_free(&profile->regions);
	array_free(&profile->notes);
	array_free(&profile->modules);
	array_free(&profile->frames);
	array_each (code, &profile->codes)
		profile_code_free(code);
	array_free(&profile->codes);
	array_free(&profile->stacks);
	array_free(&profile->stack_weights);
	array_free(&profile->waits);
	array_free(&profile->functions);
	array_free(&profile->nodes);
	array_free(&profile->processes);
	array_free(&profile->titles);
	map_free(&profile->title_index);
	array_free(&profile->threads);
	array_free(&profile->rows);
	array_free(&profile->links);
	array_free(&profile->deadlocked);
	array_free(&profile->samples);
	array_each (history, &profile->heap.histories)
		free(history->points);
	array_free(&profile->heap.histories);
	array_free(&profile->heap.levels);
	if (profile->runtime)
		runtime_free(profile->runtime);
	free(profile);
}

const char *profile_measure(const struct profile *profile)
{
	return profile->mode == MODE_EVENT  ? profile->events.items[0]
	       : profile->mode == MODE_WALL ? "wall-clock time"
	                                    : "CPU time";
}

uint64_t profile_weight(const struct profile *profile)
{
	uint64_t all = 0;
	array_each (row, &profile->rows)
		all += row->weight;
	return all;
}
