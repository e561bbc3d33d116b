#include "writer/events/decoder.h"

enum { NO_TYPE = 0xff, FAMILY_MONITOR = 5, FAMILY_COVERAGE = 9 };

static void adapt_to_old_version(struct decoder *decoder)
{
	const char **fields = decoder->fields_of;
	if (decoder->version <= 15) {
		fields[EVENT_IMAGE_LOADED] = "it";
		fields[EVENT_HEAP_OBJECT] = "oisF";
	}
	if (decoder->version <= 14)
		fields[EVENT_ROOTS] = "";
	if (decoder->version > 13)
		return;
	fields[EVENT_MONITOR] = "o";
	fields[EVENT_CLAUSE] = "kxm";
	fields[EVENT_ASSEMBLY_LOADED] = fields[EVENT_ASSEMBLY_UNLOADED] = "it";
	for (unsigned kind = MONITOR_CONTENDED; kind <= MONITOR_FAILED; kind++)
		decoder->type_of[kind << 4 | FAMILY_MONITOR][0] =
		    decoder->type_of[0x80 | kind << 4 | FAMILY_MONITOR][0] = EVENT_MONITOR;
}

void decoder_prepare(struct decoder *decoder)
{
	memset(decoder->type_of, NO_TYPE, sizeof decoder->type_of);
	for (unsigned type = 0; type < EVENT_TYPE_COUNT; type++) {
		const struct event_layout *layout = &event_layouts[type];
		decoder->fields_of[type] = layout->fields;
		decoder->type_of[layout->code][layout->metadata] = (uint8_t)type;
		if (layout->code_with_stack)
			decoder->type_of[layout->code_with_stack][0] = (uint8_t)type;
	}
	for (unsigned variant = 1; variant < 4; variant++)
		decoder->type_of[variant << 4 | FAMILY_COVERAGE][0] = EVENT_COVERAGE;
	adapt_to_old_version(decoder);
}

void decoder_free(struct decoder *decoder)
{
	array_free(&decoder->list);
}

static ALWAYS_INLINE uint64_t read_pointer(const struct decoder *decoder, struct cursor *cursor)
{
	return decoder->bases.pointer + cursor_sleb(cursor);
}

static ALWAYS_INLINE uint64_t read_object(struct decoder *decoder, struct cursor *cursor, uint64_t *last)
{
	struct event_bases *bases = &decoder->bases;
	uint64_t change = cursor_sleb(cursor);
	return (bases->is_compact ? *last += change : bases->object + change) << OBJECT_SHIFT;
}

// Makes room for `count` more items of a list, each of which takes at least a byte.
static ALWAYS_INLINE uint64_t *extend_list(struct decoder *decoder, struct cursor *cursor,
                                           struct runtime_event *event, uint64_t *count)
{
	if (*count > cursor->left) {
		cursor_fail(cursor);
		*count = 0;
	}
	event->list = array_reserve(&decoder->list, event->count + *count);
	event->count += (uint32_t)*count;
	return decoder->list.items + event->count - *count;
}

static ALWAYS_INLINE void read_methods(struct decoder *decoder, struct cursor *cursor,
                                       struct runtime_event *event)
{
	uint64_t count = cursor_uleb(cursor), *methods = extend_list(decoder, cursor, event, &count);
	uint64_t method = decoder->bases.method;
	for (size_t i = 0; i < count; i++)
		methods[i] = method += cursor_sleb(cursor);
	decoder->bases.method = method;
}

static void read_pairs(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event, char field)
{
	struct event_bases *bases = &decoder->bases;
	uint64_t given = min_u64(cursor_uleb(cursor), UINT32_MAX),
	         count = field == 'M' ? given & ~UINT64_C(1) : given * 2;
	uint64_t *list = extend_list(decoder, cursor, event, &count), offset = 0;
	// A copy stays in registers.
	struct cursor own = *cursor;
	for (size_t i = 0; i < count; i += 2) {
		list[i] = field == 'M'        ? read_object(decoder, &own, &decoder->bases.last[ROLE_MOVED_FROM])
		          : field == 'F'      ? (offset += cursor_uleb(&own))
		          : bases->is_compact ? (bases->last[ROLE_SLOT] += cursor_sleb(&own))
		                              : read_pointer(decoder, &own);
		list[i + 1] = read_object(decoder, &own,
		                          field == 'F' ? last_target(bases, event->id, offset)
		                                       : &bases->last[field == 'M' ? ROLE_MOVED_TO : ROLE_ROOT]);
	}
	*cursor = own;
}

