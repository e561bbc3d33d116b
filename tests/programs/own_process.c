// What a program can do with its descriptors, threads, stacks and children.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <threads.h>
#include <ucontext.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

#include "filter.h"
#include "scenarios.h"

static char *self;

static int count_entries(const char *path)
{
	int count = 0;
	DIR *folder = opendir(path);
	CHECK(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

static void *checkpoint_thread(void *unused)
{
	checkpoint();
	return unused;
}

static void in_thread(void *(*function)(void *))
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, function, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

// Its own checkpoint counts for the parent, which is told by the exit status.
static void child_program(void)
{
	checkpoint();
	_exit(42);
}

static void expect_child_program(int status)
{
	CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 42);
	++*checkpoints;
}

static void has_nothing_extra(void)
{
	checkpoint();
	CHECK(count_entries("/proc/self/fd") == 4 && count_entries("/proc/self/task") == 1);
	CHECK(wait(NULL) < 0 && errno == ECHILD && dlerror() == NULL);
}

static void closes_everything(void)
{
	int out = fcntl(STDOUT_FILENO, F_DUPFD, 500);
	for (int descriptor = 0; descriptor < out; descriptor++)
		close(descriptor);
	CHECK(chdir("/") == 0 && clearenv() == 0);
	in_thread(checkpoint_thread);
	CHECK(open("/dev/null", O_RDONLY) == 0 && dup(out) == STDOUT_FILENO);
	checkpoint();
}

static void runs_out_of_descriptors(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
	in_thread(checkpoint_thread);
	in_thread(checkpoint_thread);
	checkpoint();
}

static void starts_children_every_way(void)
{
	char *arguments[] = {self, (char *)"child_program", NULL}, command[4200];
	pid_t child;
	for (int way = 0; way < 5; way++) {
		// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork)
		child = way % 2 ? vfork() : fork();
		if (!child) {
			execv("/no/such/program", arguments);
			way == 0   ? execv(self, arguments)
			: way == 1 ? execlp(self, self, arguments[1], NULL)
			: way == 2 ? fexecve(open(self, O_RDONLY | O_CLOEXEC), arguments, environ)
			: way == 3 ? execle(self, self, arguments[1], NULL, environ)
			           : (int)syscall(SYS_execve, self, arguments, environ);
			_exit(1);
		}
		expect_child_program(status_of(child));
	}
	CHECK(posix_spawn(&child, self, NULL, NULL, arguments, environ) == 0);
	expect_child_program(status_of(child));
	snprintf(command, sizeof command, "'%s' child_program", self);
	expect_child_program(system(command));             // NOLINT(cert-env33-c)
	expect_child_program(pclose(popen(command, "r"))); // NOLINT(cert-env33-c)
	CHECK(execvp("no-such-program", arguments) < 0 && (errno == ENOENT || errno == EACCES));
	checkpoint();
}

static void *fork_from_thread(void *unused)
{
	pid_t child = fork();
	if (!child) {
		checkpoint();
		in_thread(checkpoint_thread);
		_exit(0);
	}
	CHECK(status_of(child) == 0);
	return unused;
}

static void forks_from_threads(void)
{
	in_thread(fork_from_thread);
	// libc does not see this one, so it is not sampled, but it must run.
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		burn(0.02);
		execl("/bin/true", "true", NULL);
	}
	CHECK(status_of(child) == 0);
}

// A signal left over from before exec would kill the new program, which has no agent.
static void execs_again_and_again(void)
{
	for (int i = 0; i < 200; i++) {
		pid_t child = fork();
		if (!child) {
			spin(i * 2000);
			execle("/bin/true", "true", NULL, (char *[]){NULL});
		}
		CHECK(status_of(child) == 0);
	}
	checkpoint();
}

static void daemonizes(void)
{
	int done[2];
	char byte;
	CHECK(pipe(done) == 0);
	pid_t child = fork();
	if (!child) {
		CHECK(daemon(0, 0) == 0);
		checkpoint();
		checkpoint();
		_exit(0);
	}
	close(done[1]);
	CHECK(status_of(child) == 0 && read(done[0], &byte, 1) == 0);
}

static void drops_privileges(void)
{
	checkpoint();
	if (getuid() == 0)
		CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
	checkpoint();
	checkpoint();
	in_thread(checkpoint_thread);
	starts_children_every_way();
}

static void *spin_until_cancelled(void *is_asynchronous)
{
	if (is_asynchronous)
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
	for (;;) {
		spin(1000);
		pthread_testcancel();
	}
}

static int c11_thread(void *unused)
{
	checkpoint_thread(unused);
	return -5;
}

static void in_destructor(void *value)
{
	checkpoint_thread(value);
}

