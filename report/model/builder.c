#include "report/model/builder.h"

#include <string.h>

#include "base/text.h"
#include "report/runtime/runtime.h"

enum table { MODULES, FUNCTIONS, FRAMES, STACKS, STACKS_BY_FRAME, PROCESSES, THREADS, REGIONS, WAITS };

#define index_in(builder, array, table, id, variant) \
	array_intern_index(array, &(builder)->indexes, id, (uint64_t)(variant) << 8 | (table), {0})

void builder_init(struct builder *builder)
{
	struct profile *profile = must_new(struct profile);
	*builder = (struct builder){.profile = profile};
	profile->period = MILLISECOND;
	array_push(&profile->modules, {0});
	array_push(&profile->processes, {0});
	array_push(&profile->threads, {0});
	array_push(&builder->functions, {0});
	array_push(&builder->frames, {0});
	array_push(&builder->stacks, {0});
	array_push(&builder->waits, {0});
	array_push(&builder->regions, {0});
}

bool builder_is_too_large(const struct builder *builder)
{
	return (builder->indexes.count + builder->rows.count) * BYTES_PER_ENTRY +
	           builder->places.count * sizeof(struct raw_place) +
	           builder->profile->samples.count * sizeof(struct sample) + builder->text_size +
	           (builder->profile->runtime ? runtime_size(builder->profile->runtime) : 0) >
	       MOST_MEMORY;
}

uint32_t builder_module(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->profile->modules, MODULES, id, 0) : 0;
}

uint32_t builder_function(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->functions, FUNCTIONS, id, variant);
}

uint32_t builder_frame(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->frames, FRAMES, id, variant);
}

uint32_t builder_stack(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->stacks, STACKS, id, 0) : 0;
}

uint32_t builder_stack_with(struct builder *builder, uint32_t caller, uint32_t frame)
{
	return array_intern_index(&builder->stacks, &builder->indexes, caller,
	                          (uint64_t)frame << 8 | STACKS_BY_FRAME, {caller, frame});
}

uint32_t builder_wait(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->waits, WAITS, id, 0) : 0;
}

uint32_t builder_region(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->regions, REGIONS, id, 0) : 0;
}

uint32_t builder_process(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->processes, PROCESSES, id, 0);
}

uint32_t builder_thread(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->threads, THREADS, id, 0);
}

void builder_set_text(struct builder *builder, char **slot, const char *text)
{
	builder->text_size -= *slot ? strlen(*slot) : 0;
	free(*slot);
	*slot = must_strndup(text, LONGEST_NAME);
	text_make_printable(*slot);
	builder->text_size += strlen(*slot);
}

void builder_define_wait(struct builder *builder, uint64_t id, struct log_wait wait)
{
	uint32_t index = builder_wait(builder, id);
	text_make_printable(wait.call);
	builder->waits.items[index] = wait;
}

void builder_set_sampling(struct builder *builder, uint64_t mode, uint64_t period)
{
	struct profile *profile = builder->profile;
	profile->mode = mode <= MODE_EVENT ? (enum profile_mode)mode : MODE_CPU;
	profile->period = min_u64(max_u64(period, 1), mode == MODE_EVENT ? 1000 * SECOND : SECOND);
}

void builder_add_note(struct builder *builder, const char *text)
{
	char *note = must_strndup(text, LONGEST_NAME);
	text_make_printable(note);
	profile_add_note(builder->profile, note);
	free(note);
}

void builder_add_event(struct builder *builder, const char *name)
{
	struct profile *profile = builder->profile;
	if (profile->events.count == LOG_MOST_EVENTS)
		return;
	array_push(&profile->events, NULL);
	builder_set_text(builder, &profile->events.items[profile->events.count - 1], name);
}

void builder_prepare(struct builder *builder, struct row *samples, const uint64_t *stack_ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		map_prefetch(&builder->indexes, stack_ids[i], STACKS);
	for (struct row *sample = samples; sample < samples + count; sample++) {
		sample->node = builder_stack(builder, stack_ids[sample - samples]);
		map_prefetch(&builder->rows, row_key(sample).key, row_key(sample).subkey);
	}
	for (const struct row *sample = samples; sample < samples + count; sample++) {
		uint64_t position = map_get(&builder->rows, row_key(sample).key, row_key(sample).subkey);
		if (position) {
			__builtin_prefetch(&builder->profile->rows.items[position - 1]);
			__builtin_prefetch(&builder->profile->rows.items[position - 1].longest);
		}
	}
}

