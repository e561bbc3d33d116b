// Hands what no agent will reach to the ring engine, before it starts. The collector would find it later by
// itself, but too late for a brief one.
#include <sched.h>

#include "runtime-hooks/agent/preload/preload.h"

void handover_before_exec(enum program_kind kind)
{
	if (program_starts_in_ring(kind) && preload.link[LINK_HAS_RING] && !preload.is_sandboxed)
		agent_ask_for_ring(RING_FROM_EXEC, link_wake);
}

// Some programs enter namespaces thousands of times a second.
static void ask_unless_answered(enum ring_wish wish, uint64_t flags)
{
	static THREAD_LOCAL struct {
		long tid;
		uint64_t time;
	} asked[RING_FOR_THREADS];
	static _Atomic bool has_left_network;
	if (preload.is_sandboxed || !agent_is_running())
		return;
	bool leaves_network = flags & CLONE_NEWNET && !atomic_exchange(&has_left_network, true);
	long tid = raw_syscall(SYS_gettid);
	uint64_t now = agent_now();
	bool is_answered = asked[wish].tid == tid && now - asked[wish].time < RING_ANSWER_HOLDS_FOR;
	if (!leaves_network && (is_answered || !preload.link[LINK_HAS_RING]))
		return;
	agent_ask_for_ring(wish, leaves_network ? link_leave_network : link_wake);
	asked[wish].tid = tid;
	asked[wish].time = agent_now();
}

// A new user namespace may not map the collector's user, whom the agent then cannot tell from an impostor.
void handover_before_unshare(uint64_t flags)
{
	if (flags & (CLONE_NEWNET | CLONE_NEWUSER))
		ask_unless_answered(RING_FROM_EXEC, flags);
}

// A child with memory of its own has no agent, nor a channel through which to ask for itself.
void handover_before_clone(uint64_t flags)
{
	if (flags & CLONE_VM)
		handover_before_unshare(flags);
	else
		ask_unless_answered(RING_FOR_CHILDREN, flags);
}

WRAPPER(int, unshare, int flags)
{
	handover_before_unshare((unsigned)flags);
	return next()->unshare(flags);
}

// With a type of 0, the descriptor may be any namespace's.
WRAPPER(int, setns, int descriptor, int type)
{
	handover_before_unshare(type ? (unsigned)type : CLONE_NEWNET);
	return next()->setns(descriptor, type);
}

WRAPPER(int, clone, int (*function)(void *), void *stack, int flags, void *argument, void *parent_tid,
        void *tls, void *child_tid)
{
	handover_before_clone((unsigned)flags);
	return next()->clone(function, stack, flags, argument, parent_tid, tls, child_tid);
}

// The library gets a libc of its own, whose threads pass no wrapper. The tail call leaves the caller's RUNPATH
// in force.
WRAPPER(void *, dlmopen, long list, const char *path, int flags)
{
	if (list && preload.link[LINK_HAS_RING] && !preload.is_sandboxed)
		agent_ask_for_ring(RING_FOR_THREADS, link_wake);
	return next()->dlmopen(list, path, flags);
}
