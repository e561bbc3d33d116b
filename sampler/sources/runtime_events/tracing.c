// Reads the threads' queues of runtime events, one epoch at a time, and logs the events under the log's ids.
#include "sampler/sources/runtime_events/tracing.h"

// Threads keep their streams from one profile to the next.
static stream_readers_t idle_readers;

static void adopt_new_streams(struct tracing *tracing)
{
	size_t first = tracing->readers.count;
	for (struct stream *stream = queue_take_new_streams(); stream; stream = stream->older)
		array_push(&tracing->readers, {stream, stream->first});
	// A thread can have a second stream after its first has ended.
	reverse_items(tracing->readers.items + first, tracing->readers.count - first);
}

static void find_thread(struct tracing *tracing, struct stream_reader *reader, uint64_t time)
{
	struct thread *thread = thread_get(tracing->process, (uint32_t)reader->stream->tid, time);
	if (!thread->logged.name) {
		thread_set_handle(thread, reader->stream->handle);
		thread_rename(thread, "");
	}
	reader->thread = thread->logged;
	reader->thread.name = NULL;
}

// The only symbols that threads send are those of MONITOR_SYMBOL_PREFIX.
static uint64_t key_of_holder(const struct tracing *tracing, uint64_t tid)
{
	const struct thread *holder = map_get_pointer(&tracing->process->threads, tid, 0);
	return holder && holder->logged.handle ? log_thread_key(&holder->logged) : 0;
}

static void translate(struct tracing *tracing, const struct record *record, struct runtime_event *event)
{
	*event = record->event;
	event->list = (const uint64_t *)(record + 1);
	event->text = event->text ? (const char *)(event->list + event->count) : NULL;
	if (event->type == EVENT_ALLOCATION)
		event->id = tracing_id(tracing, ID_VTABLE, event->id);
	else if (event->type == EVENT_CLAUSE)
		event->method = tracing_id(tracing, ID_METHOD, event->method);
	else if (event->type == EVENT_ROOT_RANGE_ADDED && event->kind == ROOT_STATIC && event->parent)
		event->parent = tracing_id(tracing, ID_VTABLE, event->parent);
	else if (event->type == EVENT_NATIVE_SYMBOL)
		event->size = key_of_holder(tracing, event->size);
	if (event->has_stack)
		tracing_settle_stack(tracing, record, event);
}

static void take_record(struct tracing *tracing, struct stream_reader *reader, const struct record *record)
{
	struct collector *collector = tracing->process->collector;
	const struct runtime_event *given = &record->event;
	struct runtime_event *event = &tracing->short_event;
	if (!LIKELY(reader->thread.id))
		find_thread(tracing, reader, given->time);
	if (record->size == CALL_RECORD_SIZE) {
		event->count = 0;
		event->method = tracing_id(tracing, ID_METHOD, given->method);
	} else if (given->type == EVENT_HEAP_OBJECT) {
		event->generation = given->generation;
		event->count = given->count;
		event->object = given->object;
		event->id = tracing_id(tracing, ID_VTABLE, given->id);
		event->size = given->size;
		event->list = (const uint64_t *)((const uint8_t *)record + HEAP_RECORD_SIZE);
	} else {
		translate(tracing, record, event = &tracing->full_event);
		if (event->type == EVENT_ROOT_RANGE_ADDED && event->parent == reader->thread.handle)
			event->parent = log_thread_key(&reader->thread);
	}
	event->type = given->type;
	event->time = given->time;
	tracing->latest = max_u64(tracing->latest, event->time);
	log_event(collector->log, &reader->thread, event);
	collector->logged_since_flush++;
}

enum stop { STOP_AT_END, STOP_AT_EPOCH, STOP_AT_TIME };

static enum stop drain_stream(struct tracing *tracing, struct stream_reader *reader, uint64_t until)
{
	for (;;) {
		struct block *next = atomic_load_explicit(&reader->block->next, memory_order_acquire);
		for (uint32_t used = atomic_load_explicit(&reader->block->used, memory_order_acquire);
		     reader->at < used;) {
			const struct record *record = (const struct record *)(reader->block->data + reader->at);
			__builtin_prefetch((const uint8_t *)record + PREFETCH_DISTANCE);
			if ((int32_t)(record->epoch - tracing->epoch) > 0)
				return STOP_AT_EPOCH;
			if (record->event.time > until)
				return STOP_AT_TIME;
			take_record(tracing, reader, record);
			reader->at += record->size;
		}
		if (!next)
			return STOP_AT_END;
		queue_release_block(reader->block);
		reader->block = next;
		reader->at = 0;
	}
}

