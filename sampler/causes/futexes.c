// Tells apart the things that are built on a futex. The stack says which it is, and only then is its memory
// read.
#include <inttypes.h>
#include <linux/futex.h>
#include <stdio.h>

#include "base/system/maps.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/causes/state.h"
#include "unwind/symbols/data_symbols.h"
#include "unwind/symbols/demangle.h"

// The offset is 32 from glibc 2.41 on. It only serves to name the object, which its futex word finds anyway.
enum { FRAMES_SEARCHED = 6, LARGEST_JOIN_STATE = 3, LARGEST_FRAMES_OF_LIBC = 256, CONDITION_FUTEX_OFFSET = 40 };

enum role {
	ROLE_OTHER = 1,
	ROLE_PTHREAD_MUTEX,
	ROLE_PTHREAD_RWLOCK,
	ROLE_PTHREAD_CONDITION,
	ROLE_PTHREAD_JOIN,
	ROLE_SEMAPHORE,
	ROLE_BARRIER,
	ROLE_LIBCS_OWN_LOCK,
	ROLE_MUTEX,
	ROLE_RWLOCK,
	ROLE_CONDITION,
};

static enum role role_of_symbol(const char *symbol)
{
	static const struct {
		const char *text;
		enum role role;
	} starts[] = {{"pthread_mutex_", ROLE_PTHREAD_MUTEX},
	              {"mtx_lock", ROLE_PTHREAD_MUTEX},
	              {"mtx_timedlock", ROLE_PTHREAD_MUTEX},
	              {"pthread_rwlock_", ROLE_PTHREAD_RWLOCK},
	              {"pthread_cond_", ROLE_PTHREAD_CONDITION},
	              {"cnd_wait", ROLE_PTHREAD_CONDITION},
	              {"cnd_timedwait", ROLE_PTHREAD_CONDITION},
	              {"ZNSt18condition_variable4wait", ROLE_PTHREAD_CONDITION},
	              {"pthread_join", ROLE_PTHREAD_JOIN},
	              {"pthread_timedjoin", ROLE_PTHREAD_JOIN},
	              {"pthread_clockjoin", ROLE_PTHREAD_JOIN},
	              {"sem_wait", ROLE_SEMAPHORE},
	              {"sem_timedwait", ROLE_SEMAPHORE},
	              {"sem_clockwait", ROLE_SEMAPHORE},
	              {"new_sem_wait", ROLE_SEMAPHORE},
	              {"pthread_barrier_wait", ROLE_BARRIER},
	              {"lll_lock_wait_private", ROLE_LIBCS_OWN_LOCK}},
	  // Rust's std, as either of its manglings has them.
	    parts[] = {{"5Mutex14lock_contended", ROLE_MUTEX},    {"6RwLock14read_contended", ROLE_RWLOCK},
	               {"6RwLock15write_contended", ROLE_RWLOCK}, {"7Condvar4wait", ROLE_CONDITION},
	               {"6Thread4join", ROLE_PTHREAD_JOIN},       {"7Condvar12wait_timeout", ROLE_CONDITION}};
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (text_starts_with(symbol + strspn(symbol, "_"), starts[i].text))
			return starts[i].role;
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		if (strstr(symbol, parts[i].text))
			return parts[i].role;
	return ROLE_OTHER;
}

// A function of libc that ends in a tail call has no frame, but its caller's call still names it.
static enum role role_of_frame(const struct process *process, const struct frame *frame, bool is_caller)
{
	const struct code_range *range = space_find(&process->space, frame->address);
	if (!range || !range->code->image)
		return ROLE_OTHER;
	int64_t displacement;
	uint64_t offset = frame->address + 1 - range->bias;
	const struct symbol *callee =
	    is_caller && code_call_before(range->code, offset, &displacement) == CALL_DIRECT
	        ? symbols_find(range->code->image, offset + (uint64_t)displacement)
	        : NULL;
	enum role role = callee ? role_of_symbol(callee->name) : ROLE_OTHER;
	return role != ROLE_OTHER ? role : role_of_symbol(process_symbol_of_frame(process, frame));
}

static enum role role_of_stack(struct causes *causes, const struct blocked_thread *blocked)
{
	enum role role = ROLE_OTHER;
	for (size_t i = 0; i < min_u64(blocked->walk->count, FRAMES_SEARCHED) && role == ROLE_OTHER; i++) {
		const struct frame *frame = &blocked->walk->frames[i];
		role = (enum role)map_get(&causes->roles, frame->place, 0);
		if (!role)
			map_put(&causes->roles, frame->place, 0,
			        role = role_of_frame(blocked->thread->process, frame, i > 0));
	}
	return role;
}

