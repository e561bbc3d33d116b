// The memory through which one process's agent talks to the collector: a circular buffer with many writers and
// one reader.
//
// Samples and notices share the buffer, so the collector sees code come and go in order with the samples that
// ran in it. A writer reserves whole cells by moving the head, writes the message's size, fills it in, and
// marks it ready. The reader clears the first word of each cell that it is done with. When it has caught up it
// moves both ends back to the start, so that writers keep using the same few warm pages.
#pragma once

#include <stdatomic.h>

#include "pmu/event_group.h"
#include "sampler/protocol/heap_event.h"
#include "sampler/protocol/pause_clock.h"
#include "sampler/protocol/script_capture.h"
#include "sampler/protocol/thread_ring.h"
#include "sampler/protocol/wakers.h"
#include "unwind/arch/machine.h"
#include "unwind/elf/file_identity.h"
#include "writer/events/events.h"

enum {
	CHANNEL_SIZE = 16 << 20,
	// Samples leave the rest to notices, which must not be dropped.
	CHANNEL_SHARE_OF_SAMPLES = CHANNEL_SIZE / 4 * 3,
	CHANNEL_SHARE_OF_HEAP = CHANNEL_SIZE / 2,
	CHANNEL_WORTH_WAKING_FOR = 1 << 20,
	CHANNEL_CELL = 256,
	MESSAGE_READY = 1,
	THREAD_NAME_SIZE = 16,
	MOST_THREADS = 16384,
	MOST_REGIONS = 4096,
	REGION_NAME_SIZE = 104,
	LONGEST_COMMAND_READ = 128 << 10,
};

// A name within an outer region. Index 0 is no region.
struct shared_region {
	_Atomic uint64_t count, elapsed;
	_Atomic uint32_t depth; // from 1, and set last
	uint32_t outer;
	char name[REGION_NAME_SIZE];
};

struct channel {
	// Head in the low half, tail in the high half. Both count bytes, and wrap.
	_Atomic uint64_t ends;
	_Atomic uint32_t samples_waiting;
	_Atomic uint32_t closed; // the recording is over
	_Atomic uint64_t dropped_by_limit, dropped_when_full, notices_lost;
	_Atomic uint64_t threads_moved_to_tick;
	_Atomic bool has_spared_threads; // some of those were moved for switching so often
	_Atomic int perf_failure;        // the errno with which a thread last failed to get its event
	_Atomic uint64_t time_on_tick;   // that the samples of threads without an event stand for
	_Atomic uint64_t cpu_time_paused;
	_Atomic uint64_t drained_at;                // by the collector, lately
	_Atomic uint32_t last_request, last_answer; // see NOTICE_RING_WANTED; the second is a futex
	_Atomic uint64_t mono_state;                // the address of the program's struct mono_state, or 0
	_Atomic uint32_t heap_hooks;                // an enum heap_hooks_state

	_Alignas(64) pause_clock_t pause_clock;
	_Atomic uint64_t pause_asked_at; // when the program last paused or resumed
	_Atomic bool is_welcome;         // the collector has set the pause clock
	_Atomic bool wants_wakers;
	_Atomic bool collector_sleeps; // for long, so a notice or a filling buffer has to wake it
	_Atomic bool has_script_recipe;
	_Atomic bool has_refused_regions;
	_Atomic uint32_t last_region;
	struct script_recipe script_recipe;
	_Alignas(64) struct shared_region regions[MOST_REGIONS];
	struct {
		_Alignas(64) _Atomic uint32_t region;
		_Atomic uint64_t script_state; // the interpreter's state of the thread, as last found by either side
		struct thread_ring ring;
	} threads[MOST_THREADS]; // by the agent's slots
	struct wakers wakers;

	_Alignas(4096) uint8_t buffer[CHANNEL_SIZE];
};

static inline uint32_t channel_head(uint64_t ends)
{
	return (uint32_t)ends;
}

static inline uint32_t channel_tail(uint64_t ends)
{
	return (uint32_t)(ends >> 32);
}

static inline uint64_t channel_ends(uint32_t head, uint32_t tail)
{
	return (uint64_t)tail << 32 | head;
}

