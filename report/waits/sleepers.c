// A client that makes one long request sleeps throughout, like an idle thread. What sets it apart is that the
// process that it waits for is at work, or waits in turn for one that is.
#include "report/waits/chains.h"
#include "report/waits/parties.h"

enum { LONGEST_CHAIN = 4 };

static bool is_work(const struct profile *profile, const struct row *row)
{
	const struct log_wait *wait = &profile->waits.items[row->wait];
	return row->state != STATE_BLOCKED || wait_objects[wait->object].is_lock || wait->objects == WAIT_ON_FILE ||
	       wait->objects == WAIT_ON_TIMER;
}

static bool is_for_work(const struct profile *profile, const party_index_t *parties, const uint64_t *work,
                        const struct row *row)
{
	const struct wait_party *other = &profile->waits.items[row->wait].other;
	struct party_threads threads = party_threads(parties, other);
	return other->tid && threads.first != threads.end && work[threads.end[-1].thread] >= row->weight / 2 &&
	       other->pid != profile->processes.items[profile->threads.items[row->thread].process].pid;
}

void profile_wake_clients(struct profile *profile)
{
	party_index_t parties = party_index_of(profile);
	uint64_t *work = must_calloc(profile->threads.count, sizeof *work);
	bool *is_counted = must_calloc(profile->rows.count + 1, sizeof *is_counted);
	for (int pass = 0; pass <= LONGEST_CHAIN; pass++) {
		for (size_t i = 0; i < profile->rows.count; i++) {
			const struct row *row = &profile->rows.items[i];
			struct profile_thread *thread = &profile->threads.items[row->thread];
			if (is_counted[i] || !(pass ? is_for_work(profile, &parties, work, row) : is_work(profile, row)))
				continue;
			is_counted[i] = true;
			add_weight(&work[row->thread], row->weight);
			// A shell that waits for its command only repeats what the command does.
			if (pass && row->weight >= thread->time[STATE_BLOCKED] / 4 &&
			    profile->waits.items[row->wait].other.relation != RELATION_AWAITED)
				thread->slept_throughout = false;
		}
	}
	free(is_counted);
	free(work);
	array_free(&parties);
}
