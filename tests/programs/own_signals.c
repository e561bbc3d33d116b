// Everything a program can do with its signals, done to every signal, so that whichever one sonde takes is
// among them.
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "scenarios.h"

static volatile int received[NSIG];
static sigjmp_buf jump;
static sigset_t all, none;
static char *volatile handler_frame;

static int is_catchable(int signal)
{
	return signal != SIGKILL && signal != SIGSTOP && sigismember(&all, signal) == 1;
}

#define EACH_SIGNAL \
	for (int signal = 1; signal < NSIG; signal++) \
		if (is_catchable(signal))

static void count_signal(int signal)
{
	received[signal]++;
	handler_frame = __builtin_frame_address(0);
}

static void handle_all(void (*handler)(int), int flags)
{
	EACH_SIGNAL
	CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
}

static int is_blocked(int signal)
{
	sigset_t mask;
	sigprocmask(SIG_BLOCK, NULL, &mask);
	return sigismember(&mask, signal);
}

static sigset_t only(int signal)
{
	sigset_t set = none;
	sigaddset(&set, signal);
	return set;
}

static void finds_defaults(void)
{
	struct sigaction action;
	stack_t stack;
	sigset_t pending;
	checkpoint();
	EACH_SIGNAL
	CHECK(sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL && !is_blocked(signal));
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE && !stack.ss_sp);
	CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

static void handles_everything(void)
{
	struct sigaction action;
	handle_all(count_signal, 0);
	checkpoint();
	EACH_SIGNAL
	{
		CHECK(received[signal] == 0 && raise(signal) == 0 && kill(getpid(), signal) == 0 &&
		      received[signal] == 2);
		CHECK(sigaction(signal, NULL, &action) == 0 && action.sa_handler == count_signal);
	}
	__asm__ volatile("int3");
	CHECK(received[SIGTRAP] == 3);
	checkpoint();
}

static void ignores_and_resets_everything(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_IGN);
	EACH_SIGNAL
	raise(signal);
	checkpoint();
	for (int number = 1; number < NSIG; number++)
		CHECK(!is_catchable(number) || signal(number, SIG_DFL) == SIG_IGN);
	checkpoint();
	handle_all(count_signal, (int)SA_RESETHAND);
	raise(SIGTRAP);
	raise(SIGSTKFLT);
	CHECK(signal(SIGTRAP, SIG_DFL) == SIG_DFL && signal(SIGSTKFLT, SIG_DFL) == SIG_DFL);
	checkpoint();
}

static void blocks_each_in_turn(void)
{
	handle_all(count_signal, 0);
	EACH_SIGNAL
	{
		sigset_t set = only(signal), pending, mask = none;
		sigprocmask(SIG_BLOCK, &set, NULL);
		burn(0.002);
		sigprocmask(SIG_BLOCK, NULL, &mask);
		CHECK(memcmp(&mask, &set, 8) == 0 && sigpending(&pending) == 0 && sigisemptyset(&pending));
		CHECK(raise(signal) == 0 && received[signal] == 0 && sigpending(&pending) == 0 &&
		      sigismember(&pending, signal));
		burn(0.002);
		sigprocmask(SIG_UNBLOCK, &set, NULL);
		CHECK(received[signal] == 1);
	}
	checkpoint();
}

static void waits_for_signals(void)
{
	struct signalfd_siginfo info;
	int taken, descriptor = signalfd(-1, &all, SFD_NONBLOCK);
	sigprocmask(SIG_SETMASK, &all, NULL);
	checkpoint();
	CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && read(descriptor, &info, sizeof info) < 0);
	EACH_SIGNAL
	CHECK(kill(getpid(), signal) == 0 && sigwait(&all, &taken) == 0 && taken == signal);
	checkpoint();
	handle_all(count_signal, 0);
	EACH_SIGNAL
	CHECK(raise(signal) == 0 && sigsuspend(&none) < 0 && received[signal] == 1 && is_blocked(signal));
	checkpoint();
}

// So often that samples fall due within the calls.
static void waits_with_a_mask(void)
{
	struct timespec second = {1, 0};
	int epoll = epoll_create1(0);
	handle_all(count_signal, 0);
	sigprocmask(SIG_SETMASK, &all, NULL);
	for (int i = 1; i <= 60000; i++) {
		raise(SIGUSR1);
		int result = i % 4 == 0   ? sigsuspend(&none)
		             : i % 4 == 1 ? ppoll(NULL, 0, &second, &none)
		             : i % 4 == 2 ? pselect(0, NULL, NULL, NULL, &second, &none)
		                          : epoll_pwait(epoll, &(struct epoll_event){0}, 1, 1000, &none);
		CHECK(result < 0 && received[SIGUSR1] == i);
	}
	checkpoint();
}

