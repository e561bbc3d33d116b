#include "cli/stack/listing.h"

#include "report/waits/chains.h"
#include "report/waits/own_code.h"

static struct listed_thread *find_thread(const struct listing *listing, uint32_t tid)
{
	uint64_t position = map_get(&listing->positions, tid, 0);
	return position ? &listing->threads.items[position - 1] : NULL;
}

const struct listed_thread *listing_find(const struct listing *listing, const struct wait_party *party)
{
	const struct listed_thread *thread = party->relation ? find_thread(listing, party->tid) : NULL;
	return thread && thread->pid == party->pid ? thread : NULL;
}

const char *listing_process_name(const struct profile *profile, uint32_t pid)
{
	const char *name = "";
	array_each (process, &profile->processes)
		name = process->pid == pid && process->name ? process->name : name;
	return name;
}

static void add_threads(struct listing *listing, const struct snapshot *snapshot)
{
	const struct profile *profile = listing->profile;
	array_each (part, &profile->stack_weights) {
		const struct row *row = &profile->rows.items[part->row];
		const struct profile_thread *thread = &profile->threads.items[row->thread];
		uint32_t tid = (uint32_t)thread->tid;
		uint32_t pid =
		    listing->core_path ? listing->pid : (uint32_t)profile->processes.items[thread->process].pid;
		if (map_get(&snapshot->left_out, pid, 0))
			continue;
		array_intern(&listing->threads, &listing->positions, tid, 0,
		             {tid, thread->name, row->state, pid,
		              .has_crashed = listing->signal && listing->signal->tid == tid,
		              .wait = row->state == STATE_BLOCKED ? &profile->waits.items[row->wait] : NULL,
		              .stack = part->stack});
	}
	array_each (thread, &listing->threads) {
		listing->task_count += is_task_tid(thread->tid);
		thread->is_outside = thread->pid != listing->pid;
		listing->outside_count += thread->is_outside;
	}
}

static void mark_holders(struct listing *listing)
{
	array_each (thread, &listing->threads) {
		const struct log_wait *wait = thread->wait;
		if (!wait || thread->has_run_since || wait->other.relation != RELATION_HOLDER ||
		    !listing_find(listing, &wait->other))
			continue;
		struct listed_thread *holder = find_thread(listing, wait->other.tid);
		const struct log_wait *before = holder->wanted_lock;
		holder->has_other_wanted_locks |=
		    before && (before->object != wait->object || before->name != wait->name);
		holder->wanted_lock = wait;
		holder->lock_waiters++;
	}
}

static void mark_deadlocks(struct listing *listing)
{
	struct profile *profile = listing->profile;
	profile_find_deadlocks(profile);
	array_each (stuck, &profile->deadlocked) {
		struct listed_thread *thread =
		    find_thread(listing, (uint32_t)profile->threads.items[stuck->thread].tid);
		if (thread) {
			thread->deadlock = stuck->deadlock;
			thread->place_in_deadlock = (uint32_t)(stuck - profile->deadlocked.items);
		}
	}
}

// Stacks that differ only in addresses would be shown alike.
static uint64_t hash_of_stack(const struct listing *listing, const struct listed_thread *thread)
{
	frames_t frames = {0};
	uint64_t hash = listing_frames(listing, thread, &frames);
	array_each (frame, &frames) {
		uint32_t parts[] = {(*frame)->function, (*frame)->line.file, (*frame)->line.number};
		hash = map_key_of_bytes(parts, sizeof parts, hash).key;
	}
	array_free(&frames);
	return hash;
}

static struct text_key key_of_group(const struct listing *listing, const struct listed_thread *thread)
{
	bool is_apart = thread->has_crashed || thread->deadlock || thread->lock_waiters || thread->is_outside;
	uint64_t parts[] = {is_apart ? thread->tid : 0,
	                    thread->state,
	                    thread->is_stopped,
	                    thread->has_run_since,
	                    hash_of_stack(listing, thread),
	                    (uintptr_t)thread->wait,
	                    (uintptr_t)thread->why_no_stack};
	return map_key_of_bytes(parts, sizeof parts, 0);
}

static void find_groups(struct listing *listing)
{
	struct group {
		size_t count;
		uint32_t first;
	};
	ARRAY(struct group) groups = {0};
	struct map index = {0};
	array_each (thread, &listing->threads) {
		struct text_key key = key_of_group(listing, thread);
		struct group *group = array_intern(&groups, &index, key.key, key.subkey, {0, UINT32_MAX});
		*group = (struct group){group->count + 1, (uint32_t)min_u64(group->first, thread->tid)};
	}
	array_each (thread, &listing->threads) {
		struct text_key key = key_of_group(listing, thread);
		const struct group *group = array_intern(&groups, &index, key.key, key.subkey, {0});
		thread->alike = group->count;
		thread->first_alike = group->first;
	}
	array_free(&groups);
	map_free(&index);
}

