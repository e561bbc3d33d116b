// The thread that collects, takes commands and changes the sampling.
#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cpu/raw_syscall.h"
#include "base/system/proc.h"
#include "base/system/threads.h"
#include "runtime-hooks/command_server/command_server.h"
#include "runtime-hooks/in_process/own_profile.h"

#define THREAD_SEARCH_INTERVAL (40 * MILLISECOND)
// A program that starts its own profile announces none of its threads.
#define QUICK_SEARCH_INTERVAL (5 * MILLISECOND)

// Then the collector can neither use up the program's descriptors nor lose its own to the program.
static bool take_own_descriptors(int kept, bool keeps_stderr)
{
	enum { UNSHARE = 1 << 1 };
	if (raw_syscall(SYS_close_range, kept + 1, ~0u, UNSHARE) == 0) {
		raw_syscall(SYS_close_range, STDERR_FILENO + 1, kept - 1, 0);
		return raw_syscall(SYS_close_range, 0, keeps_stderr ? STDOUT_FILENO : STDERR_FILENO, 0), true;
	}
	if (unshare(CLONE_FILES))
		return false;
	for (int descriptor = getdtablesize() - 1; descriptor >= 0; descriptor--)
		if (descriptor != kept && !(descriptor == STDERR_FILENO && keeps_stderr))
			close(descriptor);
	return true;
}

// Threads that the runtime does not announce, such as its GC workers and those of native libraries. One that is
// seen only once may be about to announce itself, or about to exit.
static void adopt_other_threads(struct map *seen_before)
{
	struct stat status;
	struct map tasks = {0}, unannounced = {0};
	// The directory has a link for each thread, this one included, and two of its own.
	if (stat("/proc/self/task", &status) == 0 && status.st_nlink != agent_sweep_threads() + 3)
		list_threads(profile.setup.pid, gettid(), &tasks);
	map_each (task, &tasks) {
		if (agent_knows_thread((int)task->key))
			continue;
		if (map_get(seen_before, task->key, 0))
			agent_adopt_thread((int)task->key);
		map_put(&unannounced, task->key, 0, 1);
	}
	map_free(&tasks);
	map_free(seen_before);
	*seen_before = unannounced;
}

// All but the one that starts the profile, which announces itself.
static void adopt_present_threads(void)
{
	struct map tasks = {0};
	list_threads(profile.setup.pid, gettid(), &tasks);
	map_each (task, &tasks)
		if ((int)task->key != profile.starter)
			agent_adopt_thread((int)task->key);
	map_free(&tasks);
}

static void give_up_for_lack_of_memory(void)
{
	profile.failure = ENOMEM;
	agent_stop();
	sem_post(&profile.ready);
	guest_thread_end();
	pthread_exit(NULL);
}

static bool take_command(const char *command, UNUSED int client)
{
	const struct runtime_services *services = profile.services;
	bool is_known = strcmp(command, "heapshot") == 0;
	if (is_known && services)
		services->ask_for_heapshot();
	return is_known;
}

static bool change_sampling(struct collector *collector, struct sampling sampling)
{
	struct options *options = &profile.options;
	if (options->mode == MODE_EVENT || !agent_change_clocks(profile.clock.source, 0, 0))
		return false;
	options->sample = sampling.is_on;
	options->mode = sampling.mode;
	options->frequency = sampling.frequency;
	if (sampling.is_on)
		profile_choose_clock();
	collector_change_sampling(collector, sampling, profile.setup.engine);
	return !sampling.is_on ||
	       agent_change_clocks(profile.clock.source, options_period(options), profile.clock.switch_cost);
}

static void work(struct collector *collector, struct command_server *server)
{
	uint64_t interval = profile.setup.starts_late ? QUICK_SEARCH_INTERVAL : THREAD_SEARCH_INTERVAL;
	uint64_t next_search = clock_now() + interval;
	struct map unannounced = {0};
	while (!profile.is_over && !collector_failure(collector)) {
		if (clock_now() >= next_search && profile.options.sample) {
			adopt_other_threads(&unannounced);
			next_search = clock_now() + interval;
		}
		// Commands wait until the runtime can act on them.
		if (server && profile.services)
			command_server_serve(server, 0);
		if (atomic_exchange(&profile.wants_change, false)) {
			profile.is_changed = change_sampling(collector, profile.wanted_sampling);
			sem_post(&profile.changed);
		}
		struct timespec due = ns_to_timespec(collector_step(collector));
		if (sem_clockwait(&profile.wake, CLOCK_MONOTONIC, &due) == 0)
			while (sem_trywait(&profile.wake) == 0)
				;
	}
	map_free(&unannounced);
}

static void *collect(UNUSED void *unused)
{
	struct command_server *server = NULL;
	prctl(PR_SET_NAME, "sonde collector");
	profile_install_handler();
	alloc_on_failure(give_up_for_lack_of_memory);
	profile.has_own_descriptors =
	    take_own_descriptors(output_descriptor(profile.setup.output), profile.options.has_port);
	if (profile.options.has_port)
		server = command_server_open((unsigned)profile.options.port, take_command, "'heapshot'",
		                             &profile.lack_of_port);
	profile.setup.port = server ? command_server_port(server) : 0;
	struct collector *collector = collector_create(&profile.setup);
	collector_set_paused(collector, profile.starts_paused);
	collector_add_process(collector, &(struct process_start){.pid = profile.setup.pid,
	                                                         .name = program_invocation_short_name,
	                                                         .time = clock_now(),
	                                                         .channel = profile.channel});
	if (*profile.lack_of_event.text)
		collector_note(collector, profile.lack_of_event.text);
	if (profile.setup.starts_late)
		adopt_present_threads();
	sem_post(&profile.ready);
	work(collector, server);
	if (server)
		command_server_close(server);
	profile.failure = collector_finish(collector, 0).failure;
	guest_thread_end();
	return NULL;
}

bool collector_thread_start(void)
{
	int descriptor = output_descriptor(profile.setup.output);
	profile.is_over = false;
	profile.failure = 0;
	profile.starter = gettid();
	sem_init(&profile.ready, 0, 0);
	sem_init(&profile.wake, 0, 0);
	sem_init(&profile.changed, 0, 0);
	if (guest_thread_start(&profile.thread, collect))
		return false;
	while (sem_wait(&profile.ready))
		;
	if (profile.has_own_descriptors)
		close(descriptor);
	return true;
}

void collector_thread_wake(void)
{
	int saved = errno;
	sem_post(&profile.wake);
	errno = saved;
}

bool collector_thread_stop(unsigned patience_in_seconds)
{
	profile.is_over = true;
	collector_thread_wake();
	struct timespec deadline = ns_to_timespec(clock_read(CLOCK_REALTIME) + patience_in_seconds * SECOND);
	return pthread_timedjoin_np(profile.thread, NULL, &deadline) == 0;
}

bool collector_thread_change_sampling(struct sampling sampling)
{
	pthread_mutex_lock(&profile.change_lock);
	// An answer may have come too late for the thread before.
	while (sem_trywait(&profile.changed) == 0)
		;
	profile.wanted_sampling = sampling;
	profile.wants_change = true;
	collector_thread_wake();
	struct timespec deadline = ns_to_timespec(clock_now() + 5 * SECOND);
	int failure;
	while ((failure = !agent_is_running() || sem_clockwait(&profile.changed, CLOCK_MONOTONIC, &deadline)) &&
	       agent_is_running() && errno == EINTR)
		;
	profile.wants_change = false;
	bool is_changed = !failure && profile.is_changed;
	pthread_mutex_unlock(&profile.change_lock);
	return is_changed;
}
