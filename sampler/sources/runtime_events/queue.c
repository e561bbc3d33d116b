#include "sampler/sources/runtime_events/queue.h"

#include <pthread.h>

#include "base/cpu/raw_syscall.h"

enum {
	BLOCK_ROOM = BLOCK_SIZE - sizeof(struct block),
	LARGEST_REST = 128 << 10,
	LONGEST_TEXT = 1024,
	LONGEST_LIST = 2 * MOST_EVENT_FRAMES,
	SPARE_BLOCKS = 36,
	// Counted in full blocks that wait for the collector.
	BACKLOG_TO_WAKE = 4,
	BACKLOG_TO_WAIT = 32,
	BACKLOG_TO_DROP = 4096,
	PATIENCE_IN_MILLISECONDS = 100,
};

static struct {
	_Atomic bool is_open, has_lost_events;
	const struct trace_settings *settings;
	struct queue_host host;
	pthread_key_t exit_key;
	uint32_t openings;
	_Atomic uint32_t epoch;
	_Alignas(64) _Atomic(struct stream *) new_streams;
	_Atomic uint64_t filled, released;
	_Atomic uint64_t stalled_at; // one past what was released when a thread last gave up waiting
	_Atomic(struct block *) spare[SPARE_BLOCKS];
} queue;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct stream *own_stream;

static struct block *new_block(void)
{
	for (size_t i = 0; i < SPARE_BLOCKS; i++) {
		struct block *block = queue.spare[i] ? atomic_exchange(&queue.spare[i], NULL) : NULL;
		if (block)
			return block;
	}
	return raw_map(NULL, BLOCK_SIZE, PROT_READ | PROT_WRITE);
}

void queue_release_block(struct block *block)
{
	queue.released += block->next != NULL;
	block->next = NULL;
	block->used = 0;
	for (size_t i = 0; i < SPARE_BLOCKS; i++)
		if (atomic_compare_exchange_strong(&queue.spare[i], &(struct block *){NULL}, block))
			return;
	raw_syscall(SYS_munmap, block, BLOCK_SIZE);
}

void queue_release_stream(struct stream *stream)
{
	if (stream->calls)
		raw_syscall(SYS_munmap, stream->calls, stream->call_room * sizeof *stream->calls);
	raw_syscall(SYS_munmap, stream, sizeof *stream);
}

static void end_stream(void *stream)
{
	own_stream = NULL;
	((struct stream *)stream)->has_ended = true;
}

static struct stream *begin_stream(void)
{
	struct stream *stream = raw_map(NULL, sizeof *stream, PROT_READ | PROT_WRITE);
	struct block *block = stream ? new_block() : NULL;
	if (!block) {
		queue.has_lost_events = true;
		if (stream)
			queue_release_stream(stream);
		return NULL;
	}
	*stream = (struct stream){queue.new_streams, block, (int)raw_syscall(SYS_gettid), (uintptr_t)pthread_self(),
	                          .last = block};
	while (!atomic_compare_exchange_weak(&queue.new_streams, &stream->older, stream))
		;
	pthread_setspecific(queue.exit_key, stream);
	return own_stream = stream;
}

static inline struct stream *stream_of_thread(void)
{
	if (!atomic_load_explicit(&queue.is_open, memory_order_relaxed))
		return NULL;
	return LIKELY(own_stream) ? own_stream : begin_stream();
}

// The collector may be waiting for a lock that a stopped thread holds, so nobody waits for one that stands
// still.
static void keep_pace_with_collector(void)
{
	uint64_t released = queue.released;
	for (int waited = 0;
	     queue.filled - queue.released >= BACKLOG_TO_WAIT && queue.stalled_at != released + 1 && queue.is_open;
	     waited++) {
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
		if (queue.released != released) {
			released = queue.released;
			waited = 0;
		} else if (waited == PATIENCE_IN_MILLISECONDS) {
			queue.stalled_at = released + 1;
		}
	}
}

static bool close_queue(void)
{
	queue.is_open = false;
	return false;
}

static bool begin_block(struct stream *stream)
{
	// A forked child has no collector.
	if (!queue.host.is_running())
		return close_queue();
	keep_pace_with_collector();
	struct block *block = queue.filled - queue.released < BACKLOG_TO_DROP ? new_block() : NULL;
	// A log with a hole in it would be wrong, where one that ends early is not.
	if (!block) {
		queue.has_lost_events = true;
		return close_queue();
	}
	bool is_urgent = ++queue.filled - queue.released >= BACKLOG_TO_WAKE || stream->block_has_rest;
	atomic_store_explicit(&stream->last->next, block, memory_order_release);
	stream->last = block;
	stream->block_has_rest = false;
	if (is_urgent)
		queue.host.wake_collector();
	return true;
}

