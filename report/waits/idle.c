// Tells waiting for work from waiting in the middle of it. docs/waits.md has the rules. They only decide where
// a wait is listed.
#include "report/waits/parties.h"
#include "report/waits/ranking.h"

uint64_t wait_site(const struct own_code *code, uint32_t node, uint32_t index)
{
	const struct log_wait *wait = &code->profile->waits.items[index];
	struct callers callers = own_code_callers(code, node);
	struct log_wait kind = {wait->kind, wait->objects, .object = wait->object};
	memcpy(kind.call, wait->call, sizeof kind.call);
	return map_key_of_bytes(&callers, sizeof callers, wait_key(&kind).key).key;
}

struct facts {
	struct map site_times; // by site and process, and by site and ~thread
	struct map sites_with_peers;
	struct map woken_times; // by site and whether the waker waits there too
	uint64_t *awaited;      // by thread
	bool *has_own_scripts;  // by process
};

static void add_time(struct map *times, uint64_t site, uint64_t key, uint64_t time)
{
	uint64_t sum = map_get(times, site, key);
	add_weight(&sum, max_u64(time, 1));
	map_put(times, site, key, sum);
}

static struct facts gather_facts(const struct own_code *code)
{
	const struct profile *profile = code->profile;
	struct facts facts = {.awaited = must_calloc(profile->threads.count, sizeof(uint64_t)),
	                      .has_own_scripts = must_calloc(profile->processes.count, sizeof(bool))};
	party_index_t parties = party_index_of(profile);
	array_each (row, &profile->rows) {
		uint32_t process = profile->threads.items[row->thread].process;
		facts.has_own_scripts[process] |= own_code_rank(code, row->node) == RANK_MANAGED;
		if (row->state != STATE_BLOCKED)
			continue;
		const struct log_wait *wait = &profile->waits.items[row->wait];
		uint64_t site = wait_site(code, row->node, row->wait);
		add_time(&facts.site_times, site, process, row->weight);
		add_time(&facts.site_times, site, ~(uint64_t)row->thread, row->weight);
		if (wait->other.relation &&
		    (wait->other.pid != profile->processes.items[process].pid || (wait->objects & WAIT_ON_SOCKET)))
			map_put(&facts.sites_with_peers, site, 0, 1);
	}
	array_each (row, &profile->rows) {
		const struct wait_party *other = &profile->waits.items[row->wait].other;
		struct party_threads awaited = party_threads(&parties, other);
		if (!other->tid || awaited.first == awaited.end || other->relation == RELATION_AWAITED)
			continue;
		uint32_t thread = awaited.end[-1].thread;
		uint64_t site = wait_site(code, row->node, row->wait);
		add_time(&facts.woken_times, site, map_get(&facts.site_times, site, ~(uint64_t)thread) != 0,
		         row->weight);
		// An idle thread is woken too, at the end.
		add_weight(&facts.awaited[thread],
		           profile->threads.items[row->thread].slept_throughout ? 0 : row->weight);
	}
	array_free(&parties);
	return facts;
}

static bool is_idle(const struct own_code *code, const struct facts *facts, const struct row *row)
{
	const struct profile *profile = code->profile;
	const struct log_wait *wait = &profile->waits.items[row->wait];
	const struct profile_thread *thread = &profile->threads.items[row->thread];
	if (own_code_is_only_go_runtime(code, row->node))
		return true;
	if (wait->kind != WAIT_SYSTEM_CALL || wait_objects[wait->object].is_lock || wait->cycle ||
	    (wait->objects & WAIT_ON_FILE))
		return false;
	uint64_t site = wait_site(code, row->node, row->wait);
	uint64_t life = thread->time[STATE_RUNNING] + thread->time[STATE_RUNNABLE] + thread->time[STATE_BLOCKED];
	bool is_on_futex = wait->objects == WAIT_ON_LOCK, has_peer = map_get(&facts->sites_with_peers, site, 0);
	bool is_runtimes_own = facts->has_own_scripts[thread->process] &&
	                       own_code_rank(code, row->node) != RANK_MANAGED &&
	                       own_code_rank(code, row->node) != RANK_NATIVE && !has_peer;
	// Threads that wake each other there take turns at something. Workers get their jobs from elsewhere.
	uint64_t from_outside = map_get(&facts->woken_times, site, false),
	         from_inside = map_get(&facts->woken_times, site, true);
	bool may_be_queue =
	    is_on_futex && wait->object != OBJECT_BARRIER &&
	    (wait->object == OBJECT_SEMAPHORE ? from_outside > from_inside : from_outside >= from_inside);
	bool is_in_spare_pool = may_be_queue && own_code_rank(code, row->node) != RANK_MANAGED &&
	                        map_get(&facts->site_times, site, thread->process) / 2 > profile->duration &&
	                        !wait_is_for_room(code, row->node, row->wait);
	// A program's main thread may poll or sleep in the middle of its work. A server's helpers wait for signals.
	bool is_main_thread = !thread->tid || (thread->tid == profile->processes.items[thread->process].pid &&
	                                       !(wait->objects & WAIT_ON_SIGNAL));
	bool only_keeps_time = (wait->has_timeout || wait->objects == WAIT_ON_TIMER) && !wait->other.relation &&
	                       facts->awaited[row->thread] < life / 4 && !is_main_thread &&
	                       thread->time[STATE_RUNNING] <= life / 50 &&
	                       map_get(&facts->site_times, site, ~(uint64_t)row->thread) >= life / 10 * 9;
	return wait->object == OBJECT_LISTENER || is_runtimes_own || is_in_spare_pool || only_keeps_time;
}

enum wait_class *classify_waits(const struct own_code *code)
{
	const struct profile *profile = code->profile;
	struct facts facts = gather_facts(code);
	struct map balance = {0}; // by site and class
	enum wait_class *classes = must_calloc(profile->rows.count + 1, sizeof *classes);
	// A site is not split over two lists because a few of its waits are different.
	array_each (row, &profile->rows)
		if (row->state == STATE_BLOCKED && !profile->threads.items[row->thread].slept_throughout)
			add_time(&balance, wait_site(code, row->node, row->wait), is_idle(code, &facts, row), row->weight);
	array_each (row, &profile->rows) {
		uint64_t site = row->state == STATE_BLOCKED ? wait_site(code, row->node, row->wait) : 0;
		classes[row - profile->rows.items] =
		    profile->threads.items[row->thread].slept_throughout             ? WAIT_IS_ASLEEP
		    : map_get(&balance, site, true) > map_get(&balance, site, false) ? WAIT_IS_IDLE
		                                                                     : WAIT_IS_REAL;
	}
	map_free(&balance);
	map_free(&facts.site_times);
	map_free(&facts.sites_with_peers);
	map_free(&facts.woken_times);
	free(facts.awaited);
	free(facts.has_own_scripts);
	return classes;
}
