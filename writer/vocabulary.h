// What a log speaks of, in either dialect. The numbers are part of the .sonde format: only append.
#pragma once

#include "writer/wait.h"

enum log_dialect { DIALECT_SONDE, DIALECT_MLPD };

enum profile_mode { MODE_CPU, MODE_WALL, MODE_EVENT };

enum thread_state { STATE_RUNNING, STATE_RUNNABLE, STATE_BLOCKED, STATE_COUNT };

extern const char *const state_names[STATE_COUNT];

enum function_kind {
	FUNCTION_NATIVE,
	FUNCTION_MANAGED,
	FUNCTION_STUB,   // glue that a runtime generates
	FUNCTION_MARKER, // not code: one of the names below
	FUNCTION_KERNEL,
	FUNCTION_KIND_COUNT
};

#define MARKER_TRUNCATED "[truncated]"
#define MARKER_INCOMPLETE "[incomplete]"
#define MARKER_UNKNOWN "[unknown]"
#define MARKER_IO_WORKER "[io_uring worker]"
#define MARKER_START_UP "[program start-up]"
#define MARKER_DAMAGED "[damaged]"
// Starts the description of a wait, such as "[blocked in read: socket]".
#define MARKER_BLOCKED_PREFIX "[blocked"
#define MARKER_WAITING_FOR "[waiting for]"
#define MARKER_RUNNABLE "[waiting for a CPU]"

bool is_marker_name(const char *name);

// Running totals, from which a profile states its own quality.
enum log_total {
	TOTAL_CPU_USED,     // ns, by the kernel's accounts
	TOTAL_CPU_START_UP, // ns of that before sampling could begin, and in no sample
	TOTAL_INTERRUPTS,   // samples that the agents delivered
	TOTAL_DROPPED_BY_LIMIT,
	TOTAL_DROPPED_BUFFER_FULL,
	TOTAL_DROPPED_UNFINISHED, // the process died while writing them
	TOTAL_NOTICES_LOST,
	TOTAL_STACKS_WHOLE,
	TOTAL_STACKS_FRAME_LIMIT,
	TOTAL_STACKS_NO_RULE,
	TOTAL_STACKS_PAST_COPY,
	TOTAL_STACKS_NO_FRAME_POINTER,
	TOTAL_THREADS_ON_TICK,
	TOTAL_THREADS_UNSAMPLED,
	TOTAL_THREAD_TIME, // ns that threads were alive, in wall-clock mode
	TOTAL_THROTTLES,
	TOTAL_EVENTS_COUNTED,         // of the first event, sampled or not; 0 if unknown
	TOTAL_PMU_WANTED,             // ns for which the events asked for the PMU's counters
	TOTAL_PMU_GRANTED,            // ns for which they had them
	TOTAL_JIT_SKIPPED,            // lines and records of JIT files that were skipped
	TOTAL_TIME_PAUSED,            // ns
	TOTAL_CPU_PAUSED,             // ns by the samples that were left out, which TOTAL_CPU_USED does not have
	TOTAL_CPU_ON_TICK,            // ns by the samples of threads that had only a CPU timer
	TOTAL_SCRIPT_STACKS,          // that run script frames
	TOTAL_SCRIPT_STACKS_REJECTED, // of those, the ones whose script frames could not be read
	TOTAL_SCRIPT_CALLS_DROPPED,   // and the ones that lack their innermost native calls
	TOTAL_HEAP_SAMPLES,
	TOTAL_COUNT
};

// The names under which totals travel in an .mlpd log, as counters.
extern const char *const log_total_names[TOTAL_COUNT];

enum { LOG_MOST_EVENTS = 8, LONGEST_NAME = 16 * 1024, MONO_DEFAULT_FREQUENCY = 100 };

// The engine of a log for which no sampling was asked.
#define ENGINE_WITHOUT_SAMPLING "none"

// In MODE_EVENT, periods and weights count the first event. Otherwise they are ns.
struct log_info {
	enum profile_mode mode;
	uint64_t period;
	uint64_t max_frames;
	uint64_t start;      // on CLOCK_MONOTONIC, like every time given to the writer
	uint64_t start_date; // ns since 1970
	uint32_t pid;
	const char *command;
	const char *engine;  // which engine and clock took the samples, and why
	const char *options; // the Mono option string, or an equivalent
	size_t event_count;
	const char *events[LOG_MOST_EVENTS];
	uint32_t port;          // of the command server, or 0
	uint32_t clock_cost;    // ns for one reading
	uint64_t heap_interval; // the mean of the bytes between heap samples, or 0 if the heap was not recorded
};

struct log_process {
	uint32_t id, pid;
	const char *name;
	const char *not_sampled; // the reason, or ""
	uint32_t run;            // of the command, from 0
	const char *command;     // NULL if unknown
};

// Each process has its own. One that is inside another has the higher id.
struct log_region {
	uint32_t id, outer;
	const char *name;
	uint64_t count, elapsed; // of the times that it has ended
};

struct log_thread {
	uint32_t id, process, tid;
	uint32_t reuse;  // tells it from earlier threads with its handle
	uint64_t handle; // its pthread_t
	uint64_t begin;
	const char *name;
};

// Mono's format knows a thread by its pthread_t. A forked child has its parent's, so only the first process can
// go by those.
static inline uint64_t log_thread_key(const struct log_thread *thread)
{
	return thread->process == 1 && thread->handle ? thread->handle + thread->reuse
	                                              : (uint64_t)thread->process << 32 | thread->tid;
}

// Where a frame is in one function's source. The file is a module, or 0 if unknown.
struct log_place {
	uint32_t function, file, line;
};

// Where an ELF file's executable segment lies. The size is 0 if unknown.
struct log_text {
	uint64_t start, offset, size;
};

enum { LARGEST_LOGGED_CODE = 256 * 1024, LARGEST_SOURCE_MAP = 2 * 1024 * 1024 };

// The machine code of one function, or of one compilation by a JIT.
struct log_code {
	uint64_t machine; // as ELF numbers it
	uint64_t start;   // in the terms of its frames' addresses
	uint64_t address; // in the terms of its branches: the same, or for generated code where it ran
	const uint8_t *bytes;
	size_t size;
};

struct log_sample {
	const struct log_thread *thread;
	uint32_t stack;
	enum thread_state state;
	uint32_t wait; // for a blocked thread, an id from log_wait
	uint64_t time; // of the interrupt, or of the start of a wait
	uint64_t weight;
	const uint64_t *other_counts; // of the events after the first, if there are any
	uint32_t region;
	uint32_t unsure[2]; // microseconds at the start and the end of a wait that are only an estimate
};

// Begins a note that says what a heap profile lacks.
#define HEAP_NOTE_PREFIX "heap: "

// An estimate, so objects are counted in parts.
enum { PARTS_OF_OBJECT = 256 };

struct heap_amount {
	uint64_t bytes, objects;
};

// A site is one stack of one thread.
struct log_heap_use {
	uint64_t site;
	struct heap_amount allocated; // since the site's last use
	struct heap_amount live;
};

enum heap_status {
	HEAP_IN_USE,
	HEAP_HAS_MORE_USES, // of the same moment, in the next record
	HEAP_ENDED,         // with its process, or with its recording
	HEAP_EXECUTED,
	HEAP_STATUS_COUNT
};

// What has changed in one process's heap.
struct log_heap {
	uint64_t process, time;
	enum heap_status status;
	uint64_t resident, anonymous; // bytes of RSS, and the part that is no file's and not shared; 0 if not read
	size_t use_count;
};
