// Decides whether a thread is sampled into a buffer of the collector's; see sampler/protocol/thread_ring.h.
// Runs in the signal handler.
#include "runtime-hooks/agent/state.h"

enum {
	// A thread is watched for this many samples, and for twice as many after each ring that did not fit.
	SAMPLES_WATCHED = 256,
	MOST_DOUBLINGS = 10,
	// It is busy if it had this part of a CPU meanwhile.
	PART_OF_CPU = 4,
	// Below this cost of a switch, the machine's interrupts are cheap, and signals cost next to nothing.
	CHEAP_SWITCH = 2 * MICROSECOND,
};

static struct thread_ring *ring_of(const struct thread_slot *slot)
{
	return &agent->channel->threads[slot - agent->slots].ring;
}

// Only the handler can capture script frames and regions, and heed a brief pause.
static bool needs_handler(void)
{
	const struct channel *channel = agent->channel;
	return channel->has_script_recipe || channel->last_region || channel->pause_asked_at;
}

// More than any copy, if the thread is on another stack than its own.
static uint32_t depth_of(const struct thread_slot *slot, const ucontext_t *context)
{
	uintptr_t sp = context_sp(context);
	return sp < slot->stack.low ? UINT32_MAX : (uint32_t)min_u64(slot->stack.top - sp, UINT32_MAX);
}

// The rest of the copy is for the stack to grow into before the next tick.
static bool fits(uint32_t depth, uint32_t copy_size)
{
	return depth < copy_size / 4 * 3;
}

static void watch(struct thread_slot *slot, uint32_t depth)
{
	struct ring_use *use = &slot->ring;
	uint64_t wanted = (uint64_t)SAMPLES_WATCHED << min_u64(use->misfits, MOST_DOUBLINGS);
	use->deepest = (uint32_t)max_u64(use->deepest, depth);
	if (!use->watched++)
		use->watched_since = agent_now();
	if (use->watched < wanted)
		return;
	bool is_busy = agent_now() - use->watched_since < wanted * agent->settings.period * PART_OF_CPU;
	uint32_t size = use->misfits ? 2 * use->copy_size : THREAD_RING_LEAST_COPY;
	while (size < THREAD_RING_MOST_COPY && use->deepest > size / 2)
		size *= 2;
	size = (uint32_t)min_u64(size, THREAD_RING_MOST_COPY);
	if (is_busy && fits(use->deepest, size) && ring_of(slot)->state == THREAD_RING_NONE) {
		ring_of(slot)->copy_size = use->copy_size = size;
		use->has_asked = thread_ring_change(ring_of(slot), THREAD_RING_NONE, THREAD_RING_WANTED);
	}
	use->watched = use->deepest = 0;
}

bool thread_ring_take(struct thread_slot *slot, const ucontext_t *context)
{
	struct thread_ring *ring = ring_of(slot);
	if (agent->settings.clock != CLOCK_PERF_USER_SIGIO || agent->settings.switch_cost < CHEAP_SWITCH ||
	    slot->timer == NO_TIMER)
		return false;
	uint32_t depth = depth_of(slot, context);
	bool is_open = slot->ring.has_asked && ring->state == THREAD_RING_OPEN;
	if (needs_handler() || (is_open && !fits(depth, slot->ring.copy_size))) {
		thread_ring_leave(slot);
	} else if (is_open) {
		ring->signal_frame = (uintptr_t)context;
		ring->since = agent_now();
		slot->ring.is_used = thread_ring_change(ring, THREAD_RING_OPEN, THREAD_RING_USED);
	} else {
		watch(slot, depth);
	}
	return slot->ring.is_used;
}

void thread_ring_spend(struct thread_slot *slot, int64_t cpu_time)
{
	ring_of(slot)->time_left -= cpu_time;
}

bool thread_ring_serves(struct thread_slot *slot, const ucontext_t *context)
{
	struct thread_ring *ring = ring_of(slot);
	ring->signal_frame = (uintptr_t)context;
	bool is_fit = ring->state == THREAD_RING_USED && fits(depth_of(slot, context), slot->ring.copy_size);
	slot->ring.misfits += !is_fit;
	// The buffer has to last until the next tick.
	return is_fit && ring->time_left > (int64_t)(agent->tick * 3 / 2) && !needs_handler();
}

void thread_ring_leave(struct thread_slot *slot)
{
	struct thread_ring *ring = ring_of(slot);
	if (slot->ring.has_asked && !thread_ring_change(ring, THREAD_RING_WANTED, THREAD_RING_NONE) &&
	    ring->state != THREAD_RING_NONE) {
		ring->until = agent_now();
		ring->state = THREAD_RING_LEFT;
	}
	slot->ring.has_asked = slot->ring.is_used = false;
}
