#include <string.h>

#include "base/text.h"
#include "writer/encoder.h"

enum {
	// Bounds the tables at about 8 MB.
	MOST_STACKS = 95000,
	MOST_FRAMES = 47000,
	MOST_WAITS = 8000,
	MOST_NOTES = 100,
};

// The id under a key. A new key gets the entry given.
#define table_intern(table, ...) \
	((table)->forgotten + array_intern_index(&(table)->entries, &(table)->ids, __VA_ARGS__) + 1)

#define table_forget(table) \
	((table)->forgotten += (uint32_t)(table)->entries.count, array_free(&(table)->entries), \
	 map_free(&(table)->ids))

static void begin(struct log *log, struct output *output, const struct log_info *info)
{
	log->output = output;
	log->start = log->synced_until = info->start;
	log->period = info->period;
	log->event_count = info->event_count;
	log->encoder->begin(log, info);
}

struct log *log_open(struct output *output, enum log_dialect dialect, const struct log_info *info)
{
	struct log *log = must_new(struct log);
	log->encoder = dialect == DIALECT_MLPD ? &mlpd_encoder : &sonde_encoder;
	log->definitions.bases.is_compact = log->events.bases.is_compact = dialect == DIALECT_SONDE;
	begin(log, output, info);
	return log;
}

static void close_events(struct log *log)
{
	log->encoder->events(log, &log->definitions);
	log->encoder->events(log, &log->events);
}

static void flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last)
{
	close_events(log);
	now = max_u64(now, log->synced_until);
	log->encoder->flush(log, now, totals, last);
	log->synced_until = now;
}

int log_flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT])
{
	flush(log, now, totals, false);
	return output_failure(log->output);
}

static int finish(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT])
{
	flush(log, now, totals, true);
	log->encoder->release(log);
	log_forget(log);
	map_free(&log->notes);
	return output_close(log->output);
}

int log_continue(struct log *log, const uint64_t totals[TOTAL_COUNT], struct output *output,
                 const struct log_info *info)
{
	int failure = finish(log, info->start, totals);
	begin(log, output, info);
	return failure;
}

int log_close(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT])
{
	int failure = finish(log, now, totals);
	array_free(&log->definitions.payload);
	array_free(&log->events.payload);
	free(log);
	return failure;
}

void log_change_pace(struct log *log, const struct log_info *info)
{
	log->period = info->period;
	log->encoder->info(log, info);
}

enum log_dialect log_dialect_of(const char *name, enum log_dialect otherwise)
{
	return text_ends_with(name, ".sonde")  ? DIALECT_SONDE
	       : text_ends_with(name, ".mlpd") ? DIALECT_MLPD
	                                       : otherwise;
}

bool log_needs_names_first(const struct log *log)
{
	return !log->encoder->frame_named;
}

void log_process(struct log *log, const struct log_process *process)
{
	log->encoder->process(log, process);
}

void log_title(struct log *log, uint32_t process, const char *title, uint64_t weight)
{
	if (log->encoder->title)
		log->encoder->title(log, process, title, weight);
}

void log_thread(struct log *log, const struct log_thread *thread)
{
	log->encoder->thread(log, thread);
}

void log_thread_end(struct log *log, const struct log_thread *thread, uint64_t time)
{
	log->encoder->thread_end(log, thread, time);
}

void log_region(struct log *log, const struct log_region *region)
{
	if (log->encoder->region)
		log->encoder->region(log, region);
	else
		log_note(log, "the program's regions are left out, since only a .sonde log can hold them");
}

void log_note(struct log *log, const char *text)
{
	struct text_key key = map_key_of_text(text, 0);
	if (map_get(&log->notes, key.key, key.subkey) || log->notes.count >= MOST_NOTES)
		return;
	map_put(&log->notes, key.key, key.subkey, 1);
	log->encoder->note(log, text);
}

uint32_t log_module(struct log *log, const char *path, const char *build_id)
{
	struct text_key key = map_key_of_text(path, map_key_of_text(build_id, 0).key);
	return table_intern(&log->modules, key.key, key.subkey,
	                    {.path = must_strdup(path), .build_id = must_strdup(build_id)});
}

uint32_t log_function(struct log *log, uint32_t module, enum function_kind kind, const char *name,
                      uint32_t size)
{
	struct text_key key = map_key_of_text(name, (uint64_t)module * FUNCTION_KIND_COUNT + kind);
	return table_intern(
	    &log->functions, key.key, key.subkey,
	    {.module = module, .size = size, .kind = kind, .name = must_strndup(name, LONGEST_NAME)});
}

void log_module_text(struct log *log, uint32_t module, struct log_text text)
{
	table_entry(&log->modules, module)->text = text;
}

void log_function_start(struct log *log, uint32_t function, uint32_t file, uint32_t line)
{
	struct function_entry *entry = table_entry(&log->functions, function);
	if (entry->start_line || !line || !log_holds_code(log))
		return;
	entry->file = file;
	entry->start_line = line;
	// It may have been written with only its name.
	entry->written = (struct written){0};
}

uint32_t log_marker(struct log *log, const char *name)
{
	return log_function(log, 0, FUNCTION_MARKER, name, 0);
}

uint32_t log_wait(struct log *log, const struct log_wait *wait)
{
	struct text_key key = wait_key(wait);
	size_t count = log->waits.entries.count;
	uint32_t id = table_intern(&log->waits, key.key, key.subkey, {.wait = *wait});
	if (log->waits.entries.count > count)
		log->waits.entries.items[count].wait.name = must_strdup(wait->name ? wait->name : "");
	return id;
}

