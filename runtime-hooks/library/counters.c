// The program's own counters. While a profile runs, a thread reads them and sends them to the log.
#include <inttypes.h>

#include "base/containers/map.h"
#include "base/system/clock.h"
#include "base/system/threads.h"
#include "runtime-hooks/library/library.h"

struct counter {
	uint64_t id;
	struct sonde_counter given; // with names of its own
	unsigned readers;
};

// The lock is never held while the program's function runs, since that may take the program's own locks.
static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	ARRAY(struct counter) list; // by id
	uint64_t last_id;
	_Atomic unsigned enabled;
	bool has_thread;
	pthread_t thread;
} counters = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .enabled = SONDE_ALL_SECTIONS};

// Lets go of this counter, unless its id is 0, and takes the next one. Says whether there is one.
static bool take_next(struct counter *counter)
{
	pthread_mutex_lock(&counters.lock);
	size_t next = array_count_up_to(&counters.list, counter->id);
	if (counter->id && !--counters.list.items[next - 1].readers)
		pthread_cond_broadcast(&counters.changed);
	bool has_next = next < counters.list.count;
	if (has_next) {
		counters.list.items[next].readers++;
		*counter = counters.list.items[next];
	}
	pthread_mutex_unlock(&counters.lock);
	return has_next;
}

static struct counter_reading read_counter(const struct sonde_counter *counter)
{
	_Static_assert((int)SONDE_INTERVAL == COUNTER_INTERVAL && (int)SONDE_SECTION_USER == SECTION_OF_USER,
	               "both are Mono's numbers");
	static const uint32_t variances[] = {VARIANCE_VARIABLE, VARIANCE_MONOTONIC, VARIANCE_CONSTANT};
	union {
		int32_t small;
		uint64_t bits;
		const char *text;
	} value = {.bits = 0};
	if (counter->read)
		counter->read(counter->context, &value);
	else if (counter->type <= SONDE_UNSIGNED)
		value.small = *(const volatile int32_t *)counter->address;
	else
		value.bits = *(const volatile uint64_t *)counter->address;
	return (struct counter_reading){.category = counter->section_name,
	                                .name = counter->name,
	                                .traits = counter->unit * UNIT_BYTES | variances[counter->variance],
	                                .section = counter->section,
	                                .type = counter->type,
	                                .bits = counter->type == SONDE_INT ? (uint64_t)value.small : value.bits,
	                                .text = counter->type != SONDE_STRING ? NULL
	                                        : value.text                  ? value.text
	                                                                      : ""};
}

static void log_counter(const struct counter *counter)
{
	const struct notifier *running = notifier;
	if (!running || !running->is_running() || !(counter->given.section & counters.enabled))
		return;
	struct counter_reading reading = read_counter(&counter->given);
	running->counter(&reading);
}

static bool is_logging_thread(void)
{
	return counters.has_thread && pthread_equal(counters.thread, pthread_self());
}

static void *log_now_and_then(UNUSED void *unused)
{
	uint64_t start = clock_now();
	pthread_setname_np(pthread_self(), "sonde counters");
	for (bool goes_on = true; goes_on;) {
		for (struct counter counter = {0}; take_next(&counter);)
			log_counter(&counter);
		struct timespec due = ns_to_timespec(clock_now() + counter_interval(clock_now() - start));
		pthread_mutex_lock(&counters.lock);
		while ((goes_on = is_logging_thread()) &&
		       pthread_cond_clockwait(&counters.changed, &counters.lock, CLOCK_MONOTONIC, &due) == 0)
			;
		pthread_mutex_unlock(&counters.lock);
	}
	guest_thread_end();
	return NULL;
}

void counters_begin_logging(void)
{
	pthread_mutex_lock(&counters.lock);
	if (notifier && counters.list.count && !counters.has_thread)
		counters.has_thread = guest_thread_start(&counters.thread, log_now_and_then) == 0;
	pthread_mutex_unlock(&counters.lock);
}

