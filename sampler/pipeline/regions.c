// Copies the named regions from a process's channel to the log. The program can write there, so nothing is
// trusted.
#include "sampler/pipeline/state.h"

static void put(struct process *process, uint32_t index)
{
	const struct shared_region *shared = &process->channel->regions[index];
	struct known_region *known = &process->regions.items[index];
	char name[REGION_NAME_SIZE + 1] = "";
	memcpy(name, shared->name, REGION_NAME_SIZE);
	known->count = shared->count;
	known->elapsed = shared->elapsed;
	known->is_logged = true;
	log_region(process->collector->log,
	           &(struct log_region){known->id, process->regions.items[known->outer].id, name,
	                                saturating_sub(known->count, known->count_before),
	                                saturating_sub(known->elapsed, known->elapsed_before)});
	process->collector->logged_since_flush++;
}

uint32_t regions_id(struct process *process, uint32_t index)
{
	if (!index || index >= MOST_REGIONS || !process->channel->regions[index].depth)
		return 0;
	// An outer one has the lower index, and so gets the lower id.
	while (process->regions.count <= index) {
		uint32_t next = (uint32_t)process->regions.count;
		array_push(&process->regions, {next ? ++process->collector->last_region_id : 0});
	}
	struct known_region *regions = process->regions.items;
	for (uint32_t at = index; at && !regions[at].is_logged; at = regions[at].outer) {
		uint32_t outer = process->channel->regions[at].outer;
		regions[at].outer = outer < at ? outer : 0;
		put(process, at);
	}
	return regions[index].id;
}

uint32_t regions_id_of_thread(struct thread *thread)
{
	const struct channel *channel = thread->process->channel;
	return channel && thread->slot
	           ? regions_id(thread->process, channel->threads[(thread->slot - 1) % MOST_THREADS].region)
	           : 0;
}

void regions_update(struct process *process)
{
	const struct channel *channel = process->channel;
	uint32_t last = channel ? (uint32_t)min_u64(channel->last_region, MOST_REGIONS - 1) : 0;
	for (uint32_t index = 1; index <= last; index++) {
		uint64_t count = index < process->regions.count ? process->regions.items[index].count : 0;
		if (channel->regions[index].count != count && regions_id(process, index) &&
		    channel->regions[index].count != process->regions.items[index].count)
			put(process, index);
	}
	if (last && channel->has_refused_regions)
		log_note(process->collector->log, "regions were left out: a process can have 4,095 different ones, "
		                                  "nested 32 deep; their time counts to those around them");
}

void regions_restart(struct process *process)
{
	array_each (known, &process->regions) {
		known->count_before = known->count;
		known->elapsed_before = known->elapsed;
		known->is_logged = false;
	}
}
