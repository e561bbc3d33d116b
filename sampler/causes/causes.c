#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/system/proc.h"
#include "sampler/causes/state.h"
#include "sampler/target/i386_calls.h"
#include "sampler/target/target.h"

#define SWEEP_INTERVAL SECOND
#define LONGEST_WAKE (5 * MILLISECOND)
#define ENDPOINT_KEPT_FOR (3 * SECOND)

static const char *const call_names[] = {
#include "system_call_names.inc"
};

static void name_by_path(struct thread *thread, struct wait_cause *cause, uint64_t address)
{
	// The end of its page may be the end of its mapping.
	enum { PAGE = 4096 };
	size_t size = sizeof cause->name - 1, in_page = min_u64(PAGE - address % PAGE, size);
	size_t got = target_read_memory(thread->task, address, cause->name, in_page);
	got +=
	    target_read_memory(thread->task, address + in_page, cause->name + got, got == in_page ? size - got : 0);
	cause->name[got] = 0;
	cause->wait.object = OBJECT_FILE;
}

static void describe_path(UNUSED struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	name_by_path(thread, cause, cause->call.arguments[0]);
}

static void describe_path_at(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	name_by_path(thread, cause, cause->call.arguments[1]);
	if (!*cause->name)
		describe_reading(causes, thread, cause);
}

// That is pause(), on a CPU that has no such call.
static void describe_ppoll(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	if (!cause->call.arguments[1] && !cause->call.arguments[2])
		cause->wait.objects = WAIT_ON_SIGNAL;
	else
		describe_poll(causes, thread, cause);
}

// By name, since the set of calls differs from one CPU to the next.
static const struct call_kind_of_wait {
	const char *names;
	unsigned objects; // 0 if the descriptors tell
	describer *describe;
} kinds_of_call[] = {
    {" futex futex_waitv futex_wait semop semtimedop ", WAIT_ON_LOCK},
    {" nanosleep clock_nanosleep ", WAIT_ON_TIMER},
    {" epoll_wait epoll_pwait epoll_pwait2 ", 0, describe_epoll},
    {" poll ", 0, describe_poll},
    {" ppoll ", 0, describe_ppoll},
    {" select pselect6 ", 0, describe_select},
    {" read readv pread64 preadv preadv2 ioctl ", 0, describe_reading},
    {" write writev pwrite64 pwritev pwritev2 sendfile vmsplice ", 0, describe_writing},
    {" splice tee copy_file_range ", 0, describe_splice},
    {" accept accept4 connect recvfrom recvmsg recvmmsg ", WAIT_ON_SOCKET, describe_reading},
    {" sendto sendmsg sendmmsg ", WAIT_ON_SOCKET, describe_writing},
    {" flock ", WAIT_ON_LOCK, describe_flock},
    {" fcntl ", WAIT_ON_LOCK, describe_fcntl},
    {" wait4 ", WAIT_ON_CHILD, describe_wait4},
    {" waitid ", WAIT_ON_CHILD, describe_waitid},
    {" vfork clone clone3 ", WAIT_ON_CHILD, describe_vfork},
    {" pause rt_sigsuspend rt_sigtimedwait ", WAIT_ON_SIGNAL},
    {" fsync fdatasync syncfs sync_file_range fallocate ftruncate fstat getdents64 ", WAIT_ON_FILE,
     describe_reading},
    {" open creat truncate stat lstat readlink rename unlink mkdir rmdir access execve ", WAIT_ON_FILE,
     describe_path},
    {" openat openat2 newfstatat statx readlinkat renameat renameat2 unlinkat mkdirat faccessat faccessat2 ",
     WAIT_ON_FILE, describe_path_at},
    {" sync msync io_getevents io_submit ", WAIT_ON_FILE},
};

// As the 64-bit call is named, or "".
static const char *name_of_call(const struct system_call *call, char *shown, size_t size)
{
	const char *name = (size_t)call->number < COUNT_OF(call_names) ? call_names[call->number] : NULL;
	if (RUNS_I386 && call->is_i386)
		name = i386_call_name(call);
	if (name)
		snprintf(shown, size, "%s", name);
	else
		snprintf(shown, size, "system call %d", (int)call->number);
	return !name ? "" : RUNS_I386 && call->is_i386 ? i386_call_twin(name) : name;
}

// Returns the name of the call.
static const char *describe(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	char padded[48];
	const char *name = name_of_call(&cause->call, cause->wait.call, sizeof cause->wait.call);
	snprintf(padded, sizeof padded, " %s ", name);
	const struct call_kind_of_wait *kind = kinds_of_call, *end = kinds_of_call + COUNT_OF(kinds_of_call);
	while (kind < end && !strstr(kind->names, padded))
		kind++;
	cause->is_incomplete = false;
	if (kind < end && kind->describe)
		kind->describe(causes, thread, cause);
	if (kind < end && kind->objects)
		cause->wait.objects = kind->objects;
	return name;
}