static char *describe_address(const struct process *process, uint64_t word, uint64_t start)
{
	const struct code_range *module = process_module_of_data(process, word);
	if (!module)
		return must_format("0x%" PRIx64, start);
	const struct symbol *symbol = data_symbols_find(module->code->image, word - module->bias);
	if (!symbol)
		return must_format("%s+0x%" PRIx64, text_file_name(module->code->image->path), start - module->bias);
	uint64_t offset = saturating_sub(start - module->bias, symbol->start);
	char *name = demangle(symbol->name), *result = must_format(offset ? "%s+0x%" PRIx64 : "%s", name, offset);
	free(name);
	return result;
}

// The futex word lies inside the object, which begins at `start`.
static void name_object(struct causes *causes, const struct process *process, struct wait_cause *cause,
                        uint64_t start)
{
	char *name = map_get_pointer(&causes->lock_names, start, process->id);
	if (!name)
		map_put_pointer(&causes->lock_names, start, process->id,
		                name = describe_address(process, cause->address, start));
	snprintf(cause->name, sizeof cause->name, "%s", name);
}

// The inode of the shared mapping that has this address or this inode, or 0.
static uint64_t find_shared_mapping(int tid, uint64_t address, uint64_t inode)
{
	struct maps maps;
	struct mapping mapping;
	uint64_t found = 0;
	for (maps_open(&maps, tid); !found && maps_next(&maps, &mapping);)
		if (mapping.access[3] == 's' &&
		    (mapping.inode == inode || (address >= mapping.start && address < mapping.end)))
			found = mapping.inode;
	maps_close(&maps);
	return found;
}

// The id may be that of a thread that has ended, or is in another namespace. So whoever has it now has to have
// the lock's memory too.
static struct wait_party holder_outside(const struct thread *waiter, const struct wait_cause *cause,
                                        uint32_t tid)
{
	uint64_t inode = find_shared_mapping(waiter->task, cause->address, 0);
	int pid =
	    inode && find_shared_mapping((int)tid, 0, inode) ? (int)process_status_number((int)tid, "\nTgid:") : 0;
	if (!pid)
		return (struct wait_party){0};
	struct wait_party party = party_of_process(RELATION_HOLDER, waiter->process->collector, pid);
	party.tid = tid;
	return party;
}

// A lock in shared memory may be held in another process. Its holder may also have ended.
static struct wait_party holder_with_id(struct thread *waiter, const struct wait_cause *cause, uint32_t tid)
{
	struct thread *holder = tid ? thread_by_own_id(waiter->process, tid) : NULL;
	bool is_shared = !(cause->call.arguments[1] & FUTEX_PRIVATE_FLAG),
	     has_our_pids = process_own_pid(waiter->process) == (uint32_t)waiter->process->pid;
	if (tid && !holder && is_shared && has_our_pids)
		array_each (process, &waiter->process->collector->processes)
			holder =
			    holder || (*process)->has_other_pids ? holder : map_get_pointer(&(*process)->threads, tid, 0);
	if (tid && !holder && is_shared && has_our_pids && waiter->process->collector->setup.is_snapshot)
		return holder_outside(waiter, cause, tid);
	if (tid && !holder && !is_shared && has_our_pids)
		return (struct wait_party){RELATION_HOLDER, (uint32_t)waiter->process->pid, tid};
	return party_of_thread(RELATION_HOLDER, holder);
}

// glibc's has its owner 8 bytes in. Its futex word is 1 or 2, or for a robust or priority-inheriting one, the
// owner again. musl's word is none of those.
static struct wait_party find_mutex_holder(struct thread *waiter, const struct wait_cause *cause)
{
	struct {
		uint32_t word, recursions, owner;
	} mutex;
	bool is_held = thread_read_memory(waiter, cause->address, &mutex, sizeof mutex) &&
	               (mutex.word == 1 || mutex.word == 2 || (mutex.word & FUTEX_TID_MASK) == mutex.owner);
	return holder_with_id(waiter, cause, is_held && mutex.owner <= FUTEX_TID_MASK ? mutex.owner : 0);
}

// glibc's knows its writer, but none of its readers.
static struct wait_party find_writer(struct thread *waiter, const struct wait_cause *cause)
{
	uint32_t writer;
	bool is_read =
	    thread_read_memory(waiter, cause->detail + (cause->call.is_i386 ? 28 : 24), &writer, sizeof writer);
	return holder_with_id(waiter, cause, is_read && writer <= FUTEX_TID_MASK ? writer : 0);
}

// glibc waits on one of three words: the readers at 0, the phase at 8, or the writers at 12. The last two are
// expected to be 2 or 3. musl's values have the top bit set.
static uint64_t describe_rwlock(struct wait_cause *cause, uint32_t expected)
{
	uint64_t start = cause->address % 8 ? cause->address - 12
	                 : expected <= 3    ? cause->address - 8
	                                    : cause->address;
	// A 32-bit one need not be aligned to 8, so its words cannot be told apart.
	if (expected <= INT32_MAX && !cause->call.is_i386)
		cause->find_holder = find_writer;
	return cause->detail = start;
}