static void mark_runtimes_tasks(struct listing *listing)
{
	const struct profile *profile = listing->profile;
	struct own_code code = own_code_of(profile);
	array_each (row, &profile->rows) {
		struct listed_thread *thread = find_thread(listing, (uint32_t)profile->threads.items[row->thread].tid);
		if (thread)
			thread->is_idle = is_task_tid(thread->tid) && own_code_is_only_go_runtime(&code, row->node);
	}
	own_code_free(&code);
}

// What is most likely to explain a hang comes first, and a pool of idle threads last.
static uint64_t rank_of(const struct listed_thread *thread)
{
	enum { CRASHED, DEADLOCKED, HOLDER, WANTS_LOCK, RUNNING, OTHER, OUTSIDE, TASK, IDLE_TASK };
	uint64_t rank = is_task_tid(thread->tid)                     ? (thread->is_idle ? IDLE_TASK : TASK)
	                : thread->has_crashed                        ? CRASHED
	                : thread->deadlock                           ? DEADLOCKED
	                : thread->is_outside                         ? OUTSIDE
	                : thread->lock_waiters                       ? HOLDER
	                : !thread->wait                              ? RUNNING
	                : wait_objects[thread->wait->object].is_lock ? WANTS_LOCK
	                                                             : OTHER;
	return rank << 32 | (thread->deadlock ? thread->place_in_deadlock : thread->alike);
}

static int by_rank(const void *left, const void *right)
{
	const struct listed_thread *a = left, *b = right;
	return rank_of(a) != rank_of(b)           ? compare_u64(rank_of(a), rank_of(b))
	       : a->first_alike != b->first_alike ? compare_u64(a->first_alike, b->first_alike)
	                                          : compare_u64(a->tid, b->tid);
}

static void explain_incomplete_stacks(const struct listing *listing)
{
	struct profile *profile = listing->profile;
	frames_t frames = {0};
	array_each (thread, &listing->threads)
		if (listing_frames(listing, thread, &frames) == STACK_INCOMPLETE && frames.count &&
		    strcmp(profile->functions.items[frames.items[frames.count - 1]->function].name, MARKER_UNKNOWN) ==
		        0)
			profile_add_note(profile, listing->core_path
			                              ? "some stacks end at an address in no file, as in a JIT's code or "
			                                "after damage to the stack"
			                              : "some stacks end at an address in no file; if that is a JIT's "
			                                "code, have the runtime write a perf map or a jitdump");
	array_free(&frames);
	if (profile->totals[TOTAL_STACKS_NO_FRAME_POINTER] && !listing->core_path)
		profile_add_note(profile, "some stacks end for lack of a register that a blocked thread does not show; "
		                          "a core has them all, but gcore stops the process to make one");
}

void listing_fill(struct listing *listing, const struct snapshot *snapshot)
{
	add_threads(listing, snapshot);
	array_each (remark, &snapshot->remarks) {
		struct listed_thread *thread = find_thread(listing, remark->tid);
		if (thread) {
			thread->is_stopped = remark->is_stopped;
			thread->has_run_since = remark->has_run_since;
			thread->why_no_stack = profile_text(listing->profile, remark->why_no_stack);
		}
	}
	explain_incomplete_stacks(listing);
	mark_holders(listing);
	mark_deadlocks(listing);
	mark_runtimes_tasks(listing);
	find_groups(listing);
	array_sort(&listing->threads, by_rank);
	array_each (thread, &listing->threads)
		map_put(&listing->positions, thread->tid, 0, (uint64_t)(thread - listing->threads.items) + 1);
}

void listing_free(struct listing *listing)
{
	array_free(&listing->threads);
	map_free(&listing->positions);
}

enum stack_end listing_frames(const struct listing *listing, const struct listed_thread *thread,
                              frames_t *frames)
{
	const struct profile *profile = listing->profile;
	frames->count = 0;
	for (uint32_t stack = thread->stack; stack; stack = profile->stacks.items[stack].caller)
		for (uint32_t frame = profile->stacks.items[stack].frame; frame;
		     frame = profile->frames.items[frame].inlined_into)
			array_push(frames, &profile->frames.items[frame]);
	if (!frames->count)
		return STACK_INCOMPLETE;
	const struct function *root = &profile->functions.items[frames->items[frames->count - 1]->function];
	enum stack_end end = root->kind != FUNCTION_MARKER                ? STACK_WHOLE
	                     : strcmp(root->name, MARKER_TRUNCATED) == 0  ? STACK_TRUNCATED
	                     : strcmp(root->name, MARKER_INCOMPLETE) == 0 ? STACK_INCOMPLETE
	                                                                  : STACK_WHOLE;
	frames->count -= end != STACK_WHOLE;
	return end;
}
