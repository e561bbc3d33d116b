// The collector has marked the waits that it found in a cycle. A cycle that all of its threads left again was
// no deadlock, as with a mutex that another thread unlocks. Nor is one that each had been in for longer before,
// and left.
#include "report/waits/chains.h"

struct stuck {
	struct deadlocked_thread entry;
	uint64_t stayed;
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
		if (!stuck->stayed)
			stuck->entry = (struct deadlocked_thread){0, row->thread, row->node, row->wait, stuck->entry.time};
		add_weight(&stuck->entry.time, row->weight);
		add_weight(&stuck->stayed, cycle == CYCLE_STAYED ? row->weight : 0);
	}
	uint32_t count = 0;
	array_each (first, &all) {
		if (first->stayed <= first->entry.time / 2 || first->entry.deadlock)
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
