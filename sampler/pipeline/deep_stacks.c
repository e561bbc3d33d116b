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

static struct walk walk_below(struct process *process, const struct registers *registers,
                              struct stack_memory *memory, uint64_t boundary)
{
	memory->parts[0].size = min_u64(memory->parts[0].size, saturating_sub(boundary, memory->parts[0].address));
	return stacks_walk(process, registers, memory);
}

static void read_outer(struct deep_stack *deep, int tid, size_t size)
{
	array_reserve(&deep->outer, size);
	deep->outer.count = target_read_memory(tid, deep->boundary, deep->outer.items, size);
	deep->read_at = clock_now();
}

static void watch(struct deep_stack *deep, struct process *process, int tid, const struct registers *registers,
                  struct stack_memory memory)
{
	uint64_t now = clock_now();
	// A thread that keeps returning that far gets ever fewer tries.
	bool was_brief = saturating_sub(deep->last_used, deep->read_at) < 4 * SHORTEST_PAUSE;
	deep->pause = was_brief ? min_u64(max_u64(2 * deep->pause, SHORTEST_PAUSE), LONGEST_PAUSE) : 0;
	deep->next_try = now + deep->pause;
	deep->last_used = now;
	deep_stack_free(deep);
	struct walk inner =
	    walk_below(process, registers, &memory, memory.parts[0].address + memory.parts[0].size - MARGIN);
	if (inner.end != WALK_PAST_COPY || inner.count < 2)
		return;
	deep->watchpoint = set_watchpoint(tid, inner.last_sp - WORD);
	if (deep->watchpoint < 0)
		return;
	deep->boundary = inner.last_sp;
	read_outer(deep, tid, FIRST_READ);
}

// Fails unless the sample is in the watched call.
static bool walk_with_outer(struct deep_stack *deep, struct process *process, int tid,
                            const struct registers *registers, struct stack_memory memory, struct walk *walk)
{
	*walk = walk_below(process, registers, &memory, deep->boundary);
	if (walk->end != WALK_PAST_COPY || walk->last_sp != deep->boundary)
		return false;
	memory.parts[1] = (struct stack_copy){deep->boundary, deep->outer.count, deep->outer.items};
	*walk = stacks_walk(process, registers, &memory);
	// Only later samples can use a new reading.
	if (walk->end == WALK_PAST_COPY && deep->outer.count == FIRST_READ)
		read_outer(deep, tid, LARGEST_READ);
	return true;
}

struct walk deep_stack_walk(struct deep_stack *deep, struct process *process, int tid, uint64_t time,
                            const struct registers *registers, const struct stack_memory *memory)
{
	struct walk walk = stacks_walk(process, registers, memory);
	// With a link register, there is no one word that the next call is sure to overwrite.
	if (HAS_LINK_REGISTER || walk.end != WALK_PAST_COPY || (deep->boundary && time <= deep->read_at))
		return walk;
	if (deep->boundary && is_untouched(deep) &&
	    walk_with_outer(deep, process, tid, registers, *memory, &walk)) {
		deep->last_used = max_u64(time, deep->read_at);
		return walk;
	}
	if (time >= deep->next_try)
		watch(deep, process, tid, registers, *memory);
	return stacks_walk(process, registers, memory);
}

void deep_stack_map_gaps(struct deep_stack *deep, int tid, uint64_t time, const struct stack_copy *copy)
{
	if (time <= deep->gaps_mapped_at)
		return;
	void *unused = must_realloc(NULL, LARGEST_KERNEL_COPY, 1);
	target_read_memory(tid, copy->address + copy->size, unused,
	                   saturating_sub(LARGEST_KERNEL_COPY, copy->size));
	free(unused);
	deep->gaps_mapped_at = clock_now();
}
