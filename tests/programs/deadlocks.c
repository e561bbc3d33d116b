// Each scenario prints a line and then hangs, but for those that only look as if they did.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/time.h>

#include "scenarios.h"

static pthread_mutex_t left_fork = PTHREAD_MUTEX_INITIALIZER, right_fork = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_hold_one;

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
	pthread_mutex_lock(first);
	if (pthread_barrier_wait(&all_hold_one))
		say_ready();
	pthread_mutex_lock(second);
}

NOINLINE static void *left_handed(void *unused)
{
	pthread_setname_np(pthread_self(), "lefty");
	take_both(&left_fork, &right_fork);
	return unused;
}

NOINLINE static void *right_handed(void *unused)
{
	pthread_setname_np(pthread_self(), "righty");
	take_both(&right_fork, &left_fork);
	return unused;
}

NOINLINE static void *keep_ticking(void *unused)
{
	for (int i = 0; i < 20000; i++) {
		burn(0.0005);
		nap(0.002);
	}
	return unused;
}

static void two_mutexes(void)
{
	pthread_t threads[3];
	pthread_barrier_init(&all_hold_one, NULL, 2);
	pthread_create(&threads[0], NULL, left_handed, NULL);
	pthread_create(&threads[1], NULL, right_handed, NULL);
	pthread_create(&threads[2], NULL, keep_ticking, NULL);
	pthread_join(threads[0], NULL);
}

NOINLINE static void *want_left_fork(void *unused)
{
	pthread_mutex_lock(&left_fork);
	return unused;
}

static void join_with_mutex(void)
{
	pthread_t thread;
	pthread_mutex_lock(&left_fork);
	pthread_create(&thread, NULL, want_left_fork, NULL);
	say_ready();
	pthread_join(thread, NULL);
}

static void own_mutex(void)
{
	pthread_mutex_lock(&left_fork);
	say_ready();
	want_left_fork(NULL);
}

static void child_with_full_pipe(void)
{
	static char output[1 << 20];
	int ends[2];
	CHECK(pipe(ends) == 0);
	pid_t child = fork();
	close(ends[child != 0]);
	if (!child)
		_exit(write(ends[1], output, sizeof output) < 0);
	say_ready();
	status_of(child);
}

// The parent keeps the end that it never reads, but another child has that too.
static void full_pipe_with_second_reader(void)
{
	static char output[1 << 20];
	int ends[2];
	CHECK(pipe(ends) == 0);
	if (!fork()) {
		close(ends[1]);
		pause();
	}
	pid_t child = fork();
	close(ends[child != 0]);
	if (!child)
		_exit(write(ends[1], output, sizeof output) < 0);
	say_ready();
	status_of(child);
}

NOINLINE static void lock_file(const char *path)
{
	CHECK(flock(open(path, O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
}

// A process waits for its only child, which waits for its own, which wants the first one's lock.
static void file_lock_of_grandparent(void)
{
	lock_file("the.lock");
	bool is_child = !fork();
	if (is_child && !fork()) {
		say_ready();
		lock_file("the.lock");
	}
	wait(NULL);
}

static struct {
	pthread_mutex_t forks[2];
	_Atomic int held;
} * shared;

NOINLINE static void *take_both_shared(void *first)
{
	pthread_mutex_lock(&shared->forks[first != NULL]);
	if (++shared->held == 2)
		say_ready();
	while (shared->held < 2)
		sched_yield();
	pthread_mutex_lock(&shared->forks[first == NULL]);
	return NULL;
}

static void shared_mutexes(void)
{
	pthread_t thread;
	pthread_mutexattr_t attributes;
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	for (int i = 0; i < 2; i++)
		pthread_mutex_init(&shared->forks[i], &attributes);
	if (fork())
		take_both_shared(NULL);
	pthread_create(&thread, NULL, take_both_shared, shared);
	pause();
}

static void ignore(int signal)
{
	(void)signal;
}

static void deadlock_with_signals(void)
{
	signal(SIGALRM, ignore);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 100000}, {0, 100000}}, NULL);
	join_with_mutex();
}

static void *unlock_later(void *unused)
{
	nap(0.3);
	pthread_mutex_unlock(&left_fork);
	return unused;
}

static void mutex_as_semaphore(void)
{
	pthread_t thread;
	pthread_mutex_lock(&left_fork);
	pthread_create(&thread, NULL, unlock_later, NULL);
	pthread_mutex_lock(&left_fork);
	nap(0.1);
}

static void *pass_gate(void *unused)
{
	while (pthread_mutex_lock(&left_fork) == 0)
		;
	return unused;
}

static void mutex_as_gate(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, pass_gate, NULL);
	for (int i = 0; i < 6; i++) {
		nap(0.05);
		pthread_mutex_unlock(&left_fork);
	}
	nap(0.05);
}

static void gate_that_keeps_opening(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, pass_gate, NULL);
	say_ready();
	for (int i = 0; i < 1200; i++) {
		nap(0.05);
		pthread_mutex_unlock(&left_fork);
	}
}

static void holder_that_ended(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, want_left_fork, NULL);
	pthread_join(thread, NULL);
	pthread_create(&thread, NULL, want_left_fork, NULL);
	nap(0.3);
}

static void *give_up_later(void *unused)
{
	struct timespec deadline;
	pthread_mutex_lock(&right_fork);
	pthread_barrier_wait(&all_hold_one);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += 60;
	pthread_mutex_timedlock(&left_fork, &deadline);
	return unused;
}

static void cycle_with_timeout(void)
{
	pthread_t threads[2];
	pthread_barrier_init(&all_hold_one, NULL, 2);
	pthread_create(&threads[0], NULL, left_handed, NULL);
	pthread_create(&threads[1], NULL, give_up_later, NULL);
	nap(0.3);
}

// Each waits for the other in turn, thousands of times.
static void *take_turns(void *is_first)
{
	for (double end = wall_seconds() + 0.5; wall_seconds() < end;) {
		pthread_mutex_t *fork = is_first ? &left_fork : &right_fork,
		                *other = is_first ? &right_fork : &left_fork;
		pthread_mutex_lock(fork);
		nap(0.0001);
		pthread_mutex_unlock(fork);
		pthread_mutex_lock(other);
		nap(0.0001);
		pthread_mutex_unlock(other);
	}
	return NULL;
}

static void heavy_contention(void)
{
	pthread_t threads[6];
	for (intptr_t i = 0; i < 6; i++)
		pthread_create(&threads[i], NULL, take_turns, (void *)(i % 2));
	for (int i = 0; i < 6; i++)
		pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {SCENARIO(two_mutexes),
	                                            SCENARIO(join_with_mutex),
	                                            SCENARIO(own_mutex),
	                                            SCENARIO(child_with_full_pipe),
	                                            SCENARIO(mutex_as_semaphore),
	                                            SCENARIO(mutex_as_gate),
	                                            SCENARIO(holder_that_ended),
	                                            SCENARIO(cycle_with_timeout),
	                                            SCENARIO(heavy_contention),
	                                            SCENARIO(full_pipe_with_second_reader),
	                                            SCENARIO(file_lock_of_grandparent),
	                                            SCENARIO(shared_mutexes),
	                                            SCENARIO(deadlock_with_signals),
	                                            SCENARIO(gate_that_keeps_opening),
	                                            {0}};
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
