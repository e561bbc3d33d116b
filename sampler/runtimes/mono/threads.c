// Mono builds all of its waits on condition variables and semaphores. This tells what each stands for.
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#include "base/text.h"
#include "sampler/runtimes/mono/reader.h"

enum { FRAMES_SEARCHED = 20, CONDITION_SIZE = 48 };

// The innermost managed frame with that text in its name. A precompiled method's may have '_' for all
// punctuation.
static const struct frame *find_frame(const struct blocked_thread *blocked, const char *text)
{
	for (size_t i = 0; i < min_u64(blocked->walk->count, FRAMES_SEARCHED); i++) {
		const char *name = process_symbol_of_frame(blocked->thread->process, &blocked->walk->frames[i]);
		if (strstr(name, text) && !text_starts_with(name, "ves_icall_"))
			return &blocked->walk->frames[i];
		// Whatever Mono calls back, such as a class's constructor, makes waits of its own.
		if (strstr(name, "runtime_invoke"))
			break;
	}
	return NULL;
}

static const struct mono_thread *read_threads(struct mono_copy *copy, const struct thread *waiter)
{
	size_t count = min_u64(copy->summary.thread_count, MONO_MOST_THREADS);
	bool is_read = mono_read(copy->process, copy->address + offsetof(struct mono_state, threads),
	                         array_reserve(&copy->threads, count), count * sizeof(struct mono_thread));
	copy->threads.count = is_read ? count : 0;
	array_each (thread, &copy->threads)
		if (thread->tid == waiter->logged.tid)
			return thread;
	return NULL;
}

static void set_object(struct wait_cause *cause, unsigned kinds, enum wait_object object)
{
	cause->wait.objects = kinds;
	cause->wait.object = object;
	*cause->name = 0;
}

// The poll that found the thread blocked came a moment ago.
static bool is_in_pause(const struct mono_copy *copy, const struct thread *thread,
                        const struct wait_cause *cause)
{
	return copy->summary.stopper != thread->logged.tid &&
	       copy->summary.pause_end > saturating_sub(cause->began, MILLISECOND / 2);
}

static void describe_pause(const struct mono_copy *copy, struct wait_cause *cause)
{
	set_object(cause, cause->wait.objects, OBJECT_GC_PAUSE);
	cause->wait.other =
	    party_of_thread(RELATION_HOLDER, thread_by_own_id(copy->process, (uint32_t)copy->summary.stopper));
}

// Whether a signal came during one. The thread then stands just after the instruction, or at it if the call is
// to be made again.
static bool has_interrupted_system_call(const struct blocked_thread *blocked)
{
	enum { FRAMES_OF_HANDLER = 6, SIZE = HAS_LINK_REGISTER ? 4 : 2 };
	const char *instruction = HAS_LINK_REGISTER ? "\x01\x00\x00\xd4" : "\x0f\x05";
	char code[2 * SIZE];
	for (size_t i = 1; i < min_u64(blocked->walk->count, FRAMES_OF_HANDLER); i++)
		if (thread_read_memory(blocked->thread, blocked->walk->frames[i].address - SIZE, code, sizeof code) &&
		    (memcmp(code, instruction, SIZE) == 0 || memcmp(code + SIZE, instruction, SIZE) == 0))
			return true;
	return false;
}

// Mono stops a thread in native code by a signal, whose handler waits for the next. One that was waiting anyway
// loses no time by that.
static void describe_stop_by_signal(const struct mono_copy *copy, const struct blocked_thread *blocked,
                                    struct wait_cause *cause)
{
	if (has_interrupted_system_call(blocked))
		snprintf(cause->name, sizeof cause->name, "the end of a GC pause, which came during another wait");
	else
		describe_pause(copy, cause);
}

static struct wait_party find_monitor_holder(struct thread *waiter, const struct wait_cause *cause)
{
	monitor_owner_t owner;
	struct thread *holder = thread_read_memory(waiter, cause->detail, &owner, sizeof owner) && owner
	                            ? mono_thread_with_small_id(waiter->process, owner)
	                            : NULL;
	return party_of_thread(RELATION_HOLDER, holder == waiter ? NULL : holder);
}

