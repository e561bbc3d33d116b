// Hands what no agent will reach to the ring engine, before it starts. The collector would find it later by
// itself, but too late for a brief one.
#include <sched.h>

#include "runtime-hooks/agent/preload/preload.h"

void handover_before_exec(enum program_kind kind)
{
	if (program_starts_in_ring(kind) && preload.link[LINK_HAS_RING] && !preload.is_sandboxed)
		agent_ask_for_ring(true, link_wake);
}

// A new user namespace may not map the collector's user, whom the agent then cannot tell from an impostor.
void handover_before_unshare(uint64_t flags)
{
	if (flags & (CLONE_NEWNET | CLONE_NEWUSER) && !preload.is_sandboxed)
		agent_ask_for_ring(true, flags & CLONE_NEWNET ? link_leave_network : link_wake);
}

// Such a child has no channel through which to ask for itself.
void handover_before_clone(uint64_t flags)
{
	handover_before_unshare(flags & CLONE_VM ? flags : flags | CLONE_NEWUSER);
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
	if (list)
		actions_expect_unseen_cancel();
	if (list && preload.link[LINK_HAS_RING] && !preload.is_sandboxed)
		agent_ask_for_ring(false, link_wake);
	return next()->dlmopen(list, path, flags);
}
