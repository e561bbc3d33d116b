// The agent's handler stays installed whatever the program sets for that signal. What the program set is kept
// here, and carried out for each such signal that is not a sample's. For the signal of cancellation, that is
// libc's own handler.
#include <errno.h>
#include <pthread.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

// Writers alternate between the two, so that a handler never reads half of a change.
static struct sigaction pretended[2];
static _Atomic unsigned changes;

// For the other signals: the handler whose mask was altered, and whether the program had the agent's signal in
// it.
static struct {
	sighandler_t handler;
	bool blocks_agent_signal;
} altered[NSIG];

static _Atomic bool has_small_stacks, avoids_alternate_stacks;

static void handle_signal(int signal, siginfo_t *info, void *context);

static struct sigaction pretended_action(void)
{
	return pretended[changes % 2];
}

static bool is_function(sighandler_t handler)
{
	return handler != SIG_DFL && handler != SIG_IGN;
}

static void set_member(sigset_t *set, int signal, bool is_member)
{
	KERNEL_MASK(*set) = (KERNEL_MASK(*set) & ~signal_bit(signal)) | (is_member ? signal_bit(signal) : 0);
}

static struct sigaction real_action(int signal)
{
	struct kernel_sigaction real = {0};
	raw_syscall(SYS_rt_sigaction, signal, NULL, &real, sizeof real.mask);
	return (struct sigaction){
	    .sa_handler = real.handler, .sa_mask = {{real.mask}}, .sa_flags = (int)real.flags};
}

// For SIG_DFL and SIG_IGN.
static void set_real_disposition(sighandler_t disposition)
{
	raw_syscall(SYS_rt_sigaction, preload.signal, &(struct kernel_sigaction){disposition}, NULL,
	            sizeof(uint64_t));
}

void actions_conceal(void)
{
	agent_install_handler(preload.signal, handle_signal, avoids_alternate_stacks ? 0 : SA_ONSTACK);
}

void actions_avoid_alternate_stacks(void)
{
	if (preload.signal && !preload.is_sandboxed && !atomic_exchange(&avoids_alternate_stacks, true))
		actions_conceal();
}

static void pretend(const struct sigaction *action)
{
	unsigned slot = changes + 1;
	pretended[slot % 2] = *action;
	changes = slot;
}

static void die_of(int signal, const siginfo_t *info, ucontext_t *context)
{
	set_real_disposition(SIG_DFL);
	set_member(&context->uc_sigmask, signal, false);
	raw_syscall(SYS_rt_tgsigqueueinfo, raw_syscall(SYS_getpid), raw_syscall(SYS_gettid), signal, info);
}

// Does what the kernel would have done.
__attribute__((noinline)) static void deliver_to_program(int signal, siginfo_t *info, ucontext_t *context)
{
	struct sigaction action = pretended_action();
	// If it is really blocked there, it got through by the temporary mask of a call such as sigsuspend.
	bool is_blocked = preload_shares_signal() && !sigismember(&context->uc_sigmask, signal) &&
	                  masks_block_agent_signal(&context->uc_sigmask);
	bool is_from_cpu = signal == SIGTRAP && info->si_code > 0;
	if (is_blocked && !is_from_cpu) {
		masks_hold(info, context);
		return;
	}
	masks_note_delivery(context);
	if (is_function(action.sa_handler)) {
		if (!(action.sa_flags & SA_RESTART))
			agent_cancel_restart(context);
		if (action.sa_flags & (int)SA_RESETHAND)
			pretend(&(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = action.sa_flags});
		sigset_t mask = action.sa_mask;
		KERNEL_MASK(mask) |= KERNEL_MASK(context->uc_sigmask);
		if (preload_shares_signal())
			masks_enter_handler(&mask, !(action.sa_flags & SA_NODEFER) || sigismember(&action.sa_mask, signal));
		if ((has_small_stacks || !preload_shares_signal()) && !(action.sa_flags & SA_NODEFER))
			set_member(&mask, signal, true);
		deliveries.to_program++;
		raw_restore_signals(KERNEL_MASK(mask));
		action.sa_sigaction(signal, info, context);
	} else if (action.sa_handler != SIG_IGN || is_from_cpu) {
		die_of(signal, info, context);
	}
}

static void handle_signal(int signal, siginfo_t *info, void *context)
{
	static THREAD_LOCAL unsigned to_program_at_last_sample;
	if (!agent_handle_signal(info, context)) {
		deliver_to_program(signal, info, context);
		return;
	}
	bool follows_handler = to_program_at_last_sample != deliveries.to_program;
	to_program_at_last_sample = deliveries.to_program;
	deliveries.samples++;
	if (preload.is_sandboxed)
		return;
	alternate_stack_recover(context);
	io_uring_resume_wait(context, follows_handler);
}

static void guard_sigio(void)
{
	if (preload.link[LINK_CLOCK] == CLOCK_PERF_USER_SIGIO && !preload.is_sandboxed)
		agent_guard_sigio();
}

void actions_take_over(int signal)
{
	pretended[0] = real_action(signal);
	agent_install_handler(signal, handle_signal, SA_ONSTACK);
	guard_sigio();
	preload.signal = signal;
}

bool actions_reveal(void)
{
	// exec turns any handler into the default, so only "ignore" shows.
	if (!preload.signal || pretended_action().sa_handler != SIG_IGN ||
	    real_action(preload.signal).sa_sigaction != handle_signal)
		return false;
	set_real_disposition(SIG_IGN);
	return true;
}