static void sweep(struct causes *causes, uint64_t now)
{
	ARRAY(struct map_entry) unused = {0};
	map_each (entry, &causes->endpoints)
		if (now - ((struct endpoint *)entry->value)->last_used > ENDPOINT_KEPT_FOR)
			array_push(&unused, *entry);
	array_each (entry, &unused) {
		map_remove(&causes->endpoints, entry->key, entry->subkey);
		free((void *)entry->value);
	}
	array_free(&unused);
	// A library can be unloaded, and a namespace has to be let go of.
	map_free_with_values(&causes->lock_names);
	map_free_with_values(&causes->descriptor_sets);
	map_free(&causes->roles);
	networks_free(causes);
	causes->swept_at = now;
}

struct causes *causes_create(struct collector *collector)
{
	struct causes *causes = must_new(struct causes);
	causes->collector = collector;
	return causes;
}

void causes_free(struct causes *causes)
{
	sweep(causes, UINT64_MAX);
	map_free(&causes->endpoints);
	open_files_free(&causes->of_recording);
	open_files_free(&causes->of_others);
	free(causes);
}

// A shell or make leaves SIGCHLD blocked but for such a call.
static bool lets_signals_in(const char *name, const struct wait_cause *cause)
{
	return (cause->wait.objects & WAIT_ON_SIGNAL) ||
	       (strcmp(name, "pselect6") == 0 && cause->call.arguments[5]) ||
	       (strcmp(name, "ppoll") == 0 && cause->call.arguments[3]);
}

static bool has_timeout(const char *name, const uint64_t *arguments)
{
	static const struct {
		const char *name;
		uint8_t argument;
		bool is_pointer;
	} timeouts[] = {
	    {"futex", 3, true},          {"poll", 2},       {"ppoll", 2, true}, {"select", 4, true},
	    {"pselect6", 4, true},       {"epoll_wait", 3}, {"epoll_pwait", 3}, {"epoll_pwait2", 3, true},
	    {"rt_sigtimedwait", 2, true}};
	for (size_t i = 0; i < COUNT_OF(timeouts); i++)
		if (strcmp(name, timeouts[i].name) == 0)
			return timeouts[i].is_pointer ? arguments[timeouts[i].argument] != 0
			                              : (int)arguments[timeouts[i].argument] >= 0;
	return false;
}

static bool is_runtimes_signal_wait(const struct causes *causes, const struct blocked_thread *blocked,
                                    struct wait_cause *cause)
{
	const struct runtime_reader *const *readers = causes->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++)
		if (readers[i]->explain_signal_wait &&
		    readers[i]->explain_signal_wait(&blocked->thread->process->of_runtime[i], blocked, cause))
			return true;
	return false;
}

void causes_begin(struct causes *causes, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	struct thread *thread = blocked->thread;
	long number = blocked->call->number;
	*cause = (struct wait_cause){.call = *blocked->call, .began = clock_now()};
	if (cause->began - causes->swept_at > SWEEP_INTERVAL)
		sweep(causes, cause->began);
	cause->wait.kind = number == NO_SYSTEM_CALL        ? WAIT_PAGE_FAULT_OR_STOP
	                   : number == UNKNOWN_SYSTEM_CALL ? WAIT_UNKNOWN
	                                                   : WAIT_SYSTEM_CALL;
	if (cause->wait.kind != WAIT_SYSTEM_CALL)
		return;
	const char *name = describe(causes, thread, cause);
	cause->wait.has_timeout = has_timeout(name, cause->call.arguments);
	if (strcmp(name, "futex") == 0)
		describe_futex(causes, blocked, cause);
	else if (strcmp(name, "rt_sigsuspend") == 0 && is_runtimes_signal_wait(causes, blocked, cause))
		return;
	cause->is_for_any_child |= lets_signals_in(name, cause);
	if (cause->is_for_any_child)
		children_note(causes, thread, cause);
	if (cause->find_holder)
		cause->wait.other = cause->find_holder(thread, cause);
}

static bool is_same_party(const struct wait_party *a, const struct wait_party *b)
{
	return a->pid == b->pid && a->tid == b->tid;
}

// A thread that is still blocked a while later was not the one to be woken.
static void forget_waker_of_others(const struct thread *thread, struct wait_cause *cause)
{
	struct task_status status;
	if (cause->waker.relation && clock_now() - cause->waker_seen > LONGEST_WAKE &&
	    read_task_status(thread->process->pid, thread->task, &status) && status.state != 'R')
		cause->waker = (struct wait_party){0};
}

void causes_begin_round(struct causes *causes)
{
	causes->last_lock.process = NULL;
}