#ifdef __GLIBC__
static void work_elsewhere(void)
{
	burn(0.03);
}

static void switch_away(int signal)
{
	static char stack[1 << 17];
	static ucontext_t back, away;
	volatile int kept[256];
	for (int i = 0; i < 256; i++)
		kept[i] = signal;
	getcontext(&away);
	away.uc_stack = (stack_t){stack, 0, sizeof stack};
	away.uc_link = &back;
	makecontext(&away, work_elsewhere, 0);
	swapcontext(&back, &away);
	for (int i = 0; i < 256; i++)
		CHECK(kept[i] == signal);
}

static void leaves_the_alternate_stack_for_a_while(void)
{
	static char stack[1 << 17];
	CHECK(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = switch_away, .sa_flags = SA_ONSTACK}, NULL);
	raise(SIGUSR1);
	checkpoint();
}
#endif

static void blocks_by_system_call(void)
{
	uint64_t mask = UINT64_MAX, old;
	CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask) == 0);
	checkpoint();
	CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &old, sizeof old) == 0 &&
	      (old >> (SIGTRAP - 1) & old >> (SIGSTKFLT - 1) & 1));
}

#ifdef __GLIBC__
// Does to a pending signal what the kernel does when it has no room for the details. A timer's has its own
// room.
static void loses_details_of_signals(void)
{
#ifdef __x86_64__
	__typeof__(sigprocmask) *mask_unseen = dlvsym(dlopen("libc.so.6", RTLD_LAZY), "sigprocmask", "GLIBC_2.2.5");
#else
	__typeof__(sigprocmask) *mask_unseen = dlvsym(dlopen("libc.so.6", RTLD_LAZY), "sigprocmask", "GLIBC_2.17");
#endif
	for (int round = 0; round < 20; round++) {
		siginfo_t info;
		mask_unseen(SIG_SETMASK, &all, NULL);
		burn(0.001);
		int signal = (int)syscall(SYS_rt_sigtimedwait, &all, &info, &(struct timespec){0}, sizeof(uint64_t));
		if (signal > 0 && info.si_code != SI_TIMER)
			CHECK(
			    !syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, &(siginfo_t){.si_signo = signal}));
		mask_unseen(SIG_SETMASK, &none, NULL);
	}
	checkpoint();
}
#endif

static void work_and_jump_out(int signal)
{
	CHECK(is_blocked(signal) && is_blocked(SIGTRAP) && is_blocked(SIGSTKFLT));
	checkpoint();
	siglongjmp(jump, 1);
}

static void jumps_out_of_handlers(void)
{
	static const int signals[] = {SIGUSR1, SIGTRAP, SIGSTKFLT, SIGPROF, SIGTRAP};
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		struct sigaction action = {.sa_handler = work_and_jump_out, .sa_mask = all};
		CHECK(sigaction(signals[i], &action, NULL) == 0 && sigaction(signals[i], NULL, &action) == 0);
		CHECK(sigismember(&action.sa_mask, SIGTRAP) && sigismember(&action.sa_mask, SIGSTKFLT));
		if (!sigsetjmp(jump, 1))
			CHECK(raise(signals[i]) < 0);
		CHECK(!is_blocked(SIGTRAP) && !is_blocked(SIGSTKFLT));
	}
}

static void runs_own_profiler(void)
{
	timer_t timer;
	signal(SIGPROF, count_signal);
	signal(SIGVTALRM, count_signal);
	CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL) == 0);
	CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID,
	                   &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM},
	                   &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 20000000}, {0, 20000000}}, NULL) == 0);
	for (int i = 0; i < 5; i++)
		checkpoint();
	CHECK(received[SIGPROF] >= 5 && received[SIGPROF] <= 25 && received[SIGVTALRM] >= 5 &&
	      received[SIGVTALRM] <= 16);
}

static void spin_in_handler(int signal)
{
	count_signal(signal);
	spin(3000000);
}

enum { BELOW = 16 << 10, PATTERN = 0x5a };

static size_t smallest_signal_stack(void)
{
#ifdef _SC_MINSIGSTKSZ
	return (size_t)sysconf(_SC_MINSIGSTKSZ);
#else
	return getauxval(AT_MINSIGSTKSZ) ? getauxval(AT_MINSIGSTKSZ) : SIGSTKSZ;
#endif
}