enum message_type {
	MESSAGE_PADDING,
	MESSAGE_SAMPLE,
	NOTICE_THREAD_BEGAN,  // text: its name
	NOTICE_THREAD_ENDED,  // text: its name
	NOTICE_THREAD_NAMED,  // text: the name
	NOTICE_MODULE_LOADED, // text: its path
	NOTICE_MODULE_UNLOADED,
	NOTICE_CODE_LOADED, // text: its name; then its bytes, its source map and its unwind rows
	NOTICE_CODE_UNLOADED,
	NOTICE_FORKING,
	NOTICE_EXECUTING, // text: the program
	NOTICE_EXEC_FAILED,
	NOTICE_NOTE, // text: a sentence for the quality summary
	NOTICE_JIT_FILE_EXPECTED,
	NOTICE_METHODS_NAMED, // text: the prefix; then the entries that notifier.h describes
	NOTICE_DEFINITION,    // text: its text; then its detail
	NOTICE_CODE_MOVED,
	NOTICE_OWN_SAMPLE,  // text: none; then its addresses, innermost first
	NOTICE_COUNTER,     // text: its name; then its section's, and its value if that is a text
	NOTICE_COMMAND,     // text: none; then its words, each with its NUL
	NOTICE_RING_WANTED, // for the sender and what it starts; it waits until its number is the last answer
	NOTICE_HEAP_EVENT,
	MESSAGE_HEAP_SAMPLE, // a sample_message with a heap_sample in place of an event_reading
};

struct message {
	_Atomic uint32_t size; // a multiple of CHANNEL_CELL, plus MESSAGE_READY
	uint32_t type;
	uint32_t tid;
	uint32_t notices_lost; // before this message
	uint64_t time;
};

// What an interrupt by an event stands for.
struct event_reading {
	uint64_t counts[MOST_GROUPED_EVENTS];
	uint64_t enabled, running; // ns since the last reading; see struct group_counts
	uint64_t throttles;
	uint64_t exact_pc; // where the event happened, if the PMU can tell; otherwise 0
};

struct sample_message {
	struct message header;
	uint64_t weight; // of CPU time
	uint64_t region;
	uint64_t registers[REGISTER_COUNT];
	struct {
		uint64_t address, size;
	} parts[2];
	uint32_t script_room, script_count; // in captured frames
	uint64_t script_end;                // an enum capture_end
	uint8_t data[]; // the event_reading if events are sampled, the room for script frames, and then the parts
};

enum jit_format { JIT_MAP, JIT_DUMP, JIT_FORMAT_COUNT };

// What a thread wants the ring engine for: the programs that it and its children execute, its children, or the
// threads that it starts behind the agent's back.
enum ring_wish { RING_FROM_EXEC, RING_FOR_CHILDREN, RING_FOR_THREADS };
// The events stay open for at least this long.
#define RING_ANSWER_HOLDS_FOR (20 * MILLISECOND)

enum thread_clock { THREAD_ON_PERF, THREAD_ON_TICK, THREAD_NOT_SAMPLED };

union notice {
	struct {
		uint64_t handle, cpu_time, stack_top;
		enum thread_clock clock;
		uint32_t slot; // from 1, or 0 for none
	} thread;
	struct {
		uint64_t start, end, bias, fingerprint;
		struct file_identity file;
	} module;
	struct {
		uint64_t start, size, method;
		uint32_t is_stub, pushed, style, source_map_size, has_bytes, is_hidden_wrapper, row_count;
	} code;
	struct {
		uint64_t from, to;
	} move;
	struct {
		uint64_t weight, count, region;
	} own_sample;
	struct {
		uint64_t bits;
		uint32_t section, type, traits;
	} counter;
	struct runtime_event definition;
	struct heap_event heap;
	enum jit_format jit_format;
	uint64_t command_size;
	struct {
		uint64_t token;
	} fork;
	struct {
		uint64_t time, cpu_time;
		uint32_t pid, kind; // an enum program_kind
	} exec;
	struct {
		uint32_t number, wish;
	} request;
};

struct notice_message {
	struct message header;
	union notice notice;
	char text[];
};

// The writer's side, safe in a signal handler. Gives NULL if the buffer would then hold more than `limit`
// bytes.
struct message *channel_reserve(struct channel *channel, size_t size, uint32_t limit);
void channel_commit(struct message *message);

// The reader's side. The writer is not trusted: `size` is checked, and nothing else is.
typedef void message_visitor(void *context, const struct message *message, size_t size);

struct drained {
	uint32_t bytes;      // that were waiting
	uint32_t unfinished; // messages given up on
	bool is_held_up;     // by one that is still being written
};

// Visits ready messages in order. If the writers are gone, it skips what they left unfinished.
struct drained channel_drain(struct channel *channel, bool writers_are_gone, message_visitor *visit,
                             void *context);