static void describe_monitor(const struct mono_copy *copy, const struct mono_thread *own,
                             struct wait_cause *cause)
{
	char space[100], class[100];
	mono_read_text(copy->process, own->class_space, space, sizeof space);
	mono_read_text(copy->process, own->class_name, class, sizeof class);
	set_object(cause, WAIT_ON_LOCK, OBJECT_MONITOR);
	snprintf(cause->name, sizeof cause->name, "%s%s%s 0x%" PRIx64, space, *space ? "." : "", class,
	         own->monitor);
	cause->detail = own->monitor;
	cause->find_holder = find_monitor_holder;
	cause->needs_other = !cause->call.arguments[3];
}

// A thread's handle has a count of references, a destructor, and then a list of the condition variables of
// those who join it.
static bool is_joined(const struct mono_copy *copy, const struct mono_thread *thread, uint64_t futex)
{
	uint64_t address, conditions[8];
	struct {
		uint64_t items;
		uint32_t count;
	} list;
	if (!thread->tid ||
	    !mono_read(copy->process, thread->handle + 2 * sizeof address, &address, sizeof address) ||
	    !mono_read(copy->process, address, &list, sizeof list))
		return false;
	size_t count = min_u64(list.count, COUNT_OF(conditions));
	if (!count || !mono_read(copy->process, list.items, conditions, count * sizeof *conditions))
		return false;
	while (count && futex - conditions[count - 1] >= CONDITION_SIZE)
		count--;
	return count;
}

static void describe_join(const struct mono_copy *copy, struct wait_cause *cause)
{
	set_object(cause, WAIT_ON_THREAD, OBJECT_THREAD);
	array_each (thread, &copy->threads) {
		const struct thread *joined = thread_by_own_id(copy->process, (uint32_t)thread->tid);
		if (!joined || !is_joined(copy, thread, cause->address))
			continue;
		cause->wait.other = party_of_thread(RELATION_AWAITED, joined);
		cause->needs_other = !cause->call.arguments[3];
		return;
	}
}

static bool describe_by_caller(struct mono_copy *copy, const struct blocked_thread *blocked,
                               struct wait_cause *cause)
{
	const struct frame *inner = find_frame(blocked, "Threading"), *outer,
	                   *end = blocked->walk->frames + blocked->walk->count;
	const char *call = inner ? process_symbol_of_frame(copy->process, inner) : "";
	if (strstr(call, "SleepInternal")) {
		set_object(cause, WAIT_ON_TIMER, OBJECT_UNKNOWN);
	} else if (strstr(call, "JoinInternal")) {
		describe_join(copy, cause);
	} else if (inner && strstr(call, "Monitor_wait") && (outer = find_frame(blocked, "SpinThenBlockingWait")) &&
	           outer + 1 < end) {
		set_object(cause, WAIT_ON_LOCK, OBJECT_TASK);
		cause->wait.other = mono_find_awaited_task(copy, inner->sp, outer[1].sp);
	} else {
		return false;
	}
	return true;
}

bool mono_explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	// The semaphore on which a thread stops itself lies in its MonoThreadInfo, which is larger than this.
	enum { START_OF_INFO = 512 };
	bool is_for_signal = cause->wait.objects == WAIT_ON_SIGNAL;
	enum wait_object object = cause->wait.object;
	// Without libc's symbols, a semaphore can be a bare futex.
	bool may_be_semaphore = object == OBJECT_SEMAPHORE || object == OBJECT_FUTEX;
	struct mono_copy *copy = is_for_signal || object == OBJECT_CONDITION || may_be_semaphore
	                             ? mono_copy_of(state, blocked->thread->process)
	                             : NULL;
	const struct mono_thread *own = copy ? read_threads(copy, blocked->thread) : NULL;
	if (!own)
		return false;
	bool is_stopped = is_for_signal || (may_be_semaphore && cause->address - own->info < START_OF_INFO);
	if (is_stopped && !is_in_pause(copy, blocked->thread, cause))
		return false;
	if (is_for_signal)
		describe_stop_by_signal(copy, blocked, cause);
	else if (is_stopped)
		describe_pause(copy, cause);
	else if (own->monitor && object == OBJECT_CONDITION)
		describe_monitor(copy, own, cause);
	else
		return object == OBJECT_CONDITION && describe_by_caller(copy, blocked, cause);
	return true;
}