static void *exit_early(void *unused)
{
	pthread_key_t key;
#ifdef __GLIBC__
	void *frames[8];
	// This function, and libc's two.
	CHECK(backtrace(frames, 8) == 3);
#endif
	CHECK(pthread_key_create(&key, in_destructor) == 0 && pthread_setspecific(key, &key) == 0);
	pthread_exit(unused);
}

static void ends_threads_every_way(void)
{
	thrd_t c11;
	int result, mappings = 0;
	for (int i = 0; i < 200; i++) {
		pthread_t thread;
		void *ending;
		CHECK(pthread_create(&thread, NULL, spin_until_cancelled, i % 2 ? &thread : NULL) == 0);
		nap(0.001);
		CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &ending) == 0 && ending == PTHREAD_CANCELED);
	}
	FILE *maps = fopen("/proc/self/maps", "r");
	for (int letter; (letter = getc(maps)) != EOF;)
		mappings += letter == '\n';
	CHECK(fclose(maps) == 0 && mappings < 100);
	CHECK(thrd_create(&c11, c11_thread, NULL) == thrd_success && thrd_join(c11, &result) == thrd_success &&
	      result == -5);
	in_thread(exit_early);
}

#ifdef __GLIBC__
static void run_on(char *stack, size_t size)
{
	static ucontext_t outer, inner;
	getcontext(&inner);
	inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
	inner.uc_link = &outer;
	makecontext(&inner, checkpoint, 0);
	swapcontext(&outer, &inner);
}

// A copy that ran past the top of such a stack would fault.
static void runs_coroutines_under_guard_pages(void)
{
	enum { PAGE = 4096, SIZE = 4 * PAGE };
	_Alignas(PAGE) char carved[SIZE + PAGE];
	char *mapped = mmap(NULL, SIZE + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(mprotect(mapped + SIZE, PAGE, PROT_NONE) == 0 && mprotect(carved + SIZE, PAGE, PROT_NONE) == 0);
	run_on(mapped, SIZE);
	run_on(carved, SIZE);
	CHECK(mprotect(carved + SIZE, PAGE, PROT_READ | PROT_WRITE) == 0);
}
#endif

static void forbids_perf_on_pain_of_death(void)
{
	deny(SYS_perf_event_open, 1);
	checkpoint();
	in_thread(checkpoint_thread);
	starts_children_every_way();
}

static void forbids_nearly_everything(void)
{
	checkpoint();
	pid_t child = fork();
	if (!child) {
		// The kernel refuses this under another filter.
		CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 || errno == EINVAL);
		spin(100000000);
		syscall(SYS_exit, 0);
	}
	CHECK(status_of(child) == 0);
	deny(SYS_memfd_create, 1);
	CHECK(system("/bin/true; /bin/true") == 0); // NOLINT(cert-env33-c)
}

static void traces_its_children(void)
{
	for (int i = 0; i < 60; i++) {
		siginfo_t info;
		pid_t child = fork();
		if (!child) {
			// Where tracing is forbidden, there is nothing to disturb.
			if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
				_exit(0);
			burn(0.001);
			execl("/bin/true", "true", NULL);
		}
		if (WIFSTOPPED(status_of(child))) {
			CHECK(ptrace(PTRACE_GETSIGINFO, child, NULL, &info) == 0 && info.si_signo == SIGTRAP &&
			      info.si_code == SI_USER);
			CHECK(kill(child, SIGKILL) == 0 && WIFSIGNALED(status_of(child)));
		}
	}
	checkpoint();
}

static void has_tight_limits(void)
{
	checkpoint();
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
	setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, 64 << 20});
	CHECK(system("/bin/true; /bin/true") == 0); // NOLINT(cert-env33-c)
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {
	    SCENARIO(has_nothing_extra),
	    SCENARIO(closes_everything),
	    SCENARIO(runs_out_of_descriptors),
	    SCENARIO(starts_children_every_way),
	    SCENARIO(forks_from_threads),
	    SCENARIO(execs_again_and_again),
	    SCENARIO(daemonizes),
	    SCENARIO(drops_privileges),
	    SCENARIO(ends_threads_every_way),
#ifdef __GLIBC__
	    SCENARIO(runs_coroutines_under_guard_pages),
#endif
	    SCENARIO(forbids_perf_on_pain_of_death),
	    SCENARIO(forbids_nearly_everything),
	    SCENARIO(traces_its_children),
	    SCENARIO(has_tight_limits),
	    {0},
	};
	static const struct scenario as_child[] = {SCENARIO(child_program), {0}};
	const char *name = count > 1 ? arguments[1] : NULL;
	self = arguments[0];
	return run_scenario(name && strcmp(name, as_child->name) == 0 ? as_child : scenarios, name);
}
