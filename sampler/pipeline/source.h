// A source of observations. Each has a folder in sampler/sources and a line in the table in collector.c. It
// owns its state, and knows no other source.
#pragma once

#include "sampler/protocol/channel.h"
#include "sampler/protocol/counter_reading.h"
#include "writer/log.h"

enum { MOST_SOURCES = 13 };

struct observation;
struct process;
struct thread;
struct walk;

// The first member of a source's own state.
struct source {
	const struct source_operations *operations;
	struct collector *collector;
	size_t slot; // its own in the `of_source` of each process and thread
};

// For a source that can sample without an agent.
struct follow_request {
	int id;                // of a whole process, or with an asker, of one thread
	struct process *asker; // whose agent wants it, or NULL
	enum ring_wish wish;   // of the asker
	bool is_granted;
	struct error refusal;
};

// What a source can ask to be told of. Any hook may be NULL.
struct source_hooks {
	// What happens to processes and threads. A `cpu_time` is 0 if unknown.
	void (*process_began)(struct source *source, struct process *process, const struct process *before_exec);
	void (*process_ended)(struct source *source, struct process *process);
	// Called again if an agent then tells the thread's CPU time.
	void (*thread_began)(struct source *source, struct thread *thread, uint64_t time, uint64_t cpu_time);
	// No agent has announced this thread.
	void (*thread_found)(struct source *source, struct thread *thread);
	void (*thread_sampled)(struct source *source, struct thread *thread, const struct log_sample *sample);
	void (*thread_ended)(struct source *source, struct thread *thread, uint64_t time, uint64_t cpu_time);
	// The recording was paused or resumed, or has another mode or period.
	void (*sampling_changed)(struct source *source, uint64_t time);
	// An agent's messages from before that time have been heeded, and none from after it.
	void (*channel_read_until)(struct source *source, struct process *process, uint64_t time);
	void (*follow)(struct source *source, struct follow_request *request);

	// What a runtime reports. Before a thread ends or code is unloaded, the events up to then have to be
	// logged.
	void (*drain_before_removal)(struct source *source, uint64_t until, bool unloads_code);
	// For a method with code, `logged_id` is not NULL and gets the log's id.
	void (*define)(struct source *source, const struct runtime_event *definition, uint64_t *logged_id);
	void (*take_counter)(struct source *source, int pid, const struct counter_reading *reading);
	// `thread` and `seen` are NULL unless the event is a sample.
	void (*take_heap_event)(struct source *source, struct process *process, uint64_t time,
	                        const struct heap_sample *told, struct thread *thread, struct observation *seen);
	// For an observation that has a heap site, once its code is known. The walk is the latest.
	void (*allocation_walked)(struct source *source, struct thread *thread, const struct observation *seen,
	                          struct walk *walk);

	// What happens to the log. With `forgets_ids`, the ids of stacks are void after the flush.
	void (*before_flush)(struct source *source, uint64_t now, bool forgets_ids);
	void (*after_flush)(struct source *source, uint64_t now);
	void (*log_ending)(struct source *source, bool is_last);
	void (*log_began)(struct source *source); // for each log after the first
};

// Any operation may be NULL.
struct source_operations {
	size_t size; // of its state, which starts zeroed
	// Returns false if this recording has no use for the source.
	bool (*start)(struct source *source);
	// Hands on what has been observed of one process, or of all up to a time.
	void (*drain_process)(struct source *source, struct process *process, bool is_gone);
	void (*drain)(struct source *source, uint64_t until);
	// Does what is due, and returns its next deadline.
	uint64_t (*poll)(struct source *source, uint64_t now);
	// Just before the log is closed.
	void (*finish)(struct source *source, uint64_t now);
	struct source_hooks on;
};

#define sources_call(collector, operation, ...) \
	array_each (called, &(collector)->sources) \
		if ((*called)->operations->operation) \
	(*called)->operations->operation(*called, ##__VA_ARGS__)
