// What a program can do that no wrapper of a linked call sees, and what only a signal's mere arrival can harm.
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "filter.h"
#include "scenarios.h"

static volatile int received;

static void count_signal(int signal)
{
	received += signal > 0;
}

static void *from_libc(const char *name)
{
	return dlsym(dlopen("libc.so.6", RTLD_LAZY), name);
}

#ifdef __GLIBC__
// dlvsym leads to libc's very own function.
static void *past_wrappers(const char *name)
{
#ifdef __x86_64__
	return dlvsym(dlopen("libc.so.6", RTLD_LAZY), name, "GLIBC_2.2.5");
#else
	return dlvsym(dlopen("libc.so.6", RTLD_LAZY), name, "GLIBC_2.17");
#endif
}
#endif

static void handle_and_reset_everything(__typeof__(signal) *set, __typeof__(sigprocmask) *mask)
{
	sigset_t all;
	sigfillset(&all);
	for (int number = 1; number < NSIG; number++)
		set(number, count_signal);
	checkpoint();
	CHECK(received == 0 && raise(SIGTRAP) == 0 && received == 1);
	for (int number = 1; number < NSIG; number++)
		set(number, SIG_DFL);
	checkpoint();
	mask(SIG_SETMASK, &all, NULL);
	checkpoint();
	CHECK(sigpending(&all) == 0 && sigisemptyset(&all));
}

// As ctypes and P/Invoke do.
static void sets_signals_through_libcs_handle(void)
{
	handle_and_reset_everything(from_libc("signal"), from_libc("sigprocmask"));
}

#ifdef __GLIBC__
static void sets_signals_past_the_wrappers(void)
{
	handle_and_reset_everything(past_wrappers("signal"), past_wrappers("sigprocmask"));
}
#endif

static void resets_every_number_by_system_call(void)
{
	long (*call)(long, ...) = from_libc("syscall"), action[4] = {0};
	for (int number = 1; number < NSIG; number++)
		call(SYS_rt_sigaction, number, action, NULL, sizeof(long));
	checkpoint();
}

static void enters_a_sandbox_through_libcs_handle(void)
{
	int (*control)(int, ...) = from_libc("prctl");
	struct sock_filter steps[] = {
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	CHECK(control(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(control(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
	for (int i = 0; i < 4; i++)
		checkpoint();
}

// The kernel then sends SIGIO in place of a queued signal. The time in between need not be sampled.
static void has_no_room_for_queued_signals(void)
{
	struct rlimit limit;
	CHECK(getrlimit(RLIMIT_SIGPENDING, &limit) == 0);
	CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, limit.rlim_max}) == 0);
	burn(0.1);
	CHECK(setrlimit(RLIMIT_SIGPENDING, &limit) == 0 && signal(SIGIO, SIG_DFL) == SIG_DFL);
	burn(0.15);
	checkpoint();
	pid_t child = fork();
	if (!child)
		_exit(raise(SIGIO));
	CHECK(WTERMSIG(status_of(child)) == SIGIO);
}

#ifdef __x86_64__
static sigjmp_buf jump;

static void jump_out(int signal)
{
	siglongjmp(jump, signal);
}

// That is harmless as long as none of its signals comes.
static void frees_its_alternate_stack(void)
{
	enum { SIZE = 64 << 10, PATTERN = 0x5a };
	for (int uses = 0; uses < 3; uses++) {
		char *stack = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIZE}, NULL) == 0);
		sigaction(
		    SIGUSR1,
		    &(struct sigaction){.sa_handler = uses == 2 ? jump_out : count_signal, .sa_flags = SA_ONSTACK},
		    NULL);
		if (uses && !sigsetjmp(jump, 1))
			raise(SIGUSR1);
		memset(stack, PATTERN, SIZE);
		checkpoint();
		for (int at = 0; at < SIZE; at++)
			CHECK(stack[at] == PATTERN);
		CHECK(munmap(stack, SIZE) == 0);
		checkpoint();
	}
}
#endif

static _Atomic int may_be_cancelled;

static void *wait_until_cancelled(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): the case at hand
	may_be_cancelled = 1;
	pause();
	return unused;
}

static void cancels_a_thread_past_the_wrapper(void)
{
	int (*cancel)(pthread_t) = NULL;
#ifdef __GLIBC__
	cancel = dlvsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "pthread_cancel", "GLIBC_2.34");
#endif
	pthread_t thread;
	void *result = NULL;
	// glibc loads this at the first cancellation, and any new library would bring the samples back.
	dlopen("libgcc_s.so.1", RTLD_NOW);
	CHECK(pthread_create(&thread, NULL, wait_until_cancelled, NULL) == 0);
	while (!may_be_cancelled)
		nap(0.001);
	CHECK((cancel ? cancel : pthread_cancel)(thread) == 0 && pthread_join(thread, &result) == 0 &&
	      result == PTHREAD_CANCELED);
	checkpoint();
}

