// Named regions and pauses. Both only change words in the channel, so a benchmark can use them in its loop.
#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"

enum { DEEPEST_REGION = 32 };

// Until then the process cannot know whether the recording is paused.
static bool is_welcome(void)
{
	enum { NAP = 100 * MICROSECOND, MOST_NAPS = 1000 };
	if (!agent_is_running())
		return false;
	for (; !LIKELY(agent->channel->is_welcome) && agent->naps_for_welcome < MOST_NAPS;
	     agent->naps_for_welcome++)
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP}, NULL);
	return true;
}

// Call once the channel shows the region or the pause, which keeps the thread from taking a ring again.
static void leave_ring(void)
{
	struct thread_slot *slot = own_slot();
	if (slot && slot->ring.is_used)
		clocks_leave_ring(slot);
}

void agent_set_paused(bool is_paused)
{
	if (!is_welcome())
		return;
	uint64_t now = agent_now();
	pause_clock_set(&agent->channel->pause_clock, is_paused, now);
	atomic_store_explicit(&agent->channel->pause_asked_at, now, memory_order_release);
	leave_ring();
}

static uint32_t add_region(uint32_t outer, const char *name, size_t length)
{
	struct channel *channel = agent->channel;
	uint32_t depth = channel->regions[outer].depth + 1;
	uint32_t index =
	    depth <= DEEPEST_REGION && channel->last_region + 1 < MOST_REGIONS ? ++channel->last_region : 0;
	if (!index || index >= MOST_REGIONS) {
		channel->has_refused_regions = true;
		return 0;
	}
	raw_copy(channel->regions[index].name, name, length);
	channel->regions[index].outer = outer;
	atomic_store_explicit(&channel->regions[index].depth, depth, memory_order_release);
	return index;
}

// Two threads may add the same one at once. Readers merge those.
static uint32_t find_region(uint32_t outer, const char *name)
{
	size_t length = 0;
	uint32_t hash = outer;
	for (; length < REGION_NAME_SIZE - 1 && name[length]; length++)
		hash = hash * 31 + (uint8_t)name[length];
	for (uint64_t at = hash_bits(hash, 32);; at++) {
		_Atomic uint16_t *entry = &agent->region_index[at % COUNT_OF(agent->region_index)];
		uint32_t index = atomic_load_explicit(entry, memory_order_acquire);
		if (!index) {
			index = add_region(outer, name, length);
			atomic_compare_exchange_strong(entry, &(uint16_t){0}, (uint16_t)index);
			return index;
		}
		const struct shared_region *region = &agent->channel->regions[index];
		if (region->outer == outer && !region->name[length] && memcmp(region->name, name, length) == 0)
			return index;
	}
}

struct open_region agent_begin_region(const char *name)
{
	if (!is_welcome())
		return (struct open_region){0};
	if (!LIKELY(own_slot()))
		agent_notify_thread_began();
	_Atomic uint32_t *current = own_slot() ? region_of_slot(own_slot()) : NULL;
	uint32_t index = current ? find_region(*current % MOST_REGIONS, name) : 0;
	if (!index)
		return (struct open_region){0};
	leave_ring();
	atomic_store_explicit(current, index, memory_order_relaxed);
	return (struct open_region){agent->generation, index,
	                            pause_clock_read(&agent->channel->pause_clock, agent_now())};
}

void agent_end_region(struct open_region open)
{
	if (!agent_is_running() || open.generation != agent->generation || open.index >= MOST_REGIONS)
		return;
	struct channel *channel = agent->channel;
	struct shared_region *region = &channel->regions[open.index];
	uint64_t elapsed = saturating_sub(pause_clock_read(&channel->pause_clock, agent_now()), open.began);
	if (elapsed || !pause_clock_is_paused(&channel->pause_clock)) {
		atomic_fetch_add_explicit(&region->count, 1, memory_order_relaxed);
		atomic_fetch_add_explicit(&region->elapsed, elapsed, memory_order_relaxed);
	}
	// Those inside it end with it, as after a longjmp. On another thread than its own, it changes nothing more.
	_Atomic uint32_t *current = own_slot() ? region_of_slot(own_slot()) : NULL;
	uint32_t inner = current ? *current % MOST_REGIONS : 0;
	while (inner > open.index)
		inner = channel->regions[inner].outer;
	if (current && inner == open.index)
		atomic_store_explicit(current, region->outer, memory_order_relaxed);
}
