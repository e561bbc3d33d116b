// Waits to enter a monitor, and in Object.wait. A cause's address is the ObjectMonitor, and its detail the
// waiter's JavaThread.
#include "base/text.h"
#include "sampler/runtimes/jvm/waits/waits.h"

static uint64_t object_of_monitor(const struct jvm *jvm, uint64_t monitor)
{
	enum { LOCK_BITS = 3, HAS_MONITOR = 2 };
	uint64_t field = jvm_field(jvm, monitor, jvm->layout.monitor_object, WORD);
	uint64_t object =
	    jvm_root(jvm, jvm->layout.monitor_object_is_handle ? jvm_static(jvm, field, WORD) : field, true);
	// The object's first word leads back, unless the collector is at work on it.
	uint64_t mark = jvm_static(jvm, object, WORD);
	bool leads_back =
	    jvm->has_monitor_table ? (mark & LOCK_BITS) == HAS_MONITOR : mark == (monitor | HAS_MONITOR);
	return leads_back ? object : 0;
}

static bool is_at_or_has_on_stack(const struct jvm *jvm, const struct jvm_record *thread, uint64_t address)
{
	uint64_t base = jvm_record_field(thread, jvm->layout.thread_stack_base, WORD);
	return address == thread->address ||
	       base - 1 - address < jvm_record_field(thread, jvm->layout.thread_stack_size, WORD);
}

static bool has_owner_id(const struct jvm *jvm, const struct jvm_record *thread, uint64_t id)
{
	return jvm_record_field(thread, jvm->layout.thread_owner_id, WORD) == id;
}

// The top of a lock stack counts from the start of its thread.
static bool has_on_lock_stack(const struct jvm *jvm, const struct jvm_record *thread, uint64_t object)
{
	const struct jvm_layout *layout = &jvm->layout;
	if (layout->thread_lock_stack == ABSENT)
		return false;
	uint64_t top =
	    jvm_record_field(thread, layout->thread_lock_stack + layout->lock_stack_top, sizeof(uint32_t));
	for (uint64_t at = layout->thread_lock_stack + layout->lock_stack_base; at < min_u64(top, thread->size);
	     at += WORD)
		if (jvm_record_field(thread, at, WORD) == object)
			return true;
	return false;
}

// A thread that took the lock before it had a monitor does not write itself in. The owner is then an address on
// its stack, or from JDK 21 on may be anonymous. From JDK 24 on, any other owner is a thread's id.
static struct thread *find_owner(struct jvm *jvm, uint64_t monitor)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t owner = jvm_field(jvm, monitor, layout->monitor_owner, WORD);
	if (!owner)
		return NULL;
	if (owner != layout->anonymous_owner)
		return jvm_search_threads(
		    jvm, owner, layout->thread_owner_id == ABSENT ? is_at_or_has_on_stack : has_owner_id, owner);
	uint64_t locker = jvm_field(jvm, monitor, layout->monitor_stack_locker, WORD);
	if (locker)
		return jvm_search_threads(jvm, locker, is_at_or_has_on_stack, locker);
	uint64_t object = object_of_monitor(jvm, monitor);
	return object ? jvm_search_threads(jvm, monitor, has_on_lock_stack, object) : NULL;
}

static struct wait_party find_holder(struct thread *waiter, const struct wait_cause *cause)
{
	struct thread *holder = find_owner(jvm_of(waiter->process), cause->address);
	return party_of_thread(RELATION_HOLDER, holder == waiter ? NULL : holder);
}

// notify() does not wake the thread. It moves it to the monitor's queue and changes its status.
static bool was_notified(struct jvm *jvm, const struct wait_cause *cause)
{
	return jvm_field(jvm, cause->address, jvm->layout.monitor_owner, WORD) &&
	       (jvm_thread_status(jvm, cause->detail) & STATUS_AT_MONITOR);
}

static bool has_changed(struct thread *waiter, const struct wait_cause *cause)
{
	struct jvm *jvm = jvm_of(waiter->process);
	return (cause->wait.object == OBJECT_CONDITION && was_notified(jvm, cause)) ||
	       (!*cause->name &&
	        *jvm_class_name(jvm, jvm_class_of(jvm, object_of_monitor(jvm, cause->address))).text);
}

// Whether one of the innermost frames is a method whose name starts so, or has one inlined.
static bool is_in_method(const struct blocked_thread *blocked, const char *name)
{
	enum { FRAMES_SEARCHED = 16 };
	bool is_found = false;
	source_places_t places = {0};
	for (size_t i = 0; i < min_u64(blocked->walk->count, FRAMES_SEARCHED) && !is_found; i++) {
		uint64_t address = blocked->walk->frames[i].address;
		const struct code_range *range = space_find(&blocked->thread->process->space, address);
		if (!range || range->code->image)
			continue;
		is_found = text_starts_with(range->code->name, name);
		source_map_find(cursor_over(range->code->source_map, range->code->source_map_size),
		                address - range->bias, &places);
	}
	array_each (place, &places)
		is_found |= text_starts_with(place->function, name);
	array_free(&places);
	return is_found;
}

// Thread.join waits on the monitor of the thread's object.
static bool explain_join(struct jvm *jvm, const struct blocked_thread *blocked, uint64_t object,
                         struct wait_cause *cause)
{
	struct thread *joined = jvm_thread_of_object(jvm, object);
	if (!joined || !is_in_method(blocked, "java.lang.Thread.join("))
		return false;
	cause->wait.objects = WAIT_ON_THREAD;
	cause->wait.object = OBJECT_THREAD;
	cause->wait.other = party_of_thread(RELATION_AWAITED, joined);
	cause->needs_other = !cause->wait.has_timeout;
	*cause->name = 0;
	return true;
}

bool jvm_explain_monitor(struct jvm *jvm, const struct blocked_thread *blocked, const struct jvm_record *thread,
                         struct wait_cause *cause)
{
	uint64_t pending = jvm_record_field(thread, jvm->layout.thread_pending_monitor, WORD);
	uint64_t monitor = pending ? pending : jvm_record_field(thread, jvm->layout.thread_waiting_monitor, WORD);
	if (!monitor)
		return false;
	uint64_t object = object_of_monitor(jvm, monitor);
	cause->address = monitor;
	cause->detail = thread->address;
	bool is_entering = pending || was_notified(jvm, cause);
	if (!is_entering && explain_join(jvm, blocked, object, cause))
		return true;
	cause->wait.object = is_entering ? OBJECT_MONITOR : OBJECT_CONDITION;
	// A thread that wants to enter may park with a timeout, but only to try again.
	cause->wait.has_timeout &= !is_entering;
	cause->needs_other = cause->cannot_give_up = is_entering;
	cause->find_holder = is_entering ? find_holder : NULL;
	cause->has_changed = has_changed;
	jvm_name_object(jvm, cause, object, monitor);
	return true;
}