static inline struct record *reserve(struct stream *stream, size_t size)
{
	if (!LIKELY(atomic_load_explicit(&stream->last->used, memory_order_relaxed) + size <= BLOCK_ROOM) &&
	    !begin_block(stream))
		return NULL;
	uint8_t *at = stream->last->data + atomic_load_explicit(&stream->last->used, memory_order_relaxed);
	// The collector's core has the block in its cache.
	__builtin_prefetch(at + PREFETCH_DISTANCE, 1);
	return (struct record *)at;
}

static inline void commit(struct stream *stream, struct record *record, size_t size)
{
	record->size = (uint32_t)round_up(size, sizeof(uint64_t));
	record->epoch = atomic_load_explicit(&queue.epoch, memory_order_acquire);
	atomic_store_explicit(&stream->last->used,
	                      (uint32_t)((uint8_t *)record - stream->last->data) + record->size,
	                      memory_order_release);
}

static size_t frame_limit_of(const struct runtime_event *event)
{
	return trace_frame_limit(queue.settings, event->type == EVENT_MONITOR && event->kind == MONITOR_CONTENDED);
}

static void put_walked(struct stream *stream, const struct runtime_event *event, struct frame_registers frame)
{
	struct stack_bounds bounds = queue.host.thread_stack();
	size_t most = frame_limit_of(event),
	       depth = frame.sp >= bounds.low ? saturating_sub(bounds.top, frame.sp) : 0;
	struct record *record =
	    reserve(stream, sizeof *record + most * sizeof(uint64_t) + sizeof(struct stack_rest) +
	                        min_u64(depth, LARGEST_REST) + WORD);
	if (!record)
		return;
	record->event = *event;
	record->event.time = stream->time;
	uint64_t *methods = (uint64_t *)(record + 1);
	enum quick_end end =
	    depth ? quick_walk(&frame, bounds.top, methods, most, &record->event.count) : QUICK_WHOLE;
	struct stack_rest *rest = (struct stack_rest *)(methods + record->event.count);
	record->stack = (struct stack_notes){
	    .has_rest = end == QUICK_STUCK, .is_cut = end == QUICK_CUT, .is_incomplete = !depth && bounds.top};
	if (record->stack.has_rest) {
		*rest = (struct stack_rest){frame, min_u64(bounds.top - frame.sp, LARGEST_REST), most};
		raw_copy(rest->bytes, (const void *)frame.sp, rest->size);
		stream->block_has_rest = true;
	}
	commit(stream, record,
	       (size_t)((record->stack.has_rest ? rest->bytes + rest->size : (uint8_t *)rest) - (uint8_t *)record));
}

static void put_whole(struct stream *stream, const struct runtime_event *event)
{
	size_t most = event->has_stack ? frame_limit_of(event) : LONGEST_LIST;
	size_t list_size = min_u64(event->count, most) * sizeof(uint64_t),
	       length = event->text ? strnlen(event->text, LONGEST_TEXT) : 0;
	size_t size = sizeof(struct record) + list_size + (event->text ? length + 1 : 0);
	struct record *record = reserve(stream, size + WORD);
	if (!record)
		return;
	*record =
	    (struct record){.event = *event, .stack = {.is_cut = event->count > most, .has_runtime_ids = true}};
	record->event.time = stream->time;
	record->event.count = (uint32_t)(list_size / sizeof(uint64_t));
	char *text = (char *)(record + 1) + list_size;
	if (list_size)
		memcpy(record + 1, event->list, list_size);
	if (event->text)
		*(char *)mempcpy(text, event->text, length) = 0;
	commit(stream, record, size);
}

static void put_in_parts(struct stream *stream, struct runtime_event event)
{
	for (uint32_t left = event.count; left; left -= event.count, event.list += event.count) {
		event.count = (uint32_t)min_u64(left, LONGEST_LIST);
		put_whole(stream, &event);
	}
}

__attribute__((noinline)) void queue_event(const struct runtime_event *event)
{
	struct stream *stream = stream_of_thread();
	if (!stream)
		return;
	stream->time = queue.host.now();
	if (event->has_stack && !event->list)
		put_walked(stream, event, QUICK_FRAME_OF_CALLER());
	else if (event->has_stack || event->count <= LONGEST_LIST)
		put_whole(stream, event);
	else
		put_in_parts(stream, *event);
}

