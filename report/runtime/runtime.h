// What a log's runtime events add up to. Each table is indexed from 1, and every name is safe to print.
#pragma once

#include "base/containers/map.h"
#include "report/runtime/request.h"
#include "writer/events/decoder.h"
#include "writer/mlpd/decoder.h"

struct method {
	uint64_t id, code, size;
	char *name; // NULL until defined
	bool is_compiled_in_range;
	uint64_t calls, self_time, callee_time;
	uint64_t outermost_time; // of the calls that are not within another of the same method
};

struct class
{
	uint64_t id;
	char *name;
	uint32_t stands_for; // it was made for a vtable that turned out to be this class's
	bool is_stand_in;
	uint64_t objects, bytes;
};

struct call {
	uint32_t method;
	bool is_counted;
	uint64_t began, callee_time;
};

struct runtime_thread {
	uint64_t key, last_time;
	char *name;
	ARRAY(struct call) calls;
	uint32_t awaited_lock, wait_trace;
	uint64_t wait_began;
	struct monitor_details {
		uint64_t identity; // 0 if the log has not told
		uint32_t class, holder;
	} announced; // for its next contention
	uint32_t awaited_holder;
};

struct lock {
	uint64_t object, contentions, wait_time, longest_wait;
	uint32_t class;                      // among the lock classes, from 1, or 0 if unknown
	uint32_t first_holder, holder_count; // heaviest first
};

// How long the waits lasted that began while this thread had the lock.
struct lock_holder {
	uint64_t time;
	uint32_t lock, thread;
	const char *name; // the thread's, in the end
};

struct named {
	uint64_t id, parent;
	char *name;
};

typedef ARRAY(struct named) named_t;

struct collections {
	uint64_t count, time, longest, began;
};

struct handles {
	uint64_t created, destroyed, most;
};

struct pause {
	uint64_t time, length; // since the start
	unsigned generation;
};

struct counter_value {
	uint64_t time; // since the start
	uint64_t bits;
	char *text;
	uint32_t counter;
};

struct counter {
	char *section, *name;
	enum counter_type type;
	uint64_t traits;
	bool has_value;
	bool is_own;  // one of sonde's totals and notes
	uint64_t sum; // of all changes, in or out of the range of time
	struct counter_value last;
	double highest;
};

// A trace is a stack: a method called from a shorter trace. Trace 0 is empty.
struct trace {
	uint32_t caller, method;
};

enum tally_kind {
	TALLY_CLASS,
	TALLY_METHOD,
	TALLY_LOCK,
	TALLY_THROWS,
	TALLY_HANDLE_CREATED,
	TALLY_HANDLE_DESTROYED
};

static inline uint64_t tally_owner(enum tally_kind kind, uint64_t index)
{
	return (uint64_t)kind << 32 | index;
}

struct tally {
	uint64_t owner, weight;
	uint32_t trace;
};

struct referrer {
	uint64_t class, references;
	uint32_t from;
};

struct heap_class {
	uint32_t class;
	uint64_t objects, bytes, root_references, pinning_references;
	bool was_there; // in the heapshot before
	int64_t more_objects, more_bytes;
	uint32_t path; // by which it has grown most, or 0
};

// A class that is reached by a shorter path. At a root, `class` is 0.
struct heap_path {
	uint32_t before, class;
	char *root;
};

struct heapshot {
	uint64_t time; // since the start
	uint64_t objects, bytes, roots;
	ARRAY(struct heap_class) classes;
	ARRAY(struct referrer) referrers; // by class, and then heaviest first
};

struct code_range {
	uint64_t start, size;
	char *name;
};

typedef ARRAY(struct code_range) code_ranges_t;

enum { GENERATIONS = 3 };

struct runtime {
	struct runtime_request request;
	struct mlpd_header header;
	uint64_t start;    // on the clock of the events
	uint64_t from, to; // on the clock of the events

	ARRAY(struct method) methods;
	ARRAY(struct class) classes;
	ARRAY(struct runtime_thread) threads;
	ARRAY(struct lock) locks;
	ARRAY(struct lock_holder) lock_holders;        // from 0
	named_t lock_classes;                          // from 0
	named_t images, assemblies, domains, contexts; // from 0
	uint64_t helpers, helper_size;

	uint64_t resizes, largest_heap, moves, finalized;
	struct collections collections[GENERATIONS], pauses;
	struct handles handles[HANDLE_KINDS];
	ARRAY(struct pause) pause_series; // from 0
	uint64_t throws, clauses[CLAUSE_KINDS];
	uint64_t monitor_events[MONITOR_FAILED + 1];

	ARRAY(struct counter) counters;
	ARRAY(struct counter_value) counter_series; // from 0
	ARRAY(struct heapshot) heapshots;           // from 0
	ARRAY(struct heap_path) paths;
	ARRAY(struct trace) traces;
	ARRAY(struct tally) tallies; // from 0; in the end by owner, and then heaviest first

	struct map hits; // by address
	unsigned hit_kind;
	code_ranges_t symbols, binaries;
	uint64_t buffers;
	struct event_sizes sizes[EVENT_CODES];
	bool has_tracked;

	struct gathering *gathering; // while reading
};

// Takes each event by which the request weighs the profile. Times count from the start, as `from` and `to` do.
typedef void row_adder(void *context, uint64_t thread_id, uint32_t trace, uint64_t time, uint64_t weight);

struct runtime *runtime_create(const struct runtime_request *request, row_adder *add_row, void *context,
                               uint64_t from, uint64_t to);
void runtime_set_start(struct runtime *runtime, uint64_t start);
// The events that follow are this thread's. `id` is the log's own for it.
void runtime_switch_thread(struct runtime *runtime, uint64_t key, uint64_t id);
void runtime_take(struct runtime *runtime, const struct runtime_event *event);
// Roughly, for the limit on memory.
uint64_t runtime_size(const struct runtime *runtime);
// Ends the calls that are still open, and gives everything a name.
void runtime_finish(struct runtime *runtime);
void runtime_free(struct runtime *runtime);

// Whether the log comes from a runtime or has counters.
bool runtime_has_data(const struct runtime *runtime);

// NULL if the log does not tell.
const char *lock_class_name(const struct runtime *runtime, const struct lock *lock);

// A number for any counter but a string. Times are in ns.
double counter_number(const struct counter *counter, uint64_t bits);
bool counter_is_time(const struct counter *counter);
// Whether it is one of the few that are shown unasked.
bool counter_is_prominent(const struct counter *counter);
// The end of the path to what holds the class's growth, or 0.
uint32_t heap_holder(const struct runtime *runtime, const struct heap_class *entry);

// For %p, by which mprof-report prints addresses.
static inline void *as_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

struct compiled {
	uint64_t methods, size;
};

struct compiled runtime_compiled(const struct runtime *runtime);