// Many threads may wait for one lock.
static struct wait_party holder_of(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	__auto_type last = &causes->last_lock;
	if (cause->wait.object != OBJECT_MUTEX || strcmp(cause->wait.call, "futex") != 0)
		return cause->find_holder(thread, cause);
	if (last->process != thread->process || last->address != cause->call.arguments[0])
		*last =
		    (__typeof__(*last)){thread->process, cause->call.arguments[0], cause->find_holder(thread, cause)};
	return last->holder;
}

bool causes_follow(struct causes *causes, struct thread *thread, struct wait_cause *cause,
                   struct wait_party *earlier)
{
	struct wait_party *other = &cause->wait.other;
	*earlier = *other;
	if (cause->is_for_any_child)
		children_note(causes, thread, cause);
	if (cause->is_incomplete)
		describe(causes, thread, cause);
	struct wait_party holder = cause->find_holder ? holder_of(causes, thread, cause) : *other;
	struct wait_party waker = wakers_take(causes, thread, cause);
	cause->is_released = holder.relation != RELATION_HOLDER &&
	                     (earlier->relation == RELATION_HOLDER || waker.relation || cause->waker.relation);
	if (holder.relation == RELATION_HOLDER) {
		*other = holder;
		return earlier->relation && !is_same_party(earlier, other);
	}
	// So a lock that is free for a moment stays charged to its last holder.
	if (!waker.relation) {
		forget_waker_of_others(thread, cause);
		return false;
	}
	// Whoever releases a mutex has held it until now. Anything else is charged to whoever ends the wait.
	bool is_mutex = wait_objects[cause->wait.object].is_lock && cause->wait.object != OBJECT_RWLOCK;
	bool was_held = earlier->relation == RELATION_HOLDER;
	if (is_mutex || was_held) {
		*earlier = was_held ? *earlier : waker;
		*other = is_mutex ? waker : (struct wait_party){0};
	}
	cause->waker = waker;
	cause->waker_seen = clock_now();
	return is_mutex || was_held;
}

// Any signal can end a sleep, and any thread of the process can wake one that polls a signalfd.
static bool is_woken_by_other_side(const struct thread *thread, const struct wait_cause *cause)
{
	const struct wakeup *wakeup = &thread->wakeup;
	bool is_from_outside = wakeup->waker.pid != (uint32_t)thread->process->pid, is_from_peer = false;
	for (size_t i = 0; i < cause->watch_count; i++)
		is_from_peer |= (uint32_t)cause->watches[i].pid == wakeup->waker.pid;
	if (wakeup->time < cause->began ||
	    (wakeup->is_in_soft_interrupt && !(is_from_peer && (cause->wait.objects & WAIT_ON_SOCKET))))
		return false;
	return cause->wait.objects & WAIT_ON_SIGNAL
	           ? is_from_outside
	           : wait_objects[cause->wait.object].has_other_side && cause->wait.object != OBJECT_CHILD;
}

void causes_take_waker(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	struct wait_party waker = wakers_take(causes, thread, cause);
	if (!waker.relation && (cause->wait.objects & WAIT_ON_SIGNAL))
		waker = wakers_find_signaller(causes, thread, cause);
	if (!waker.relation && is_woken_by_other_side(thread, cause))
		waker = thread->wakeup.waker;
	if (waker.relation) {
		cause->waker = waker;
		cause->waker_seen = clock_now();
	}
}

static void take_ended_child(struct thread *thread, struct wait_cause *cause)
{
	int child = children_find_ended(cause);
	if (child > 0 &&
	    (cause->wait.object == OBJECT_CHILD || process_expects_signal(thread->process->pid, SIGCHLD)))
		cause->wait.other = (struct wait_party){RELATION_AWAITED, (uint32_t)child};
	// What was taken for its only child was not.
	else if (cause->wait.object == OBJECT_CHILD)
		cause->wait.other = (struct wait_party){0};
}

void causes_end(struct causes *causes, struct thread *thread, struct wait_cause *cause, bool is_cut_short)
{
	enum wait_relation known = cause->wait.other.relation;
	if (!is_cut_short && known != RELATION_HOLDER && known != RELATION_AWAITED) {
		causes_take_waker(causes, thread, cause);
		cause->wait.other = cause->waker.relation ? cause->waker : cause->wait.other;
	}
	if (!is_cut_short && cause->is_for_any_child && cause->wait.other.relation != RELATION_WAKER)
		take_ended_child(thread, cause);
	wakers_unwatch(causes, cause);
	array_free(&cause->children);
}

uint32_t causes_log(const struct causes *causes, const struct wait_cause *cause)
{
	struct log_wait wait = cause->wait;
	wait.name = cause->name;
	return log_wait(causes->collector->log, &wait);
}