static void has_alternate_stacks(void)
{
	static char memory[BELOW + (128 << 10)];
	const size_t sizes[] = {128 << 10, smallest_signal_stack() + 2048};
	stack_t stack;
	handle_all(spin_in_handler, SA_ONSTACK);
	for (int i = 0; i < 2; i++) {
		memset(memory, PATTERN, sizeof memory);
		CHECK(sigaltstack(&(stack_t){.ss_sp = memory + BELOW, .ss_size = sizes[i]}, NULL) == 0);
		checkpoint();
		for (int round = 0; round < 30; round++)
			raise(SIGUSR1);
		CHECK(handler_frame > memory + BELOW && handler_frame < memory + BELOW + sizes[i]);
		CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &stack) == 0 && stack.ss_sp == memory + BELOW &&
		      stack.ss_size == sizes[i]);
		for (int at = 0; at < BELOW; at++)
			CHECK(memory[at] == PATTERN);
	}
	CHECK(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = 100}, NULL) < 0 && errno == ENOMEM);
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
	checkpoint();
}

static void burn_in_handler(int signal)
{
	count_signal(signal);
	burn(0.12);
}

// At 4000 Hz, more overflows queue up meanwhile than an event is allowed.
static void stays_long_on_a_small_alternate_stack(void)
{
	static char memory[64 << 10];
	handle_all(burn_in_handler, SA_ONSTACK);
	CHECK(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = smallest_signal_stack() + 2048}, NULL) == 0);
	checkpoint();
	for (int round = 0; round < 2; round++) {
		raise(SIGUSR1);
		checkpoint();
	}
}

// From those that cannot hold a sample to those that just can.
static void has_barely_enough_alternate_stack(void)
{
	static char memory[BELOW + (64 << 10)];
	size_t least = smallest_signal_stack();
	memset(memory, PATTERN, sizeof memory);
	for (size_t size = least; size <= least + 2048; size += 128) {
		if (sigaltstack(&(stack_t){.ss_sp = memory + BELOW, .ss_size = size}, NULL))
			CHECK(errno == ENOMEM);
		burn(0.01);
	}
	checkpoint();
	for (int at = 0; at < BELOW; at++)
		CHECK(memory[at] == PATTERN);
}

static void jump_out(int signal)
{
	siglongjmp(jump, signal);
}

NOINLINE static void recurse(long depth)
{
	volatile char frame[200] = {0};
	if (depth)
		recurse(depth - 1 + frame[0]);
	NO_TAIL_CALL();
}

static void *overflow(void *unused)
{
	static char stack[128 << 10];
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;)
		if (!sigsetjmp(jump, 1))
			recurse(-1);
	checkpoint();
	return unused;
}

static void survives_stack_overflow(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK}, NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	CHECK(pthread_create(&thread, &attributes, overflow, NULL) == 0 && pthread_join(thread, NULL) == 0);
	overflow(NULL);
}

static void dies_of_its_own_signals(void)
{
	static const int signals[] = {SIGTRAP, SIGSTKFLT, SIGPROF, 0};
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		pid_t child = fork();
		if (!child) {
			checkpoint();
			raise(signals[i]);
			sigprocmask(SIG_SETMASK, &all, NULL);
			__asm__ volatile("int3");
			_exit(0);
		}
		CHECK(WTERMSIG(status_of(child)) == (signals[i] ? signals[i] : SIGTRAP));
	}
}

static void *check_inherited_mask(void *signal)
{
	checkpoint();
	CHECK(is_blocked((int)(intptr_t)signal) && !is_blocked(SIGPWR) &&
	      !is_blocked(SIGTRAP + SIGSTKFLT - (int)(intptr_t)signal));
	return NULL;
}

