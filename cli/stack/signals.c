// Words for the signal of which a process died.
#include <inttypes.h>
#include <signal.h>

#include "cli/stack/listing.h"

// sigabbrev_np needs a later glibc than sonde does. These are the signals that dump core.
const char *signal_name(struct profile *profile, int number)
{
	static const char *const names[] = {
	    [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
	    [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE", [SIGSEGV] = "SIGSEGV", [SIGXCPU] = "SIGXCPU",
	    [SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS"};
	return (size_t)number < COUNT_OF(names) && names[number] ? names[number]
	                                                         : profile_format(profile, "signal %d", number);
}

bool signal_has_address(const struct core_signal *signal)
{
	return signal->has_details && signal->code > 0 && signal->code != SI_KERNEL &&
	       (signal->number == SIGSEGV || signal->number == SIGBUS);
}

bool signal_was_sent(const struct core_signal *signal)
{
	return signal->has_details &&
	       (signal->code == SI_USER || signal->code == SI_TKILL || signal->code == SI_QUEUE);
}

const char *signal_cause(const struct listing *listing)
{
	const struct core_signal *signal = listing->signal;
	bool is_fault = signal->number == SIGSEGV;
	if (signal_was_sent(signal))
		return signal->sender == listing->pid ? "sent by the process itself"
		       : signal->sender ? profile_format(listing->profile, "sent by pid %u", signal->sender)
		                        : "sent from outside its pid namespace";
	if (signal_has_address(signal))
		return profile_format(listing->profile, "%s 0x%" PRIx64,
		                      is_fault && signal->code == SEGV_MAPERR   ? "nothing is mapped at"
		                      : is_fault && signal->code == SEGV_ACCERR ? "no permission for"
		                                                                : "bad access at",
		                      signal->address);
	return signal->has_details && signal->number == SIGFPE && signal->code == FPE_INTDIV
	           ? "an integer division by zero, or one that overflows"
	           : "";
}
