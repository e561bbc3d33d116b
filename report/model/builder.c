#include "report/model/builder.h"

#include <string.h>

#include "base/text.h"
#include "report/runtime/runtime.h"

// A writer counts its ids up from 1, so most need no hashing.
enum { SMALL_IDS = 1 << 21 };

static ALWAYS_INLINE uint32_t find_index(const struct builder *builder, enum id_table table, uint64_t id,
                                         uint32_t variant)
{
	if (id >= SMALL_IDS || variant)
		return (uint32_t)map_get(&builder->by_other_id, id, (uint64_t)variant * ID_TABLES + table);
	return id < builder->by_small_id[table].count ? builder->by_small_id[table].items[id] : 0;
}

static void set_index(struct builder *builder, enum id_table table, uint64_t id, uint32_t variant,
                      uint32_t index)
{
	builder->id_count++;
	if (id >= SMALL_IDS || variant) {
		map_put(&builder->by_other_id, id, (uint64_t)variant * ID_TABLES + table, index);
		return;
	}
	__auto_type indexes = &builder->by_small_id[table];
	if (id >= indexes->count) {
		array_reserve(indexes, id + 1);
		memset(indexes->items + indexes->count, 0, (indexes->capacity - indexes->count) * sizeof index);
		indexes->count = indexes->capacity;
	}
	indexes->items[id] = index;
}

// A new id gets the item given.
#define index_in(builder, array, table, id, variant, ...) \
	({ \
		uint32_t found = find_index(builder, table, id, variant); \
		if (!found) { \
			set_index(builder, table, id, variant, found = (uint32_t)(array)->count); \
			array_push(array, __VA_ARGS__); \
		} \
		found; \
	})

void builder_init(struct builder *builder)
{
	struct profile *profile = must_new(struct profile);
	*builder = (struct builder){.profile = profile};
	profile->period = MILLISECOND;
	array_push(&profile->modules, {0});
	array_push(&profile->codes, {0});
	array_push(&profile->processes, {.name = "", .not_sampled = ""});
	array_push(&profile->threads, {.name = ""});
	array_push(&builder->functions, {0});
	array_push(&builder->frames, {0});
	array_push(&builder->stacks, {0});
	array_push(&builder->waits, {0});
	array_push(&builder->regions, {0});
}

bool builder_is_too_large(const struct builder *builder)
{
	return (builder->id_count + builder->stacks_by_frame.count + builder->rows.count) * BYTES_PER_ENTRY +
	           builder->places.count * sizeof(struct raw_place) + builder->code_size +
	           builder->profile->samples.count * sizeof(struct sample) + builder->profile->text_size +
	           (builder->profile->runtime ? runtime_size(builder->profile->runtime) : 0) >
	       MOST_MEMORY;
}

uint32_t builder_module(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->profile->modules, IDS_OF_MODULES, id, 0, {0}) : 0;
}

uint32_t builder_function(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->functions, IDS_OF_FUNCTIONS, id, variant, {0});
}

uint32_t builder_frame(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->frames, IDS_OF_FRAMES, id, variant, {0});
}

uint32_t builder_code(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->profile->codes, IDS_OF_CODES, id, 0, {0}) : 0;
}

uint32_t builder_stack(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->stacks, IDS_OF_STACKS, id, 0, {0}) : 0;
}

uint32_t builder_stack_with(struct builder *builder, uint32_t caller, uint32_t frame)
{
	return array_intern_index(&builder->stacks, &builder->stacks_by_frame, caller, frame, {caller, frame});
}

uint32_t builder_wait(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->waits, IDS_OF_WAITS, id, 0, {0}) : 0;
}

uint32_t builder_region(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->regions, IDS_OF_REGIONS, id, 0, {0}) : 0;
}

uint32_t builder_process(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->processes, IDS_OF_PROCESSES, id, 0,
	                {.name = "", .not_sampled = ""});
}

uint32_t builder_thread(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->threads, IDS_OF_THREADS, id, 0, {.name = ""});
}

void builder_define_wait(struct builder *builder, uint64_t id, struct log_wait wait)
{
	uint32_t index = builder_wait(builder, id);
	text_make_printable(wait.call);
	text_make_printable(wait.other.name);
	wait.name = profile_text(builder->profile, wait.name);
	builder->waits.items[index] = wait;
}

void builder_set_sampling(struct builder *builder, uint64_t mode, uint64_t period)
{
	struct profile *profile = builder->profile;
	profile->mode = mode <= MODE_EVENT ? (enum profile_mode)mode : MODE_CPU;
	profile->period = min_u64(max_u64(period, 1), mode == MODE_EVENT ? 1000 * SECOND : SECOND);
}

void builder_add_event(struct builder *builder, const char *name)
{
	struct profile *profile = builder->profile;
	if (profile->events.count < LOG_MOST_EVENTS)
		array_push(&profile->events, profile_text(profile, name));
}

void builder_prefetch(const struct builder *builder, const struct row *samples, size_t count)
{
	for (const struct row *sample = samples; sample < samples + count; sample++)
		map_prefetch(&builder->rows, row_key(sample).key, row_key(sample).subkey);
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

struct sample *builder_add(struct builder *builder, const struct row *sample, uint64_t time)
{
	struct profile *profile = builder->profile;
	uint64_t from = builder->reading.from, to = builder->reading.to ? builder->reading.to : UINT64_MAX;
	struct row part;
	bool is_await = builder->waits.items[sample->wait].kind == WAIT_AWAIT;
	add_weight(is_await ? &profile->awaited : &profile->sampled[sample->state], sample->weight);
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
		return NULL;
	uint32_t row = rows_add(profile, &builder->rows, sample);
	if (!builder->reading.keeps_samples || merge_with_recent(builder, row, sample->weight, time))
		return NULL;
	array_push(&profile->samples, {time, min_u64(sample->weight, LARGEST_WEIGHT), row, sample->thread});
	return &profile->samples.items[profile->samples.count - 1];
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
	profile->awaited = 0;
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
	                          .command = own->command,
	                          .engine = own->engine,
	                          .awaited = own->awaited,
	                          .is_finished = own->is_finished};
	memcpy(taken->sampled, own->sampled, sizeof own->sampled);
	memcpy(taken->totals, own->totals, sizeof own->totals);
	array_each (event, &own->events)
		array_push(&taken->events, *event);
	array_each (module, &own->modules)
		array_push(&taken->modules, *module);
	array_each (process, &own->processes)
		array_push(&taken->processes, *process);
	array_each (thread, &own->threads)
		array_push(&taken->threads, *thread);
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
	array_free(&builder->regions);
	array_free(&builder->functions);
	array_free(&builder->frames);
	array_free(&builder->places);
	array_free(&builder->stacks);
	array_free(&builder->waits);
	for (int table = 0; table < ID_TABLES; table++)
		array_free(&builder->by_small_id[table]);
	map_free(&builder->by_other_id);
	map_free(&builder->stacks_by_frame);
	map_free(&builder->last_samples);
	return profile;
}