// The word lies in libc's record of the joined thread. Most versions keep the thread's id there.
static bool describe_join(struct thread *waiter, struct wait_cause *cause, uint32_t expected, bool is_sure)
{
	struct thread *joined = thread_by_own_id(waiter->process, expected);
	joined = joined && thread_has_handle(joined, cause->address) ? joined : NULL;
	if (!joined && is_sure)
		map_each (entry, &waiter->process->threads)
			joined = !joined && thread_has_handle((struct thread *)entry->value, cause->address)
			             ? (struct thread *)entry->value
			             : joined;
	if (!joined && !is_sure)
		return false;
	cause->wait.objects = WAIT_ON_THREAD;
	cause->wait.object = OBJECT_THREAD;
	cause->wait.other = party_of_thread(RELATION_AWAITED, joined);
	// The collector has not heard of it yet. From glibc 2.43, the word is a small state.
	struct process *process = waiter->process;
	bool logs_own_ids = process->channel || process_own_pid(process) == (uint32_t)process->pid;
	if (!joined && logs_own_ids && expected > LARGEST_JOIN_STATE)
		cause->wait.other = (struct wait_party){RELATION_AWAITED, (uint32_t)waiter->process->pid, expected};
	return true;
}

// Returns where the object begins.
static uint64_t describe_by_role(struct wait_cause *cause, enum role role)
{
	unsigned operation = (unsigned)cause->call.arguments[1] & (unsigned)FUTEX_CMD_MASK;
	uint32_t expected = (uint32_t)cause->call.arguments[2];
	static const enum wait_object objects[] = {
	    [ROLE_OTHER] = OBJECT_FUTEX,           [ROLE_PTHREAD_MUTEX] = OBJECT_MUTEX,
	    [ROLE_PTHREAD_RWLOCK] = OBJECT_RWLOCK, [ROLE_PTHREAD_CONDITION] = OBJECT_CONDITION,
	    [ROLE_SEMAPHORE] = OBJECT_SEMAPHORE,   [ROLE_BARRIER] = OBJECT_BARRIER,
	    [ROLE_LIBCS_OWN_LOCK] = OBJECT_MUTEX,  [ROLE_MUTEX] = OBJECT_MUTEX,
	    [ROLE_RWLOCK] = OBJECT_RWLOCK,         [ROLE_CONDITION] = OBJECT_CONDITION};
	// musl's condition variable has each waiter sleep on a word in its innermost frames, expecting 2.
	bool is_musls = cause->address - cause->call.sp < LARGEST_FRAMES_OF_LIBC;
	// A wait on glibc's ends by taking its mutex again.
	bool is_like_mutex = operation == FUTEX_LOCK_PI ||
	                     (operation == FUTEX_WAIT && (expected == 2 || (expected & FUTEX_WAITERS)));
	if (role == ROLE_PTHREAD_CONDITION && is_like_mutex && !is_musls)
		role = ROLE_PTHREAD_MUTEX;
	cause->wait.object = objects[role];
	switch (role) {
	case ROLE_PTHREAD_MUTEX: cause->find_holder = find_mutex_holder; return cause->address;
	case ROLE_PTHREAD_RWLOCK: return describe_rwlock(cause, expected);
	case ROLE_PTHREAD_CONDITION:
		return is_musls ? cause->address : waker_key_of_futex(cause->address) - CONDITION_FUTEX_OFFSET;
	case ROLE_BARRIER: return cause->address - sizeof expected;
	default: return cause->address;
	}
}

void describe_futex(struct causes *causes, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	struct thread *thread = blocked->thread;
	struct process *process = thread->process;
	const uint64_t *arguments = blocked->call->arguments;
	uint32_t expected = (uint32_t)arguments[2];
	enum role role = role_of_stack(causes, blocked);
	cause->address = arguments[0];
	bool may_be_join = role == ROLE_PTHREAD_JOIN || (role == ROLE_OTHER && expected);
	bool is_join = may_be_join && describe_join(thread, cause, expected, role == ROLE_PTHREAD_JOIN);
	if (!is_join)
		name_object(causes, process, cause, describe_by_role(cause, role));
	cause->needs_other = (is_join || cause->find_holder) && !cause->wait.has_timeout;
	const struct runtime_reader *const *readers = causes->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++)
		if (readers[i]->explain_wait && readers[i]->explain_wait(&process->of_runtime[i], blocked, cause))
			break;
	// A runtime may have found that the wait is for an end, or for a time.
	if (!is_join && cause->wait.other.relation != RELATION_AWAITED && cause->wait.objects != WAIT_ON_TIMER)
		wakers_watch(causes, cause, process->pid, waker_key_of_futex(arguments[0]));
}
