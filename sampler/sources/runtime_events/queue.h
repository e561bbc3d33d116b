// How a runtime's events get from the program's threads to a collector in the same process.
//
// Each thread writes records into a chain of blocks of its own. That takes no lock and nothing from the heap,
// so it is safe while other threads are stopped for a collection. Each stop and start of the world begins a new
// epoch, and the collector takes all threads' records of one epoch before any of the next.
#pragma once

#include "sampler/protocol/notifier.h"
#include "sampler/sources/runtime_events/quick_walk.h"

enum { BLOCK_SIZE = 256 << 10, PREFETCH_DISTANCE = 1024 };

struct block {
	_Atomic(struct block *) next; // set once it is full
	_Atomic uint32_t used;
	_Alignas(8) uint8_t data[];
};

// Calls and heap objects have only the first few fields of the event. Its list follows it, and then the text or
// the rest of the stack. A stack's list has the innermost method first.
struct record {
	uint32_t size, epoch;
	struct runtime_event event;
	struct stack_notes {
		bool has_rest;        // which the thread could not walk
		bool is_cut;          // by the limit on frames
		bool is_incomplete;   // it is not the thread's own
		bool has_runtime_ids; // the runtime gave it, so its methods do not have the log's ids yet
	} stack;
};

enum {
	CALL_RECORD_SIZE = offsetof(struct record, event.object),
	HEAP_RECORD_SIZE = offsetof(struct record, event.parent)
};

struct stack_rest {
	struct frame_registers from;
	uint64_t size, most_frames;
	uint8_t bytes[];
};

struct stream {
	struct stream *older; // among the new ones
	struct block *first;
	int tid;
	uint64_t handle;
	_Atomic bool has_ended;

	// The thread's own.
	struct block *last;
	uint64_t time;
	bool block_has_rest;
	struct open_call {
		uint64_t method;
		bool is_logged;
	} * calls;
	size_t call_count, call_room;
	uint32_t opening; // of the queue, in which those calls were made
};

// Any thread of the program may call these.
struct queue_host {
	void (*wake_collector)(void);
	bool (*is_running)(void); // false in a forked child
	struct stack_bounds (*thread_stack)(void);
	uint64_t (*now)(void);
};

void queue_open(const struct trace_settings *settings, const struct queue_host *host);
void queue_close(void);
void queue_forget_parent(void);

// The writers' side. If the event has a stack but no list, the calling thread is walked.
void queue_event(const struct runtime_event *event);
// A leave that matches no enter is dropped, and leaves that were never reported are made up for.
void queue_enter(uintptr_t method);
void queue_leave(uintptr_t method, bool by_exception);
void queue_heap_object(const struct heap_object_report *report);
void queue_change_world(bool is_stopped);

// The collector's side. An odd epoch is one in which the world is stopped.
uint32_t queue_epoch(void);
// Those that have begun since the last call, newest first.
struct stream *queue_take_new_streams(void);
void queue_release_block(struct block *block);
void queue_release_stream(struct stream *stream);
bool queue_has_lost_events(void);