// Says whether it got to the end of the epoch in every stream.
static bool drain_epoch(struct tracing *tracing, uint64_t until)
{
	bool is_drained = true;
	size_t kept = 0;
	array_each (reader, &tracing->readers) {
		bool has_ended = reader->stream->has_ended;
		enum stop stop = drain_stream(tracing, reader, until);
		is_drained &= stop != STOP_AT_TIME;
		if (has_ended && stop == STOP_AT_END) {
			queue_release_block(reader->block);
			queue_release_stream(reader->stream);
		} else {
			tracing->readers.items[kept++] = *reader;
		}
	}
	tracing->readers.count = kept;
	return is_drained;
}

void tracing_drain(struct tracing *tracing, uint64_t until)
{
	struct collector *collector = tracing->process->collector;
	uint32_t newest = queue_epoch();
	adopt_new_streams(tracing);
	while (drain_epoch(tracing, until) && tracing->epoch != newest) {
		if (log_needs_names_first(collector->log))
			names_work(collector->names, UINT64_MAX);
		log_sync(collector->log, ++tracing->epoch & 1 ? SYNC_WORLD_STOP : SYNC_WORLD_START, tracing->latest);
	}
	if (queue_has_lost_events())
		log_note(collector->log,
		         "the runtime's events end early: there was no memory for more while the output stood still");
}

void tracing_forget_parent(void)
{
	idle_readers = (stream_readers_t){0};
	queue_forget_parent();
}

static bool start(struct source *source)
{
	return source->collector->setup.in_process;
}

static void process_began(struct source *source, struct process *process,
                          UNUSED const struct process *before_exec)
{
	struct tracing *tracing = (struct tracing *)source;
	tracing->process = process;
	tracing->readers = idle_readers;
	idle_readers = (stream_readers_t){0};
	quick_table_clear();
	tracing->epoch = queue_epoch();
	tracing->last_id[ID_METHOD] = FIRST_METHOD_ID;
}

static void before_notices(struct source *source, UNUSED struct process *process, UNUSED bool is_gone)
{
	((struct tracing *)source)->invalidations = quick_table_invalidations();
}

static void stop_reading(struct tracing *tracing)
{
	tracing_drain(tracing, UINT64_MAX);
	array_each (reader, &tracing->readers)
		reader->thread.id = 0;
	idle_readers = tracing->readers;
	array_free(&tracing->ids);
	map_free(&tracing->id_index);
	tracing->process = NULL;
}

static void drain(struct source *source, uint64_t until)
{
	struct tracing *tracing = (struct tracing *)source;
	struct collector *collector = source->collector;
	if (tracing->process && until == UINT64_MAX) {
		stop_reading(tracing);
	} else if (tracing->process && !tracing->process->has_unread_notices) {
		quick_table_revalidate(tracing->invalidations);
		tracing_drain(tracing, collector->events_logged_until = until);
	}
	// Definitions get the time of the last flush, so there is one every second.
	collector->flush_due = min_u64(collector->flush_due, collector->last_flush + SECOND);
}

static void drain_before_removal(struct source *source, uint64_t until, bool unloads_code)
{
	struct tracing *tracing = (struct tracing *)source;
	if (tracing->process)
		tracing_drain(tracing, until);
	if (unloads_code)
		quick_table_clear();
}

static void define(struct source *source, const struct runtime_event *definition, uint64_t *logged_id)
{
	struct tracing *tracing = (struct tracing *)source;
	if (!tracing->process)
		return;
	if (logged_id)
		tracing_claim_made_up_method(tracing, definition->method, definition->id);
	tracing_define(tracing, definition);
	if (logged_id)
		*logged_id = tracing_id(tracing, ID_METHOD, definition->method);
}

static void log_ending(UNUSED struct source *source, bool is_last)
{
	if (is_last)
		queue_close();
}

const struct source_operations runtime_events_source = {sizeof(struct tracing), start,
                                                        .drain_process = before_notices, .drain = drain,
                                                        .on = {.process_began = process_began,
                                                               .drain_before_removal = drain_before_removal,
                                                               .define = define,
                                                               .log_ending = log_ending}};
