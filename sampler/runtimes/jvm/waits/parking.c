// Waits in Thread.sleep and in java.util.concurrent, whose parked threads note what they are parked for. A
// cause's address is the waiter's JavaThread, and its detail the number of the lock, below the count of
// collections.
#include <stdio.h>

#include "base/text.h"
#include "sampler/runtimes/jvm/waits/waits.h"

#define CONCURRENT "java.util.concurrent."
#define OWNABLE CONCURRENT "locks.AbstractOwnableSynchronizer"

static uint64_t blocker_of(struct jvm *jvm, uint64_t thread)
{
	return jvm_object_in(jvm, jvm_thread_object(jvm, thread), "java.lang.Thread", "parkBlocker");
}

static uint64_t owner_of(struct jvm *jvm, uint64_t blocker)
{
	return jvm_object_in(jvm, blocker, OWNABLE, "exclusiveOwnerThread");
}

static struct wait_party find_holder(struct thread *waiter, const struct wait_cause *cause)
{
	struct jvm *jvm = jvm_of(waiter->process);
	uint32_t collections = jvm_collections(jvm);
	uint64_t blocker = jvm_is_collecting(jvm) ? 0 : blocker_of(jvm, cause->address);
	struct thread *holder = jvm_thread_of_object(jvm, owner_of(jvm, blocker));
	// A lock has no monitor, so only a wait that outlasts a collection shows where it has gone.
	if (collections != cause->detail >> 32 && !jvm_is_collecting(jvm))
		jvm_object_moved(jvm, blocker, (uint32_t)cause->detail);
	return party_of_thread(RELATION_HOLDER, holder == waiter ? NULL : holder);
}

static enum wait_object object_of_class(const char *name)
{
	static const struct {
		const char *start;
		enum wait_object object;
	} kinds[] = {{CONCURRENT "locks.ReentrantLock$", OBJECT_MUTEX},
	             {CONCURRENT "locks.ReentrantReadWriteLock$", OBJECT_RWLOCK},
	             {CONCURRENT "locks.StampedLock", OBJECT_RWLOCK},
	             {CONCURRENT "Semaphore$", OBJECT_SEMAPHORE},
	             {CONCURRENT "Phaser", OBJECT_BARRIER}};
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (text_starts_with(name, kinds[i].start))
			return kinds[i].object;
	return OBJECT_CONDITION;
}

static bool has_collection_ended(struct thread *waiter, UNUSED const struct wait_cause *cause)
{
	return !jvm_is_collecting(jvm_of(waiter->process));
}

bool jvm_explain_parking(struct jvm *jvm, const struct jvm_record *thread, struct wait_cause *cause)
{
	if (jvm_is_collecting(jvm)) {
		cause->has_changed = has_collection_ended;
		return false;
	}
	uint64_t status = jvm_thread_status(jvm, thread->address);
	if (status & STATUS_SLEEPING) {
		cause->wait.objects = WAIT_ON_TIMER;
		cause->wait.object = OBJECT_UNKNOWN;
		*cause->name = 0;
		return true;
	}
	uint64_t blocker = status & STATUS_PARKED ? blocker_of(jvm, thread->address) : 0;
	struct java_name class = jvm_class_name(jvm, jvm_class_of(jvm, blocker));
	if (!*class.text)
		return false;
	cause->wait.object = object_of_class(class.text);
	if (cause->wait.object == OBJECT_CONDITION && owner_of(jvm, blocker))
		cause->wait.object = OBJECT_MUTEX;
	if (!wait_objects[cause->wait.object].is_lock) {
		snprintf(cause->name, sizeof cause->name, "%.*s", LONGEST_OBJECT_NAME - 1, class.text);
		return true;
	}
	cause->address = thread->address;
	cause->detail = (uint64_t)jvm->collections_before_wait << 32 | jvm_name_object(jvm, cause, blocker, 0);
	cause->find_holder = find_holder;
	cause->needs_other = !cause->wait.has_timeout;
	return true;
}
