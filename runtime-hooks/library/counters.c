// The program's own counters. While a profile runs, a thread reads them and sends them to the log.
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>

#include "base/array.h"
#include "base/clock.h"
#include "runtime-hooks/library/library.h"

struct counter {
	int id;
	struct sonde_counter given; // with names of its own
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	ARRAY(struct counter) list;
	int last_id;
	unsigned enabled;
	bool has_thread, is_stopping;
	pthread_t thread;
} counters = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .enabled = SONDE_ALL_SECTIONS};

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

// More often at first, so that a brief program has a timeline too.
static void *log_now_and_then(UNUSED void *unused)
{
	uint64_t start = clock_now();
	pthread_setname_np(pthread_self(), "sonde counters");
	pthread_mutex_lock(&counters.lock);
	for (bool is_last = false; !is_last;) {
		is_last = counters.is_stopping;
		array_each (counter, &counters.list)
			log_counter(counter);
		uint64_t now = clock_now();
		struct timespec due = ns_to_timespec(now + min_u64(max_u64((now - start) / 8, SECOND / 10), SECOND));
		while (!counters.is_stopping &&
		       pthread_cond_clockwait(&counters.wake, &counters.lock, CLOCK_MONOTONIC, &due) == 0)
			;
	}
	pthread_mutex_unlock(&counters.lock);
	return NULL;
}

void counters_begin_logging(void)
{
	sigset_t all, mask;
	sigfillset(&all);
	pthread_mutex_lock(&counters.lock);
	if (notifier && counters.list.count && !counters.has_thread) {
		pthread_sigmask(SIG_SETMASK, &all, &mask);
		counters.has_thread = pthread_create(&counters.thread, NULL, log_now_and_then, NULL) == 0;
		pthread_sigmask(SIG_SETMASK, &mask, NULL);
	}
	pthread_mutex_unlock(&counters.lock);
}

void counters_end_logging(void)
{
	pthread_mutex_lock(&counters.lock);
	bool stops_it = counters.has_thread && !counters.is_stopping;
	counters.is_stopping |= stops_it;
	pthread_cond_broadcast(&counters.wake);
	pthread_mutex_unlock(&counters.lock);
	if (!stops_it)
		return;
	pthread_join(counters.thread, NULL);
	pthread_mutex_lock(&counters.lock);
	counters.has_thread = counters.is_stopping = false;
	pthread_mutex_unlock(&counters.lock);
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
	counters.wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	counters.has_thread = counters.is_stopping = false;
	pthread_mutex_unlock(&counters.lock);
}

static void prepare_for_fork_and_exit(void)
{
	pthread_atfork(before_fork, in_forking_parent, in_forked_child);
	atexit(counters_end_logging);
}

static bool check_counter(const struct sonde_counter *counter, struct error *error)
{
	if (!counter->name || !*counter->name)
		return fail(error, "a counter has no name; give it one");
	if (!counter->address == !counter->read)
		return fail(error, "the counter '%s' needs either an address or a function to read it", counter->name);
	if (counter->type > SONDE_INTERVAL || counter->unit > SONDE_PERCENTAGE ||
	    counter->variance > SONDE_CONSTANT || (counter->section & (counter->section - 1)) ||
	    (counter->section & ~(unsigned)SONDE_ALL_SECTIONS))
		return fail(error,
		            "the counter '%s' has an unknown type, section, unit or variance; use those of sonde.h",
		            counter->name);
	return true;
}

int sonde_counter_register(const struct sonde_counter *counter)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sonde_counter own;
	struct error error;
	if (!copy_sized(&own, sizeof own, counter, "sonde_counter", &error) || !check_counter(&own, &error))
		return refuse(&error);
	pthread_once(&once, prepare_for_fork_and_exit);
	own.name = must_strdup(own.name);
	own.section = own.section ? own.section : SONDE_SECTION_USER;
	own.section_name =
	    own.section != SONDE_SECTION_USER ? NULL : must_strdup(own.section_name ? own.section_name : "Program");
	pthread_mutex_lock(&counters.lock);
	int id = array_push(&counters.list, {++counters.last_id, own}).id;
	pthread_mutex_unlock(&counters.lock);
	counters_begin_logging();
	return id;
}

void sonde_counter_unregister(int id)
{
	size_t kept = 0;
	pthread_mutex_lock(&counters.lock);
	array_each (counter, &counters.list) {
		if (counter->id != id) {
			counters.list.items[kept++] = *counter;
			continue;
		}
		log_counter(counter);
		free((char *)counter->given.name);
		free((char *)counter->given.section_name);
	}
	counters.list.count = kept;
	pthread_mutex_unlock(&counters.lock);
}

void sonde_counters_enable(unsigned sections)
{
	pthread_mutex_lock(&counters.lock);
	counters.enabled = sections;
	pthread_mutex_unlock(&counters.lock);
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
		fprintf(out, "%.3f ms\n", number / (counter->type == SONDE_INTERVAL ? 1e3 : 1e4));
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
	pthread_mutex_lock(&counters.lock);
	bool *is_done = must_calloc(counters.list.count + 1, sizeof *is_done);
	for (size_t first = 0; first < counters.list.count; first++) {
		const struct counter *list = counters.list.items;
		if (is_done[first] || !(list[first].given.section & sections & counters.enabled))
			continue;
		fprintf(out, "%s\n", section_of(&list[first]));
		for (size_t i = first; i < counters.list.count; i++) {
			if (list[i].given.section == list[first].given.section &&
			    strcmp(section_of(&list[i]), section_of(&list[first])) == 0) {
				print_counter(&list[i].given, out);
				is_done[i] = true;
			}
		}
	}
	free(is_done);
	pthread_mutex_unlock(&counters.lock);
	fflush(out);
}
