// The kernel calls each of the program's handlers through a stub, which counts the signal and jumps on. So a
// wait can tell whether it was the program's signal that ended it, and a handler can be moved to its stack.
#include "runtime-hooks/agent/preload/preload.h"

enum { STUB_COUNT = 64 };

THREAD_LOCAL volatile struct deliveries deliveries;

// A stub keeps its handler for ever, since code that reads it behind the wrappers' back may chain to it.
static sighandler_t _Atomic handlers[STUB_COUNT];

__attribute__((noinline)) static void enter_handler(int signal, siginfo_t *info, void *context, size_t stub)
{
	signal_handler *handler = (void *)handlers[stub];
	deliveries.to_program++;
	signal_frame_entry *entry = alternate_stack_entry_for(context, __builtin_frame_address(0));
	if (entry)
		entry(signal, info, context, handler);
	else
		handler(signal, info, context);
}

// clang-format off
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_STUB(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE_STUB(octal) \
	static void stub_##octal(int signal, siginfo_t *info, void *context) { enter_handler(signal, info, context, octal); }
#define LIST_STUB(octal) stub_##octal,
EACH_STUB(DEFINE_STUB)
static signal_handler *const stubs[STUB_COUNT] = {EACH_STUB(LIST_STUB)};
// clang-format on

sighandler_t handlers_behind(sighandler_t installed)
{
	for (size_t i = 0; i < STUB_COUNT && handlers[i]; i++)
		if (installed == (void *)stubs[i])
			return handlers[i];
	return installed == (void *)agent_sigio_guard ? SIG_DFL : installed;
}

sighandler_t handlers_stub_for(sighandler_t handler)
{
	handler = handlers_behind(handler);
	if (!preload.signal || handler == SIG_DFL || handler == SIG_IGN || handler == SIG_ERR ||
	    handler == SIG_HOLD)
		return handler;
	for (size_t i = 0; i < STUB_COUNT; i++) {
		sighandler_t present = NULL;
		if (atomic_compare_exchange_strong(&handlers[i], &present, handler) || present == handler)
			return (void *)stubs[i];
	}
	return handler;
}

bool handlers_has_unknown(void)
{
	// Sanitizers set these for themselves, and they come from no wait.
	uint64_t of_faults = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGILL);
	uint64_t harmless = of_faults | libc_reserved_signals() | signal_bit(preload.signal);
	for (int signal = 1; signal < NSIG; signal++) {
		struct kernel_sigaction action = {0};
		if (!(signal_bit(signal) & harmless))
			raw_syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
		if (action.handler != SIG_DFL && action.handler != SIG_IGN &&
		    handlers_behind(action.handler) == action.handler)
			return true;
	}
	return false;
}