static void *cancel_self(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): the case at hand
	pthread_cancel(pthread_self());
	return unused;
}

static void has_a_thread_that_cancels_itself(void)
{
	pthread_t thread;
	void *result = NULL;
	CHECK(pthread_create(&thread, NULL, cancel_self, NULL) == 0 && pthread_join(thread, &result) == 0);
	CHECK(result == PTHREAD_CANCELED);
	checkpoint();
}

static void handle_on_alternate_stack(void (*handler)(int), size_t size)
{
	static char stack[128 << 10];
	CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL) == 0);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

static void forbids_sigaltstack_after_using_it(void)
{
	struct sock_filter steps[] = {
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sigaltstack, 0, 1),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	handle_on_alternate_stack(count_signal, 128 << 10);
	checkpoint();
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
	CHECK(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0 && received == 2);
}

static void jump_within(int signal)
{
	jmp_buf here;
	stack_t stack;
	if (!setjmp(here))
		longjmp(here, signal);
	received = sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK;
}

static void jumps_within_a_handler(void)
{
	handle_on_alternate_stack(jump_within, 128 << 10);
	CHECK(raise(SIGUSR1) == 0 && received);
	checkpoint();
}

static void execute_self(int signal)
{
	burn(0.02);
	execve("/proc/self/exe", (char *[]){"behind_libc", "--clear-mask", NULL}, (char *[]){NULL});
	_exit(signal);
}

// A crash handler that restarts its program does this.
static void executes_from_a_handler_on_a_small_stack(void)
{
	pid_t child = fork();
	if (!child) {
		handle_on_alternate_stack(execute_self, 32 << 10);
		raise(SIGUSR1);
	}
	CHECK(status_of(child) == 0);
	checkpoint();
}

static int wait_once(int way)
{
	static struct pollfd many[400];
	struct timespec time = {0, 200000}, deadline;
	sem_t never;
	sem_init(&never, 0, 0);
	// Each costs time in the kernel before the wait begins, where a tick can land.
	for (int i = 0; i < 400; i++)
		many[i] = (struct pollfd){STDOUT_FILENO, POLLPRI, 0};
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec = deadline.tv_nsec < 999000000 ? deadline.tv_nsec + time.tv_nsec : deadline.tv_nsec;
	switch (way) {
	case 0: return poll(many, 400, 1);
	case 1: return nanosleep(&time, NULL);
	case 2: return usleep(200);
	case 3: return select(0, NULL, NULL, NULL, &(struct timeval){0, 200});
	case 4: return clock_nanosleep(CLOCK_MONOTONIC, 0, &time, NULL);
	case 5: return sem_timedwait(&never, &deadline) && errno != ETIMEDOUT;
	default: return ppoll(many, 400, &time, NULL);
	}
}

static void is_stopped_and_continued(void)
{
	pid_t child = fork();
	if (!child) {
		for (int round = 0; round < 2400; round++) {
			spin(round * 37 % 200 * 2000);
			CHECK(wait_once(round % 12) == 0);
		}
		checkpoint();
		_exit(0);
	}
	int status;
	while (waitpid(child, &status, WNOHANG) == 0) {
		kill(child, SIGSTOP);
		nap(0.00002);
		kill(child, SIGCONT);
		nap(0.0002);
	}
	CHECK(status == 0);
}

// A sample that comes along with the program's own signal must not make the wait go on.
static void is_woken_by_each_of_its_signals(void)
{
	timer_t timer;
	sigset_t alarm, none;
	sigemptyset(&none);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
	CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
	for (int round = 1; round <= 6000; round++) {
		timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {0, 20000}}, NULL);
		CHECK(ppoll(NULL, 0, &(struct timespec){5, 0}, &none) < 0 && received == round);
	}
	checkpoint();
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {
	    SCENARIO(sets_signals_through_libcs_handle),
#ifdef __GLIBC__
	    SCENARIO(sets_signals_past_the_wrappers),
#endif
	    SCENARIO(resets_every_number_by_system_call),
	    SCENARIO(enters_a_sandbox_through_libcs_handle),
	    SCENARIO(has_no_room_for_queued_signals),
#ifdef __x86_64__
	    SCENARIO(frees_its_alternate_stack),
#endif
	    SCENARIO(has_a_thread_that_cancels_itself),
	    SCENARIO(cancels_a_thread_past_the_wrapper),
	    SCENARIO(forbids_sigaltstack_after_using_it),
	    SCENARIO(jumps_within_a_handler),
	    SCENARIO(executes_from_a_handler_on_a_small_stack),
	    SCENARIO(is_stopped_and_continued),
	    SCENARIO(is_woken_by_each_of_its_signals),
	    {0},
	};
	if (count > 1 && strcmp(arguments[1], "--clear-mask") == 0)
		return sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
