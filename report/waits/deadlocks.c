// The collector has marked the waits that it found in a cycle. A cycle that all of its threads left again was
// no deadlock, as with a mutex that another thread unlocks.
#include "report/waits/chains.h"

struct stuck {
	struct deadlocked_thread entry;
	bool has_stayed;
};

static uint64_t key_of_thread(const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	return (uint64_t)profile->processes.items[thread->process].pid << 32 | (uint32_t)thread->tid;
}

void profile_find_deadlocks(struct profile *profile)
{
	ARRAY(struct stuck) all = {0};
	struct map index = {0};
	array_each (row, &profile->rows) {
		enum wait_cycle cycle = profile->waits.items[row->wait].cycle;
		struct stuck *stuck =
		    cycle ? array_intern(&all, &index, key_of_thread(profile, row->thread), 0, {{0}}) : NULL;
		if (!stuck)
			continue;
		if (!stuck->has_stayed)
			*stuck = (struct stuck){{0, row->thread, row->node, row->wait, stuck->entry.time},
			                        cycle == CYCLE_STAYED};
		add_weight(&stuck->entry.time, row->weight);
	}
	uint32_t count = 0;
	array_each (first, &all) {
		if (!first->has_stayed || first->entry.deadlock)
			continue;
		count++;
		for (struct stuck *stuck = first; stuck && !stuck->entry.deadlock;) {
			stuck->entry.deadlock = count;
			array_push(&profile->deadlocked, stuck->entry);
			const struct wait_party *other = &profile->waits.items[stuck->entry.wait].other;
			uint64_t position = map_get(&index, (uint64_t)other->pid << 32 | other->tid, 0);
			stuck = position ? &all.items[position - 1] : NULL;
		}
	}
	array_free(&all);
	map_free(&index);
}
