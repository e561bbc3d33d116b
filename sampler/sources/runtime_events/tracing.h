// The collector's side of a runtime's events. Their definitions come through the agent's channel, in one order
// for all threads, and the events themselves through the queue.
#pragma once

#include "sampler/pipeline/state.h"
#include "sampler/sources/runtime_events/queue.h"

// A stream, as far as it has been read.
struct stream_reader {
	struct stream *stream;
	struct block *block;
	uint32_t at;
	struct log_thread thread; // without its name; its id is 0 until the first event
};

typedef ARRAY(struct stream_reader) stream_readers_t;

// A runtime's ids are addresses, which get reused. The log's never are.
struct log_id {
	uint64_t id;
	uint64_t meaning; // what it was last defined as, or 0 if it has only been mentioned
	bool has_code;
};

enum id_kind { ID_METHOD, ID_CLASS, ID_VTABLE, ID_MADE_UP, ID_KINDS };

enum { RECENT_ID_BITS = 11 };

struct recent_id {
	uint64_t runtime_id, id;
};

struct tracing {
	struct source source;
	struct process *process; // NULL before it begins, and after its last event
	uint64_t invalidations;  // before the latest notices were read
	stream_readers_t readers;
	uint32_t epoch;
	uint64_t latest; // of the events so far
	ARRAY(struct log_id) ids;
	bool has_made_up_methods;
	struct map id_index; // by the runtime's id and its kind
	uint64_t last_id[ID_KINDS];
	struct recent_id recent[ID_MADE_UP][1 << RECENT_ID_BITS];
	struct runtime_event full_event;
	struct runtime_event short_event; // for calls and heap objects, and otherwise stays blank
	uint64_t methods[MOST_EVENT_FRAMES + 1];
};

// tracing.c
// Logs the events up to that time. The channel must have been read that far.
void tracing_drain(struct tracing *tracing, uint64_t until);
// In a forked child.
void tracing_forget_parent(void);

// definitions.c
void tracing_define(struct tracing *tracing, const struct runtime_event *definition);
// For a method or a vtable. It defines what the runtime has not.
uint64_t tracing_find_id(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id);
uint64_t tracing_made_up_method(struct tracing *tracing, const char *name);
// Gives a runtime's method the id that was made up under that name, if one was.
void tracing_alias_method(struct tracing *tracing, uint64_t runtime_id, const char *name);
// One thread can run a precompiled method while another is still about to report it. Call before defining it.
void tracing_claim_made_up_method(struct tracing *tracing, uint64_t runtime_id, uint64_t start);

static inline struct recent_id *tracing_recent(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id)
{
	return &tracing->recent[kind][hash_bits(runtime_id, RECENT_ID_BITS)];
}

static inline uint64_t tracing_id(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id)
{
	struct recent_id *recent = tracing_recent(tracing, kind, runtime_id);
	if (!LIKELY(recent->runtime_id == runtime_id && recent->id))
		*recent = (struct recent_id){runtime_id, tracing_find_id(tracing, kind, runtime_id)};
	return recent->id;
}

// event_stacks.c. Makes the list of a record with a stack what the log wants.
void tracing_settle_stack(struct tracing *tracing, const struct record *record, struct runtime_event *event);