// There can be millions of runtime events a second, and a timeline needs no more than one a millisecond.
static bool merge_with_recent(struct builder *builder, uint32_t row, uint64_t weight, uint64_t time)
{
	if (!builder->reading.runtime.weight)
		return false;
	struct sample *samples = builder->profile->samples.items;
	uint64_t position = map_get(&builder->last_samples, row, 0);
	if (position && time - samples[position - 1].time < MILLISECOND) {
		add_weight(&samples[position - 1].weight, weight);
		return true;
	}
	map_put(&builder->last_samples, row, 0, builder->profile->samples.count + 1);
	return false;
}

void builder_add(struct builder *builder, const struct row *sample, uint64_t time)
{
	struct profile *profile = builder->profile;
	uint64_t from = builder->reading.from, to = builder->reading.to ? builder->reading.to : UINT64_MAX;
	struct row part;
	add_weight(&profile->sampled[sample->state], sample->weight);
	// Of a wait, only the part within the range counts.
	if (sample->state != STATE_RUNNING && (time < from || sample->weight > saturating_sub(to, time))) {
		part = *sample;
		part.weight =
		    saturating_sub(min_u64(sample->weight, saturating_sub(to, time)), saturating_sub(from, time));
		part.longest = min_u64(part.longest, part.weight);
		sample = &part;
		time = max_u64(time, from);
	}
	if (time < from || time >= to || !sample->weight)
		return;
	uint32_t row = rows_add(profile, &builder->rows, sample);
	if (builder->reading.keeps_samples && !merge_with_recent(builder, row, sample->weight, time))
		array_push(&profile->samples, {time, min_u64(sample->weight, LARGEST_WEIGHT), row, sample->thread});
}

static char *copy_text(const char *text)
{
	return text ? must_strdup(text) : NULL;
}

// Makes the rows afresh from what is left of the samples.
static void forget_before(struct builder *builder, uint64_t time)
{
	struct profile *profile = builder->profile;
	__typeof__(profile->rows) rows = profile->rows;
	__typeof__(profile->samples) samples = profile->samples;
	profile->rows = (__typeof__(rows)){0};
	profile->samples = (__typeof__(samples)){0};
	map_free(&builder->rows);
	builder->reading.from = time;
	memset(profile->sampled, 0, sizeof profile->sampled);
	array_each (sample, &samples) {
		const struct row *row = &rows.items[sample->row];
		builder_add(builder,
		            &(struct row){row->thread, row->node, row->wait, row->state, sample->weight, 1,
		                          row->longest, .region = row->region},
		            sample->time);
	}
	array_free(&rows);
	array_free(&samples);
}

struct profile *builder_since(struct builder *builder, uint64_t time)
{
	forget_before(builder, time);
	struct profile *own = builder->profile, *taken = must_new(struct profile);
	*taken = (struct profile){own->mode,
	                          own->period,
	                          own->max_frames,
	                          own->duration,
	                          own->start_date,
	                          .command = copy_text(own->command),
	                          .engine = copy_text(own->engine),
	                          .is_finished = own->is_finished};
	memcpy(taken->sampled, own->sampled, sizeof own->sampled);
	memcpy(taken->totals, own->totals, sizeof own->totals);
	array_each (event, &own->events)
		array_push(&taken->events, copy_text(*event));
	array_each (module, &own->modules)
		array_push(&taken->modules,
		           {copy_text(module->path), copy_text(module->build_id), module->source_stamp});
	array_each (process, &own->processes)
		array_push(&taken->processes,
		           {process->pid, process->run, copy_text(process->name), copy_text(process->not_sampled)});
	array_each (thread, &own->threads)
		array_push(&taken->threads, {thread->process, thread->tid, thread->key, copy_text(thread->name)});
	array_each (row, &own->rows)
		array_push(&taken->rows, *row);
	resolve_profile(builder, taken);
	return taken;
}

struct profile *builder_finish(struct builder *builder)
{
	struct profile *profile = builder->profile;
	map_free(&builder->rows);
	resolve_profile(builder, profile);
	array_each (function, &builder->functions)
		free(function->name);
	array_each (region, &builder->regions)
		free(region->name);
	array_free(&builder->regions);
	array_free(&builder->functions);
	array_free(&builder->frames);
	array_free(&builder->places);
	array_free(&builder->stacks);
	array_free(&builder->waits);
	map_free(&builder->indexes);
	map_free(&builder->last_samples);
	return profile;
}