void counters_end_logging(bool is_exiting)
{
	pthread_mutex_lock(&counters.lock);
	bool had_thread = counters.has_thread;
	pthread_t thread = counters.thread;
	counters.has_thread = false;
	pthread_cond_broadcast(&counters.changed);
	pthread_mutex_unlock(&counters.lock);
	struct timespec deadline = ns_to_timespec(clock_read(CLOCK_REALTIME) + SECOND / 10);
	if (had_thread && pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
	// At exit, what a function or a pointer leads to may have been destroyed.
	for (struct counter counter = {0}; take_next(&counter);)
		if (!is_exiting || (!counter.given.read && counter.given.type != SONDE_STRING))
			log_counter(&counter);
}

static void at_exit(void)
{
	counters_end_logging(true);
}

static void before_fork(void)
{
	pthread_mutex_lock(&counters.lock);
}

static void in_forking_parent(void)
{
	pthread_mutex_unlock(&counters.lock);
}

static void in_forked_child(void)
{
	counters.changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	counters.has_thread = false;
	array_each (counter, &counters.list)
		counter->readers = 0;
	pthread_mutex_unlock(&counters.lock);
}

static void prepare_for_fork_and_exit(void)
{
	pthread_atfork(before_fork, in_forking_parent, in_forked_child);
	atexit(at_exit);
}

static bool check_counter(const struct sonde_counter *counter)
{
	if (!counter->name || !*counter->name)
		return fail(&last_error, "a counter has no name; give it one");
	if (!counter->address == !counter->read)
		return fail(&last_error, "the counter '%s' needs either an address or a function to read it",
		            counter->name);
	if (counter->type > SONDE_INTERVAL || counter->unit > SONDE_PERCENTAGE ||
	    counter->variance > SONDE_CONSTANT || (counter->section & (counter->section - 1)) ||
	    (counter->section & ~(unsigned)SONDE_ALL_SECTIONS))
		return fail(&last_error,
		            "the counter '%s' has an unknown type, section, unit or variance; use those of sonde.h",
		            counter->name);
	return true;
}

int sonde_counter_register(const struct sonde_counter *counter)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sonde_counter own;
	if (!copy_sized(&own, sizeof own, counter, "sonde_counter") || !check_counter(&own))
		return -1;
	pthread_once(&once, prepare_for_fork_and_exit);
	own.name = must_strdup(own.name);
	own.section = own.section ? own.section : SONDE_SECTION_USER;
	own.section_name =
	    own.section != SONDE_SECTION_USER ? NULL : must_strdup(own.section_name ? own.section_name : "Program");
	pthread_mutex_lock(&counters.lock);
	int id = (int)array_push(&counters.list, {++counters.last_id, own}).id;
	pthread_mutex_unlock(&counters.lock);
	counters_begin_logging();
	return id;
}

void sonde_counter_unregister(int id)
{
	struct counter gone = {0};
	pthread_mutex_lock(&counters.lock);
	for (size_t end; !gone.id && (end = array_count_up_to(&counters.list, (uint64_t)id)) &&
	                 counters.list.items[end - 1].id == (uint64_t)id;) {
		struct counter *counter = &counters.list.items[end - 1];
		if (counter->readers) {
			pthread_cond_wait(&counters.changed, &counters.lock);
		} else {
			gone = *counter;
			memmove(counter, counter + 1, (counters.list.count-- - end) * sizeof *counter);
		}
	}
	pthread_mutex_unlock(&counters.lock);
	if (gone.id)
		log_counter(&gone);
	free((char *)gone.given.name);
	free((char *)gone.given.section_name);
}

void sonde_counters_enable(unsigned sections)
{
	counters.enabled = sections;
	counters_begin_logging();
}

static void print_counter(const struct sonde_counter *counter, FILE *out)
{
	static const char *const units[] = {"", " bytes", "", "", "%"};
	struct counter_reading reading = read_counter(counter);
	bool is_unsigned = counter->type == SONDE_UNSIGNED || counter->type == SONDE_ULONG;
	double number = is_unsigned ? (double)reading.bits : (double)(int64_t)reading.bits;
	if (counter->type == SONDE_DOUBLE)
		memcpy(&number, &reading.bits, sizeof number);
	fprintf(out, "  %-36s ", counter->name);
	if (reading.text)
		fprintf(out, "%s\n", reading.text);
	else if (counter->type == SONDE_INTERVAL || counter->unit == SONDE_TIME)
		fprintf(out, "%.3f ms\n",
		        number * (double)(counter->type == SONDE_INTERVAL ? MICROSECOND : NS_PER_TIME_UNIT) /
		            (double)MILLISECOND);
	else if (counter->type == SONDE_DOUBLE)
		fprintf(out, "%g%s\n", number, units[counter->unit]);
	else
		fprintf(out, is_unsigned ? "%" PRIu64 "%s\n" : "%" PRId64 "%s\n", reading.bits, units[counter->unit]);
}

static const char *section_of(const struct counter *counter)
{
	static const char *const names[] = {"JIT",     "GC",     "Metadata", "Generics", "Security",
	                                    "Runtime", "System", "",         "Profiler"};
	return counter->given.section_name ? counter->given.section_name
	                                   : names[__builtin_ctz(counter->given.section / SONDE_SECTION_JIT)];
}

// Sections come in the order of their first counters.
void sonde_counters_dump(unsigned sections, FILE *out)
{
	struct map done = {0};
	for (struct counter first = {0}; take_next(&first);) {
		struct text_key key = map_key_of_text(section_of(&first), first.given.section);
		if (map_get(&done, key.key, key.subkey) || !(first.given.section & sections & counters.enabled))
			continue;
		map_put(&done, key.key, key.subkey, true);
		fprintf(out, "%s\n", section_of(&first));
		for (struct counter counter = {0}; take_next(&counter);)
			if (counter.given.section == first.given.section &&
			    strcmp(section_of(&counter), section_of(&first)) == 0)
				print_counter(&counter.given, out);
	}
	map_free(&done);
	fflush(out);
}