uint32_t log_find_frame(const struct log *log, uint64_t key)
{
	uint32_t position = (uint32_t)map_get(&log->frames.ids, key, 0);
	return position ? log->frames.forgotten + position : 0;
}

uint32_t log_add_frame(struct log *log, uint64_t key, uint32_t module, uint64_t address)
{
	return table_intern(&log->frames, key, 0, {.module = module, .address = address});
}

void log_name_frame(struct log *log, uint32_t frame, uint32_t function)
{
	table_entry(&log->frames, frame)->function = function;
	if (log->encoder->frame_named)
		log->encoder->frame_named(log, frame);
}

void log_place_frame(struct log *log, uint32_t frame, const struct log_place *places, size_t count)
{
	struct frame_entry *entry = table_entry(&log->frames, frame);
	entry->places = must_memdup(places, count * sizeof *places);
	entry->place_count = (uint32_t)count;
	log_name_frame(log, frame, entry->function);
}

bool log_holds_code(const struct log *log)
{
	return log->encoder->code != NULL;
}

void log_set_code_of_frame(struct log *log, uint32_t frame, uint32_t code)
{
	table_entry(&log->frames, frame)->code = code;
}

uint32_t log_code_of_frame(const struct log *log, uint32_t frame)
{
	return table_entry(&log->frames, frame)->code;
}

void log_code(struct log *log, uint32_t id, const struct log_code *code)
{
	log->encoder->code(log, id, code);
}

void log_code_target(struct log *log, uint32_t id, uint64_t address, const char *name)
{
	log->encoder->code_target(log, id, address, name);
}

void log_code_lines(struct log *log, uint32_t id, const uint8_t *map, size_t size, const uint32_t *files,
                    size_t file_count)
{
	log->encoder->code_lines(log, id, map, size, files, file_count);
}

uint32_t log_stack(struct log *log, uint32_t caller, uint32_t frame)
{
	// This runs for every frame, and most stacks are known.
	uint32_t known = (uint32_t)map_get(&log->stacks.ids, caller, frame);
	if (LIKELY(known))
		return log->stacks.forgotten + known;
	return table_intern(&log->stacks, caller, frame, {.caller = caller, .frame = frame});
}

void log_sample(struct log *log, const struct log_sample *sample)
{
	log->encoder->sample(log, sample);
}

void log_open_wait(struct log *log, const struct log_sample *wait)
{
	log->encoder->open_wait(log, wait);
}

uint32_t log_heap_site(struct log *log, uint32_t thread, uint32_t stack, uint32_t region)
{
	if (log->encoder->heap_site)
		log->encoder->heap_site(log, ++log->last_heap_site, thread, stack, region);
	return log->last_heap_site;
}

void log_heap(struct log *log, const struct log_heap *heap, const struct log_heap_use *uses)
{
	enum { MOST_IN_RECORD = 10000 };
	struct log_heap part = *heap;
	part.status = HEAP_HAS_MORE_USES;
	part.use_count = MOST_IN_RECORD;
	size_t left = heap->use_count;
	for (; left > MOST_IN_RECORD && log->encoder->heap; left -= MOST_IN_RECORD, uses += MOST_IN_RECORD)
		log->encoder->heap(log, &part, uses);
	part.status = heap->status;
	part.use_count = left;
	if (log->encoder->heap)
		log->encoder->heap(log, &part, uses);
}

void log_put_definition(struct log *log, const struct runtime_event *event)
{
	struct runtime_event dated = *event;
	dated.time = log->synced_until;
	if (log->definitions.payload.count > FULL_EVENT_BUFFER)
		log->encoder->events(log, &log->definitions);
	event_buffer_put(&log->definitions, &dated);
}

void log_define(struct log *log, const struct runtime_event *event)
{
	struct runtime_event definition = *event;
	if (event->type == EVENT_METHOD && log->encoder->method)
		log->encoder->method(log, &definition);
	log_put_definition(log, &definition);
}

void log_event(struct log *log, const struct log_thread *thread, const struct runtime_event *event)
{
	struct event_buffer *buffer = &log->events;
	uint64_t owner = buffer->bases.is_compact ? thread->id : log_thread_key(thread);
	if (buffer->thread != owner ||
	    buffer->payload.count > (buffer->bases.is_compact ? FULL_COMPACT_BUFFER : FULL_EVENT_BUFFER)) {
		close_events(log);
		buffer->thread = owner;
		buffer->bases.time = 0;
	}
	if (LIKELY(event->time >= log->synced_until)) {
		event_buffer_put(buffer, event);
		return;
	}
	// Its thread was held up between reading the clock and handing it over.
	struct runtime_event late = *event;
	late.time = log->synced_until;
	event_buffer_put(buffer, &late);
}

void log_sync(struct log *log, enum sync_kind kind, uint64_t time)
{
	if (!log->encoder->sync)
		return;
	close_events(log);
	log->encoder->sync(log, kind, max_u64(time, log->synced_until));
}

bool log_is_crowded(const struct log *log)
{
	return log->stacks.entries.count > MOST_STACKS || log->frames.entries.count > MOST_FRAMES ||
	       log->waits.entries.count > MOST_WAITS;
}

void log_forget(struct log *log)
{
	array_each (module, &log->modules.entries) {
		free(module->path);
		free(module->build_id);
	}
	array_each (function, &log->functions.entries)
		free(function->name);
	array_each (frame, &log->frames.entries)
		free(frame->places);
	array_each (entry, &log->waits.entries)
		free((char *)entry->wait.name);
	table_forget(&log->modules);
	table_forget(&log->functions);
	table_forget(&log->frames);
	table_forget(&log->stacks);
	table_forget(&log->waits);
}