static inline void read_field(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event,
                              char field)
{
	switch (field) {
	case 'k': event->kind = cursor_byte(cursor); break;
	case 'g': event->generation = cursor_byte(cursor); break;
	case 'K': event->kind = (uint8_t)min_u64(cursor_uleb(cursor), UINT8_MAX); break;
	case 's': event->size = cursor_uleb(cursor); break;
	case 'x': event->index = cursor_uleb(cursor); break;
	case 'i': event->id = read_pointer(decoder, cursor); break;
	case 'p': event->parent = read_pointer(decoder, cursor); break;
	case 'd': event->domain = read_pointer(decoder, cursor); break;
	case 'o': event->object = read_object(decoder, cursor, &decoder->bases.last[ROLE_OBJECT]); break;
	case 'm': event->method = decoder->bases.method += cursor_sleb(cursor); break;
	case 't': event->text = cursor_string(cursor); break;
	case 'u': event->detail = cursor_string(cursor); break;
	default: read_pairs(decoder, cursor, event, field);
	}
}

static void read_old_roots(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event)
{
	uint64_t count = 2 * min_u64(cursor_uleb(cursor), UINT32_MAX),
	         *list = extend_list(decoder, cursor, event, &count);
	cursor_uleb(cursor); // how many collections there have been
	for (size_t i = 0; i < count; i += 2) {
		list[i + 1] = read_object(decoder, cursor, &decoder->bases.last[ROLE_ROOT]);
		list[i] = decoder->version == 13 ? cursor_byte(cursor) : cursor_uleb(cursor);
		cursor_uleb(cursor);
	}
}

static void read_hit(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event)
{
	event->kind = decoder->version == 13 ? cursor_byte(cursor) : 1;
	event->id = read_pointer(decoder, cursor);
	event->index = cursor_uleb(cursor);
	uint64_t *addresses = extend_list(decoder, cursor, event, &event->index);
	for (size_t i = 0; i < event->index; i++)
		addresses[i] = read_pointer(decoder, cursor);
	read_methods(decoder, cursor, event);
}

static uint64_t read_counter_field(const struct decoder *decoder, struct cursor *cursor)
{
	return decoder->version <= 14 ? cursor_byte(cursor) : cursor_uleb(cursor);
}

static void read_counters(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event)
{
	for (uint64_t left = cursor_uleb(cursor); left && !cursor->overrun; left--) {
		event->parent = cursor_uleb(cursor);
		event->detail = event->parent == SECTION_OF_USER ? cursor_string(cursor) : "";
		event->text = cursor_string(cursor);
		event->kind = (uint8_t)read_counter_field(decoder, cursor);
		event->size = read_counter_field(decoder, cursor);
		event->size |= read_counter_field(decoder, cursor);
		event->index = cursor_uleb(cursor);
		if (!cursor->overrun)
			decoder->take(decoder->context, event);
	}
}

static void read_counter_values(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event)
{
	while ((event->index = cursor_uleb(cursor))) {
		event->kind = (uint8_t)read_counter_field(decoder, cursor);
		event->parent = decoder->bases.is_compact || event->kind == COUNTER_DOUBLE;
		if (event->kind == COUNTER_STRING)
			event->text = cursor_byte(cursor) ? cursor_string(cursor) : "<null>";
		else if (event->kind == COUNTER_DOUBLE)
			event->size = cursor_fixed(cursor, sizeof(double));
		else
			event->size = cursor_leb(cursor, event->kind != COUNTER_UINT32 && event->kind != COUNTER_UINT64);
		if (!cursor->overrun)
			decoder->take(decoder->context, event);
	}
}

static void skip_coverage(struct cursor *cursor, unsigned code)
{
	static const struct {
		int texts, numbers;
	} variants[] = {{3, 3}, {5, 3}, {0, 5}, {2, 3}};
	for (int i = 0; i < variants[code >> 4].texts; i++)
		cursor_string(cursor);
	for (int i = 0; i < variants[code >> 4].numbers; i++)
		cursor_uleb(cursor);
}