// These come in their millions, between two events that tell the time.
void queue_heap_object(const struct heap_object_report *report)
{
	enum { MOST_REFERENCES = 128 };
	struct stream *stream = stream_of_thread();
	for (size_t done = 0, count; stream && (!done || done < report->count); done += MOST_REFERENCES) {
		count = min_u64(report->count - done, MOST_REFERENCES);
		size_t size = HEAP_RECORD_SIZE + 2 * count * sizeof(uint64_t);
		struct record *record = reserve(stream, size);
		if (!record)
			return;
		record->event.type = EVENT_HEAP_OBJECT;
		record->event.generation = (uint8_t)report->generation;
		record->event.count = 2 * (uint32_t)count;
		record->event.time = stream->time;
		record->event.object = report->object;
		record->event.id = report->vtable;
		record->event.size = done ? 0 : report->size;
		uint64_t *list = (uint64_t *)((uint8_t *)record + HEAP_RECORD_SIZE);
		for (size_t i = 0; i < count; i++) {
			list[2 * i] = report->offsets[done + i];
			list[2 * i + 1] = report->targets[done + i];
		}
		commit(stream, record, size);
	}
}

static void put_call(struct stream *stream, enum event_type type, uintptr_t method)
{
	struct record *record = reserve(stream, CALL_RECORD_SIZE);
	if (!record)
		return;
	record->event.type = (uint8_t)type;
	record->event.time = queue.host.now();
	record->event.method = method;
	commit(stream, record, CALL_RECORD_SIZE);
}

static bool make_room_for_calls(struct stream *stream)
{
	size_t size = stream->call_room * sizeof *stream->calls, larger = max_u64(2 * size, 4 * KIB);
	long calls = size ? raw_syscall(SYS_mremap, stream->calls, size, larger, MREMAP_MAYMOVE)
	                  : (long)raw_map(NULL, larger, PROT_READ | PROT_WRITE);
	if (calls <= 0) {
		queue.has_lost_events = true;
		return close_queue();
	}
	stream->calls = (struct open_call *)calls;
	stream->call_room = larger / sizeof *stream->calls;
	return true;
}

static inline struct stream *stream_for_calls(void)
{
	struct stream *stream = stream_of_thread();
	if (stream && !LIKELY(stream->opening == queue.openings)) {
		stream->opening = queue.openings;
		stream->call_count = 0;
	}
	return stream;
}

void queue_enter(uintptr_t method)
{
	struct stream *stream = stream_for_calls();
	if (!stream || (stream->call_count == stream->call_room && !make_room_for_calls(stream)))
		return;
	bool is_logged =
	    stream->call_count <= (size_t)atomic_load_explicit(&queue.settings->call_depth, memory_order_relaxed);
	stream->calls[stream->call_count++] = (struct open_call){method, is_logged};
	if (is_logged)
		put_call(stream, EVENT_ENTER, method);
}

void queue_leave(uintptr_t method, bool by_exception)
{
	struct stream *stream = stream_for_calls();
	size_t depth = stream ? stream->call_count : 0;
	while (depth && stream->calls[depth - 1].method != method)
		depth--;
	while (depth && stream->call_count >= depth) {
		struct open_call call = stream->calls[--stream->call_count];
		if (call.is_logged)
			put_call(stream,
			         by_exception || stream->call_count >= depth ? EVENT_LEAVE_BY_EXCEPTION : EVENT_LEAVE,
			         call.method);
	}
}

void queue_change_world(bool is_stopped)
{
	if ((queue.epoch & 1) != is_stopped)
		queue.epoch++;
}

uint32_t queue_epoch(void)
{
	return queue.epoch;
}

struct stream *queue_take_new_streams(void)
{
	return queue.new_streams ? atomic_exchange(&queue.new_streams, NULL) : NULL;
}

bool queue_has_lost_events(void)
{
	return queue.has_lost_events;
}

void queue_open(const struct trace_settings *settings, const struct queue_host *host)
{
	queue.settings = settings;
	queue.host = *host;
	bool has_key = queue.openings || pthread_key_create(&queue.exit_key, end_stream) == 0;
	queue.openings += has_key;
	queue.has_lost_events = !has_key;
	queue.is_open = has_key;
}

void queue_forget_parent(void)
{
	queue.is_open = false;
	queue.new_streams = NULL;
	queue.filled = queue.released = 0;
	own_stream = NULL;
}

void queue_close(void)
{
	queue.is_open = false;
}