int actions_change_agent_signal(const struct sigaction *action, struct sigaction *old)
{
	struct sigaction before = pretended_action();
	if (!preload_owns_process()) {
		// A child of vfork has its own dispositions but its parent's memory, and no clocks.
		struct sigaction real = real_action(preload.signal);
		if (action && !is_function(action->sa_handler))
			set_real_disposition(action->sa_handler);
		else if (action && next()->sigaction(preload.signal, action, NULL))
			return -1;
		before = real.sa_sigaction == handle_signal ? before : real;
	} else if (action) {
		pretend(action);
	}
	if (old)
		*old = before;
	return 0;
}

// libc installs its handler at the first pthread_cancel. That one ignores a sample's signal.
void actions_reclaim(void)
{
	if (!preload_uses_libcs_signal() || preload.is_sandboxed)
		return;
	struct sigaction real = real_action(preload.signal);
	if (real.sa_sigaction != handle_signal && is_function(real.sa_handler) && preload_owns_process()) {
		pretend(&real);
		actions_conceal();
	}
}

// A thread that cancels itself might otherwise never come back from the call.
WRAPPER(int, pthread_cancel, pthread_t thread)
{
	int state, type;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	int result = next()->pthread_cancel(thread);
	actions_reclaim();
	pthread_setcancelstate(state, NULL);
	pthread_setcanceltype(type, NULL);
	return result;
}

// Handlers are sampled like any other code, unless they may be on a stack with no room for that.
static int change_other_signal(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction adjusted;
	__typeof__(altered[0]) before = altered[signal], after = {0};
	if (action && is_function(action->sa_handler)) {
		after.handler = action->sa_handler;
		after.blocks_agent_signal = KERNEL_MASK(action->sa_mask) & signal_bit(preload.signal);
		adjusted = *action;
		adjusted.sa_handler = handlers_stub_for(action->sa_handler);
		// One that lets itself nest has room to, and may leave by a longjmp that restores no mask.
		bool is_cramped = has_small_stacks && (action->sa_flags & (SA_ONSTACK | SA_NODEFER)) == SA_ONSTACK;
		set_member(&adjusted.sa_mask, preload.signal, is_cramped);
		action = &adjusted;
	}
	if (next()->sigaction(signal, action, old))
		return -1;
	if (after.handler)
		altered[signal] = after;
	if (action && signal == SIGIO)
		guard_sigio();
	if (old && old->sa_sigaction == agent_sigio_guard)
		*old = (struct sigaction){.sa_handler = SIG_DFL};
	if (old)
		old->sa_handler = handlers_behind(old->sa_handler);
	if (old && before.handler && old->sa_handler == before.handler)
		set_member(&old->sa_mask, preload.signal, before.blocks_agent_signal);
	return 0;
}

static bool is_agent_signal(int signal)
{
	return signal == preload.signal && preload_shares_signal();
}

int actions_change(int signal, const struct sigaction *action, struct sigaction *old)
{
	if (!preload.signal || signal <= 0 || signal >= NSIG)
		return next()->sigaction(signal, action, old);
	return is_agent_signal(signal) ? actions_change_agent_signal(action, old)
	                               : change_other_signal(signal, action, old);
}

bool actions_has_small_stacks(void)
{
	return has_small_stacks;
}

void actions_protect_small_stacks(void)
{
	if (atomic_exchange(&has_small_stacks, true))
		return;
	for (int signal = 1; signal < NSIG; signal++) {
		struct sigaction action;
		if (altered[signal].handler && change_other_signal(signal, NULL, &action) == 0 &&
		    (action.sa_flags & SA_ONSTACK))
			change_other_signal(signal, &action, NULL);
	}
}

WRAPPER(int, sigaction, int signal, const struct sigaction *action, struct sigaction *old)
{
	return actions_change(signal, action, old);
}

// libc's older interfaces do not go through sigaction above.
static sighandler_t set_handler(sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	if (flags & SA_RESTART)
		sigaddset(&action.sa_mask, preload.signal);
	return actions_change_agent_signal(&action, &old) ? SIG_ERR : old.sa_handler;
}

static sighandler_t set_other_handler(sighandler_t (*set)(int, sighandler_t), int signal, sighandler_t handler)
{
	sighandler_t old = handlers_behind(set(signal, handlers_stub_for(handler)));
	if (signal == SIGIO && preload.signal)
		guard_sigio();
	return old;
}

WRAPPER(sighandler_t, signal, int signal, sighandler_t handler)
{
	return is_agent_signal(signal) && handler != SIG_ERR ? set_handler(handler, SA_RESTART)
	                                                     : set_other_handler(next()->signal, signal, handler);
}

WRAPPER(sighandler_t, bsd_signal, int signal, sighandler_t handler)
{
	return wrapper_signal(signal, handler);
}

WRAPPER(sighandler_t, sysv_signal, int signal, sighandler_t handler)
{
	return is_agent_signal(signal) && handler != SIG_ERR
	           ? set_handler(handler, (int)(SA_RESETHAND | SA_NODEFER))
	           : set_other_handler(next()->sysv_signal, signal, handler);
}

// What `signal` becomes in a program compiled as strict ISO C.
WRAPPER(sighandler_t, __sysv_signal, int signal, sighandler_t handler)
{
	return wrapper_sysv_signal(signal, handler);
}

WRAPPER(int, sigignore, int signal)
{
	return is_agent_signal(signal) ? -(set_handler(SIG_IGN, 0) == SIG_ERR) : next()->sigignore(signal);
}

WRAPPER(sighandler_t, sigset, int signal, sighandler_t handler)
{
	if (!is_agent_signal(signal))
		return set_other_handler(next()->sigset, signal, handler);
	sigset_t only = {0}, before = {0};
	sigaddset(&only, signal);
	sighandler_t old = handler == SIG_HOLD ? pretended_action().sa_handler : set_handler(handler, 0);
	masks_change(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &before);
	return sigismember(&before, signal) ? SIG_HOLD : old;
}