static void passes_state_on(void)
{
	for (int signal = SIGTRAP; signal <= SIGSTKFLT; signal += SIGSTKFLT - SIGTRAP) {
		pthread_t thread;
		sigset_t set = only(signal);
		char line[64] = "";
		int ends[2];
		sigprocmask(SIG_SETMASK, &set, NULL);
		CHECK(pthread_create(&thread, NULL, check_inherited_mask, (void *)(intptr_t)signal) == 0 &&
		      pthread_join(thread, NULL) == 0);
		// Without LD_PRELOAD, the new program has no agent to pretend for it.
		CHECK(pipe(ends) == 0);
		pid_t child = fork();
		if (!child) {
			sigaction(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
			dup2(ends[1], STDOUT_FILENO);
			unsetenv("LD_PRELOAD");
			execl("/bin/grep", "grep", "^Sig[BI]", "/proc/self/status", NULL);
		}
		CHECK(status_of(child) == 0 && read(ends[0], line, sizeof line - 1) > 0 && strstr(line, "SigIgn:"));
		// The high bits are left out, since posix_spawn may have had libc's own signals ignored.
		CHECK((strtoull(line + strlen("SigBlk:"), NULL, 16) & INT32_MAX) == 1u << (signal - 1));
		CHECK((strtoull(strstr(line, "SigIgn:") + strlen("SigIgn:"), NULL, 16) & INT32_MAX) ==
		      1u << (signal - 1));
	}
}

static volatile int alarms;
static int rescue[2];

// The second alarm in a row ends the read, which the first one did not.
static void on_alarm(int signal)
{
	if (++alarms == 2 && write(rescue[1], &signal, 1) < 0)
		_Exit(1);
}

// A sample that is waiting in the same call must not decide this in the handler's place.
static void restarts_calls_as_it_asked(void)
{
	static const int signals[] = {SIGALRM, SIGTRAP, SIGSTKFLT};
	int misses = 0;
	CHECK(pipe(rescue) == 0);
	for (int round = 0; round < 900; round++) {
		int restarts = round % 2, signal = signals[round % 6 < 4 ? 0 : round / 6 % 2 + 1];
		char byte;
		timer_t timer;
		sigaction(signal, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = restarts ? SA_RESTART : 0},
		          NULL);
		CHECK(timer_create(CLOCK_MONOTONIC,
		                   &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal},
		                   &timer) == 0);
		spin(round * 37 % 200 * 1000);
		alarms = 0;
		double start = wall_seconds();
		timer_settime(timer, 0, &(struct itimerspec){{0, 600000}, {0, 600000}}, NULL);
		ssize_t got = read(rescue[0], &byte, 1);
		// On a busy machine, a second alarm can come before this thread runs again, but then hardly so
		// promptly.
		misses += restarts ? got != 1 : alarms == 2 && wall_seconds() - start < 0.0013;
		timer_delete(timer);
		CHECK(got == 1 || alarms < 2 || read(rescue[0], &byte, 1) == 1);
	}
	CHECK(misses <= 3);
	checkpoint();
}

static void raise_once_more(int signal)
{
	if (++alarms == 1)
		CHECK(raise(signal) == 0 && alarms == 1);
}

static void gets_its_signal_again_within_the_handler(void)
{
	static const int signals[] = {SIGTRAP, SIGSTKFLT};
	for (int i = 0; i < 2; i++) {
		alarms = 0;
		sigaction(signals[i], &(struct sigaction){.sa_handler = raise_once_more}, NULL);
		CHECK(raise(signals[i]) == 0 && alarms == 2);
	}
	checkpoint();
}

static jmp_buf plain_jump;

static void jump_without_mask(int signal)
{
	_longjmp(plain_jump, signal);
}

static void leaves_a_small_stack_by_longjmp(void)
{
	static char stack[32 << 10];
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	sigaction(SIGUSR1,
	          &(struct sigaction){.sa_handler = jump_without_mask, .sa_flags = SA_ONSTACK | SA_NODEFER}, NULL);
	if (!_setjmp(plain_jump))
		raise(SIGUSR1);
	checkpoint();
	CHECK(!is_blocked(SIGTRAP) && !is_blocked(SIGSTKFLT));
}

static void keeps_errno(void)
{
	for (int i = 0; i < 3; i++) {
		errno = EDOM;
		checkpoint();
		CHECK(errno == EDOM);
	}
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {
	    SCENARIO(finds_defaults),
	    SCENARIO(handles_everything),
	    SCENARIO(ignores_and_resets_everything),
	    SCENARIO(blocks_each_in_turn),
	    SCENARIO(waits_for_signals),
	    SCENARIO(waits_with_a_mask),
	    SCENARIO(blocks_by_system_call),
#ifdef __GLIBC__
	    SCENARIO(loses_details_of_signals),
#endif
	    SCENARIO(jumps_out_of_handlers),
	    SCENARIO(runs_own_profiler),
	    SCENARIO(has_alternate_stacks),
	    SCENARIO(stays_long_on_a_small_alternate_stack),
	    SCENARIO(has_barely_enough_alternate_stack),
	    SCENARIO(survives_stack_overflow),
	    SCENARIO(dies_of_its_own_signals),
	    SCENARIO(passes_state_on),
	    SCENARIO(restarts_calls_as_it_asked),
	    SCENARIO(gets_its_signal_again_within_the_handler),
	    SCENARIO(leaves_a_small_stack_by_longjmp),
#ifdef __GLIBC__
	    SCENARIO(leaves_the_alternate_stack_for_a_while),
#endif
	    SCENARIO(keeps_errno),
	    {0},
	};
	CHECK(errno == 0);
	sigfillset(&all);
	sigemptyset(&none);
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
