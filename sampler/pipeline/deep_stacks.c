#include "sampler/pipeline/deep_stacks.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "sampler/pipeline/state.h"
#include "sampler/target/target.h"

#define SHORTEST_PAUSE (5 * MILLISECOND)
#define LONGEST_PAUSE (500 * MILLISECOND)
#define KEPT_UNUSED_FOR SECOND
#define FIRST_READ (256 * KIB)
#define LARGEST_READ (8 * MIB)
// Leaves the stack room to grow before the watched address is out of the copy.
#define MARGIN (16 * KIB)

void deep_stack_free(struct deep_stack *deep)
{
	if (deep->boundary)
		close(deep->watchpoint);
	deep->boundary = 0;
	array_free(&deep->outer);
}

void deep_stack_review(struct deep_stack *deep, uint64_t now)
{
	if (saturating_sub(now, deep->last_used) > KEPT_UNUSED_FOR)
		deep_stack_free(deep);
}

// It turns itself off when it fires, so it costs the thread one trap at most. Gives -1 on failure.
static int set_watchpoint(int tid, uint64_t address)
{
	struct event_group group = {.count = 1, .codes = {event_watching(address)}};
	struct perf_event_attr attributes = {.sample_period = 1, .disabled = 1, .pinned = 1};
	int watchpoint;
	if (event_group_open(&group, &attributes, (struct event_target){tid, -1, 0}, &watchpoint))
		return -1;
	if (ioctl(watchpoint, PERF_EVENT_IOC_REFRESH, 1) == 0)
		return watchpoint;
	close(watchpoint);
	return -1;
}

static bool is_untouched(const struct deep_stack *deep)
{
	uint64_t writes;
	return read(deep->watchpoint, &writes, sizeof writes) == sizeof writes && !writes;
}

static struct walk walk_below(const struct thread *thread, struct observation *seen, uint64_t boundary)
{
	struct stack_copy *copy = &seen->memory.parts[0];
	copy->size = min_u64(copy->size, saturating_sub(boundary, copy->address));
	return stacks_walk(thread->process, seen);
}

static void read_outer(struct thread *thread, size_t size)
{
	struct deep_stack *deep = &thread->deep;
	deep->outer.count =
	    target_read_memory(thread->task, deep->outer_at, array_reserve(&deep->outer, size), size);
	deep->read_at = clock_now();
}

static void begin_try(struct deep_stack *deep)
{
	uint64_t now = clock_now();
	// A thread that keeps returning that far gets ever fewer tries.
	bool was_brief = saturating_sub(deep->last_used, deep->read_at) < 4 * SHORTEST_PAUSE;
	deep->pause = was_brief ? min_u64(max_u64(2 * deep->pause, SHORTEST_PAUSE), LONGEST_PAUSE) : 0;
	deep->next_try = now + deep->pause;
	deep->last_used = now;
	deep_stack_free(deep);
}

static void watch_call(struct thread *thread, uint64_t boundary, uint64_t outer_at, size_t size)
{
	struct deep_stack *deep = &thread->deep;
	deep->watchpoint = set_watchpoint(thread->task, boundary - WORD);
	if (deep->watchpoint < 0)
		return;
	deep->boundary = boundary;
	deep->outer_at = outer_at;
	read_outer(thread, size);
}

static void watch(struct thread *thread, struct observation seen)
{
	begin_try(&thread->deep);
	struct walk inner =
	    walk_below(thread, &seen, seen.memory.parts[0].address + seen.memory.parts[0].size - MARGIN);
	if (inner.end == WALK_PAST_COPY && inner.count >= 2 && !inner.other_stack_size &&
	    inner.last_sp == inner.frames[inner.count - 1].sp)
		watch_call(thread, inner.last_sp, inner.last_sp, FIRST_READ);
}

// Fails unless the sample is in the watched call.
static bool walk_with_outer(struct thread *thread, struct observation seen, struct walk *walk)
{
	const struct deep_stack *deep = &thread->deep;
	*walk = walk_below(thread, &seen, deep->boundary);
	if (walk->end != WALK_PAST_COPY || walk->last_sp != deep->boundary || deep->outer_at != deep->boundary)
		return false;
	seen.memory.parts[1] = (struct stack_copy){deep->boundary, deep->outer.count, deep->outer.items};
	*walk = stacks_walk(thread->process, &seen);
	// Only later samples can use a new reading.
	if (walk->end == WALK_PAST_COPY && deep->outer.count == FIRST_READ)
		read_outer(thread, LARGEST_READ);
	return true;
}

static struct walk walk_to_other_stack(struct thread *thread, struct observation seen, struct walk walk)
{
	struct deep_stack *deep = &thread->deep;
	uint64_t boundary = walk.frames[walk.count - 1].sp;
	if (deep->boundary == boundary && deep->outer_at == walk.last_sp && is_untouched(deep)) {
		deep->last_used = max_u64(seen.time, deep->read_at);
		seen.memory.parts[1] = (struct stack_copy){deep->outer_at, deep->outer.count, deep->outer.items};
		return stacks_walk(thread->process, &seen);
	}
	if (seen.time >= deep->next_try) {
		begin_try(deep);
		watch_call(thread, boundary, walk.last_sp, walk.other_stack_size);
	}
	return walk;
}

struct walk deep_stack_walk(struct thread *thread, const struct observation *seen)
{
	struct deep_stack *deep = &thread->deep;
	struct walk walk = stacks_walk(thread->process, seen);
	// With a link register, there is no one word that the next call is sure to overwrite.
	if (HAS_LINK_REGISTER || walk.end != WALK_PAST_COPY || (deep->boundary && seen->time <= deep->read_at))
		return walk;
	if (walk.other_stack_size)
		return walk_to_other_stack(thread, *seen, walk);
	if (!seen->stack_goes_on)
		return walk;
	if (deep->boundary && is_untouched(deep) && walk_with_outer(thread, *seen, &walk)) {
		deep->last_used = max_u64(seen->time, deep->read_at);
		return walk;
	}
	if (seen->time >= deep->next_try)
		watch(thread, *seen);
	return stacks_walk(thread->process, seen);
}

void deep_stack_map_gaps(struct thread *thread, const struct observation *seen)
{
	const struct stack_copy *copy = &seen->memory.parts[0];
	if (seen->time <= thread->deep.gaps_mapped_at)
		return;
	void *unused = must_realloc(NULL, LARGEST_KERNEL_COPY, 1);
	target_read_memory(thread->task, copy->address + copy->size, unused,
	                   saturating_sub(LARGEST_KERNEL_COPY, copy->size));
	free(unused);
	thread->deep.gaps_mapped_at = clock_now();
}
