// What the files that add up runtime events share.
#pragma once

#include "report/runtime/runtime.h"
#include "writer/vocabulary.h"

// Which table of `indexes` a key is in.
enum index_kind {
	INDEX_METHOD,
	INDEX_CLASS,
	INDEX_VTABLE,
	INDEX_THREAD,
	INDEX_LOCK,
	INDEX_MONITOR,
	INDEX_LOCK_CLASS,
	INDEX_LOCK_HOLDER,
	INDEX_COUNTER,
	INDEX_DOMAIN,
	INDEX_CONTEXT
};

enum { RECENT_BITS = 12 };

// Spares most events a search of `indexes`.
struct recent {
	uint64_t id;
	uint32_t index;
};

static inline struct recent *recent_for(struct recent *table, uint64_t id)
{
	return &table[hash_bits(id, RECENT_BITS)];
}

struct gathering {
	row_adder *add_row;
	void *context;
	uint32_t thread;
	uint64_t thread_id; // as add_row takes it
	struct map indexes, traces, traces_by_hash, tallies, tracked;
	struct recent recent_methods[1 << RECENT_BITS], recent_vtables[1 << RECENT_BITS];
	uint64_t text_size;
	struct heap *heap;
};

static inline struct runtime_thread *current_thread(const struct runtime *runtime)
{
	return &runtime->threads.items[runtime->gathering->thread];
}

static inline bool is_in_range(const struct runtime *runtime, uint64_t time)
{
	return time >= runtime->from && time < runtime->to;
}

static inline bool is_chosen_thread(const struct runtime *runtime, uint64_t key)
{
	return !runtime->request.thread || runtime->request.thread == key;
}

// names.c. These give the index for an id, made on first use.
uint32_t runtime_find_method(struct runtime *runtime, uint64_t id);
uint32_t runtime_class(struct runtime *runtime, uint64_t id);
uint32_t runtime_thread(struct runtime *runtime, uint64_t key);
// For the id in an allocation or a heap object.
uint32_t runtime_class_of_object(struct runtime *runtime, uint64_t id);
const char *runtime_method_name(struct runtime *runtime, uint32_t method);
const char *runtime_class_name(struct runtime *runtime, uint32_t class);
void runtime_set_text(struct runtime *runtime, char **slot, const char *text);
void names_take(struct runtime *runtime, const struct runtime_event *event);
void names_finish(struct runtime *runtime);

static inline uint32_t runtime_method(struct runtime *runtime, uint64_t id)
{
	struct recent *recent = recent_for(runtime->gathering->recent_methods, id);
	if (!LIKELY(recent->id == id && recent->index))
		*recent = (struct recent){id, runtime_find_method(runtime, id)};
	return recent->index;
}

// traces.c. The event's own stack, or else the thread's open calls. It is 0 unless the request needs it.
uint32_t trace_of_event(struct runtime *runtime, const struct runtime_event *event);
void trace_tally(struct runtime *runtime, uint64_t owner, uint32_t trace, uint64_t weight);
void trace_weigh(struct runtime *runtime, uint32_t trace, uint64_t time, uint64_t weight);
void traces_finish(struct runtime *runtime);

// calls.c
void calls_enter(struct runtime *runtime, const struct runtime_event *event);
void calls_leave(struct runtime *runtime, const struct runtime_event *event);
void calls_finish(struct runtime *runtime);

// locks.c
void locks_take_symbol(struct runtime *runtime, const struct runtime_event *event, const char *class);
void locks_take(struct runtime *runtime, const struct runtime_event *event, bool is_chosen);
void locks_finish(struct runtime *runtime);

// counters.c
void counters_describe(struct runtime *runtime, const struct runtime_event *event);
void counters_take_value(struct runtime *runtime, const struct runtime_event *event);

// heap.c
void heap_take(struct runtime *runtime, const struct runtime_event *event);
uint64_t heap_size(const struct heap *heap);
void heap_free(struct heap *heap);

// remarks.c
void remark_on_event(struct runtime *runtime, const struct runtime_event *event);
void remark_on_object(struct runtime *runtime, const struct runtime_event *event, uint32_t trace);