// What the layouts cannot say. Returns false if it has passed the event on itself.
static bool read_irregular(struct decoder *decoder, struct cursor *cursor, struct runtime_event *event,
                           unsigned code)
{
	bool is_oldest = decoder->version == 13;
	switch (event->type) {
	case EVENT_COUNTER: read_counters(decoder, cursor, event); return false;
	case EVENT_COUNTER_VALUE: read_counter_values(decoder, cursor, event); return false;
	case EVENT_HIT: read_hit(decoder, cursor, event); break;
	case EVENT_COVERAGE: skip_coverage(cursor, code); break;
	case EVENT_NATIVE_BINARY: event->id -= is_oldest ? decoder->bases.pointer : 0; break;
	case EVENT_MONITOR: event->kind = is_oldest ? code >> 4 & 3 : event->kind; break;
	case EVENT_CODE_BUFFER:
		event->kind -= is_oldest;
		event->text = event->kind == CODE_BUFFER_NAMED ? cursor_string(cursor) : "";
		break;
	case EVENT_ROOTS:
		if (decoder->version <= 14)
			read_old_roots(decoder, cursor, event);
		break;
	default: break;
	}
	return true;
}

static inline void count_size(struct event_sizes *sizes, uint64_t size)
{
	sizes->least = sizes->count++ ? min_u64(sizes->least, size) : size;
	sizes->most = max_u64(sizes->most, size);
	sizes->bytes += size;
}

// Says whether the event is still to be passed on.
__attribute__((noinline)) static bool read_by_layout(struct decoder *decoder, struct cursor *cursor,
                                                     struct runtime_event *event, unsigned code)
{
	unsigned metadata = (code & FAMILY_MASK) == FAMILY_METADATA ? cursor_byte(cursor) : 0;
	event->type = metadata < METADATA_KINDS ? decoder->type_of[code][metadata] : NO_TYPE;
	if (event->type == NO_TYPE) {
		cursor_fail(cursor);
		return false;
	}
	for (const char *field = decoder->fields_of[event->type]; *field; field++)
		read_field(decoder, cursor, event, *field);
	bool is_due = read_irregular(decoder, cursor, event, code);
	event->has_stack =
	    event->type == EVENT_MONITOR ? code >> 7 : code && code == event_layouts[event->type].code_with_stack;
	if (event->has_stack)
		read_methods(decoder, cursor, event);
	return is_due;
}

// Calls and allocations are nearly all of a large log. They go by a path on which the cursor stays in
// registers, and each has an event of its own, whose other fields stay blank.
bool decoder_run(struct decoder *decoder, struct cursor events)
{
	static const struct runtime_event blank = {.text = "", .detail = ""};
	struct runtime_event call = blank, allocation = blank, other;
	uint64_t time = decoder->bases.time, time_unit = decoder->bases.is_compact ? COMPACT_TIME_UNIT : 1;
	while (events.left) {
		size_t left = events.left;
		unsigned code = cursor_byte(&events), type = decoder->type_of[code][0];
		struct runtime_event *event;
		bool is_due = true;
		time += cursor_uleb(&events);
		if (type == EVENT_ENTER || type == EVENT_LEAVE) {
			event = &call;
			call.type = (uint8_t)type;
			call.method = decoder->bases.method += cursor_sleb(&events);
		} else if (type == EVENT_ALLOCATION) {
			event = &allocation;
			allocation.type = EVENT_ALLOCATION;
			allocation.id = read_pointer(decoder, &events);
			allocation.object = read_object(decoder, &events, &decoder->bases.last[ROLE_OBJECT]);
			allocation.size = cursor_uleb(&events);
			allocation.count = 0;
			if ((allocation.has_stack = code))
				read_methods(decoder, &events, event);
		} else {
			struct cursor copy = events;
			event = &other;
			other = blank;
			other.time = time * time_unit;
			is_due = read_by_layout(decoder, &copy, event, code);
			events = copy;
		}
		if (events.overrun)
			return false;
		event->time = time * time_unit;
		count_size(&decoder->sizes[code], left - events.left);
		if (is_due)
			decoder->take(decoder->context, event);
	}
	decoder->bases.time = time;
	return true;
}
