// Contended monitors: how long threads waited for each, and who had it when they began to.
#include "report/runtime/gathering.h"

void locks_take_symbol(struct runtime *runtime, const struct runtime_event *event, const char *class)
{
	size_t count = runtime->lock_classes.count;
	uint32_t index = array_intern_index(&runtime->lock_classes, &runtime->gathering->indexes,
	                                    map_key_of_text(class, 0).key, INDEX_LOCK_CLASS, {0});
	if (index == count)
		runtime_set_text(runtime, &runtime->lock_classes.items[index].name, class);
	uint32_t holder = event->size ? runtime_thread(runtime, event->size) : 0;
	current_thread(runtime)->announced = (struct monitor_details){event->id, index + 1, holder};
}

// mprof-report knows a lock by its object's address, and so takes one that has moved for another.
static void begin_wait(struct runtime *runtime, const struct runtime_event *event,
                       struct monitor_details details)
{
	uint32_t trace = trace_of_event(runtime, event);
	struct map *indexes = &runtime->gathering->indexes;
	// Mono gives the address of a monitor that is no more to a later one.
	uint64_t of_class = (uint64_t)details.class << 32 | INDEX_MONITOR;
	struct lock *lock =
	    details.identity && !runtime->request.counts_addresses
	        ? array_intern(&runtime->locks, indexes, details.identity, of_class,
	                       {details.identity, .class = details.class})
	        : array_intern(&runtime->locks, indexes, event->object, INDEX_LOCK, {event->object});
	struct runtime_thread *thread = current_thread(runtime);
	lock->contentions++;
	thread->awaited_lock = (uint32_t)(lock - runtime->locks.items);
	thread->awaited_holder = details.holder;
	thread->wait_began = event->time;
	thread->wait_trace = trace;
	trace_tally(runtime, tally_owner(TALLY_LOCK, thread->awaited_lock), trace, 1);
}

static void end_wait(struct runtime *runtime, uint64_t time)
{
	struct runtime_thread *thread = current_thread(runtime);
	if (!thread->awaited_lock)
		return;
	struct lock *lock = &runtime->locks.items[thread->awaited_lock];
	uint64_t length = saturating_sub(min_u64(time, runtime->to), thread->wait_began);
	lock->wait_time += length;
	lock->longest_wait = max_u64(lock->longest_wait, length);
	if (thread->awaited_holder)
		array_intern(&runtime->lock_holders, &runtime->gathering->indexes,
		             (uint64_t)thread->awaited_lock << 32 | thread->awaited_holder, INDEX_LOCK_HOLDER,
		             {0, thread->awaited_lock, thread->awaited_holder})
		    ->time += length;
	thread->awaited_lock = 0;
	if (runtime->request.weight == WEIGHT_LOCK_WAITS)
		trace_weigh(runtime, thread->wait_trace, thread->wait_began, length);
}

void locks_take(struct runtime *runtime, const struct runtime_event *event, bool is_chosen)
{
	struct monitor_details details = current_thread(runtime)->announced;
	current_thread(runtime)->announced = (struct monitor_details){0};
	if (event->kind != MONITOR_CONTENDED)
		end_wait(runtime, event->time);
	if (!is_chosen || event->kind > MONITOR_FAILED)
		return;
	runtime->monitor_events[event->kind]++;
	if (event->kind == MONITOR_CONTENDED)
		begin_wait(runtime, event, details);
}

static int by_lock_and_time(const void *left, const void *right)
{
	const struct lock_holder *a = left, *b = right;
	return a->lock != b->lock   ? compare_u64(a->lock, b->lock)
	       : a->time != b->time ? compare_u64(b->time, a->time)
	                            : strcmp(a->name, b->name);
}

// The threads of a pool have one name, and count as one holder.
static void merge_holders(struct runtime *runtime)
{
	__typeof__(runtime->lock_holders) merged = {0};
	struct map index = {0};
	array_each (holder, &runtime->lock_holders) {
		const char *name = runtime->threads.items[holder->thread].name;
		name = name && *name ? name : "(no name)";
		struct text_key key = map_key_of_text(name, holder->lock);
		array_intern(&merged, &index, key.key, key.subkey, {0, holder->lock, holder->thread, name})->time +=
		    holder->time;
	}
	array_free(&runtime->lock_holders);
	runtime->lock_holders = merged;
	map_free(&index);
}

void locks_finish(struct runtime *runtime)
{
	merge_holders(runtime);
	array_sort(&runtime->lock_holders, by_lock_and_time);
	array_each (holder, &runtime->lock_holders) {
		struct lock *lock = &runtime->locks.items[holder->lock];
		if (!lock->holder_count++)
			lock->first_holder = (uint32_t)(holder - runtime->lock_holders.items);
	}
}

const char *lock_class_name(const struct runtime *runtime, const struct lock *lock)
{
	return lock->class ? runtime->lock_classes.items[lock->class - 1].name : NULL;
}
