// Starts, pauses and stops profiles, and marks regions in them.
#include <errno.h>
#include <pthread.h>

#include "base/system/own_files.h"
#include "runtime-hooks/library/library.h"

#pragma weak sonde_private_join

_Atomic(const struct notifier *) notifier;
int sonde_has_profile;
_Thread_local struct error last_error;

static const struct notifier *joined;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

const char *sonde_error(void)
{
	return last_error.text;
}

bool copy_sized(void *own, size_t own_size, const void *given, const char *type)
{
	enum { LARGEST = 4096 };
	size_t size = given ? *(const size_t *)given : 0;
	if (size < sizeof size || size > LARGEST)
		return fail(&last_error, "the struct %s has no size; set its field `size` to its sizeof", type);
	for (size_t at = own_size; at < size; at++)
		if (((const char *)given)[at])
			return fail(
			    &last_error,
			    "the struct %s sets a field that sonde " SONDE_VERSION " does not know; use a newer one", type);
	memset(own, 0, own_size);
	memcpy(own, given, min_u64(size, own_size));
	return true;
}

static void use(const struct notifier *running)
{
	notifier = running;
	__atomic_store_n(&sonde_has_profile, running != NULL, __ATOMIC_RELAXED);
	events_follow_profile();
}

// A profile of the program's own stays with the parent.
static void in_forked_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	use(joined);
}

__attribute__((constructor)) static void join(void)
{
	joined = sonde_private_join ? sonde_private_join(SONDE_VERSION) : NULL;
	use(joined);
	pthread_atfork(NULL, NULL, in_forked_child);
}

// NOLINTBEGIN(clang-diagnostic-reserved-identifier): every library calls this as it is loaded
EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	const struct notifier *running = notifier;
	if (running)
		running->modules_changed();
}
// NOLINTEND(clang-diagnostic-reserved-identifier)

static int stop(bool is_exiting)
{
	if (joined) {
		counters_end_logging(is_exiting);
		joined->set_paused(true);
		return 0;
	}
	int saved = errno;
	if (notifier) {
		SONDE_NOTIFY(SONDE_PROFILE_STOPPING);
		counters_end_logging(is_exiting);
	}
	pthread_mutex_lock(&lock);
	const struct notifier *running = notifier;
	use(NULL);
	bool is_whole = running ? running->finish(&last_error)
	                        : fail(&last_error, "no profile is running; call sonde_start() first");
	pthread_mutex_unlock(&lock);
	errno = saved;
	return is_whole ? 0 : -1;
}

int sonde_stop(void)
{
	return stop(false);
}

static void stop_at_exit(void)
{
	if (notifier && stop(true))
		say("%s", sonde_error());
}

static const struct notifier *load_and_start(struct start_request *request)
{
	static __typeof__(sonde_private_start) *start;
	if (notifier) {
		fail(&request->error, "a profile is already running; call sonde_stop() first");
		return NULL;
	}
	if (!start) {
		void *library = load_library_beside(&joined, "libsonde-collector.so", &request->error);
		start = library ? dlsym(library, "sonde_private_start") : NULL;
		if (start)
			atexit(stop_at_exit);
	}
	return start ? start(request) : NULL;
}

static const struct notifier *start_own(struct start_request *request)
{
	pthread_mutex_lock(&lock);
	const struct notifier *started = load_and_start(request);
	if (started)
		use(started);
	pthread_mutex_unlock(&lock);
	if (started) {
		SONDE_NOTIFY(SONDE_PROFILE_STARTED);
		counters_begin_logging();
	}
	return started;
}

int sonde_start_with(const struct sonde_options *options)
{
	struct sonde_options own;
	if (!copy_sized(&own, sizeof own, options, "sonde_options"))
		return -1;
	if (joined) {
		joined->set_paused(own.paused);
		counters_begin_logging();
		return 0;
	}
	struct start_request request = {own.text ? own.text : "", .is_paused = own.paused, .output = own.output,
	                                .frequency = own.frequency};
	int saved = errno;
	const struct notifier *started = start_own(&request);
	errno = saved;
	if (!started)
		last_error = request.error;
	return started ? 0 : -1;
}

int sonde_start(const char *options)
{
	return sonde_start_with(&(struct sonde_options){sizeof(struct sonde_options), options});
}

static void set_paused(bool is_paused)
{
	const struct notifier *running = notifier;
	if (running)
		running->set_paused(is_paused);
}

void sonde_pause(void)
{
	set_paused(true);
}

void sonde_resume(void)
{
	set_paused(false);
}

struct sonde_region sonde_region_begin(const char *name)
{
	const struct notifier *running = notifier;
	struct open_region open = running && name ? running->begin_region(name) : (struct open_region){0};
	return (struct sonde_region){(uint64_t)open.generation << 32 | open.index, open.began};
}

void sonde_region_end(struct sonde_region region)
{
	const struct notifier *running = notifier;
	if (running && region.key)
		running->end_region(
		    (struct open_region){(uint32_t)(region.key >> 32), (uint32_t)region.key, region.began});
}

EXPORT const struct private_calls sonde_private_calls = {&joined, start_own, events_follow_profile};
