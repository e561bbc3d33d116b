// Millions of events a second come through here, so room is made once for each, and its bytes are written
// through a bare pointer.
#include "writer/events/buffer.h"

enum { ROOM_FOR_FIELDS = 8 * LONGEST_LEB };

static ALWAYS_INLINE uint64_t in_own_unit(const struct event_buffer *buffer, uint64_t time)
{
	return max_u64(buffer->bases.is_compact ? time / COMPACT_TIME_UNIT : time, buffer->bases.time);
}

static ALWAYS_INLINE uint8_t *make_room(struct event_buffer *buffer, size_t size)
{
	return (uint8_t *)array_reserve(&buffer->payload, buffer->payload.count + size) + buffer->payload.count;
}

static ALWAYS_INLINE void end_at(struct event_buffer *buffer, const uint8_t *at)
{
	buffer->payload.count = (size_t)(at - buffer->payload.items);
}

static ALWAYS_INLINE uint8_t *put_start(struct event_buffer *buffer, uint8_t *restrict at, unsigned code,
                                        uint64_t time)
{
	struct event_bases *bases = &buffer->bases;
	time = in_own_unit(buffer, time);
	if (!LIKELY(buffer->payload.count))
		event_bases_reset(bases, buffer->time_base = time);
	uint64_t change = time - bases->time;
	bases->time = time;
	buffer->ends_in_counter_values = false;
	*at = (uint8_t)code;
	return put_uleb(at + 1, change);
}

bytes_t *event_buffer_begin(struct event_buffer *buffer, unsigned code, uint64_t time)
{
	end_at(buffer, put_start(buffer, make_room(buffer, ROOM_FOR_FIELDS), code, time));
	return &buffer->payload;
}

static ALWAYS_INLINE uint8_t *put_change(uint8_t *restrict at, uint64_t *last, uint64_t value)
{
	uint64_t change = value - *last;
	*last = value;
	return put_sleb(at, (int64_t)change);
}

void event_buffer_put_method(struct event_buffer *buffer, uint64_t method)
{
	end_at(buffer, put_change(make_room(buffer, LONGEST_LEB), &buffer->bases.method, method));
}

static ALWAYS_INLINE uint8_t *put_object(struct event_bases *bases, uint8_t *restrict at, uint64_t *last,
                                         uint64_t address)
{
	if (bases->is_compact)
		return put_change(at, last, address >> OBJECT_SHIFT);
	// The first object of a buffer becomes its base.
	if (!LIKELY(bases->has_object))
		bases->object = address >> OBJECT_SHIFT;
	bases->has_object = true;
	return put_sleb(at, (int64_t)((address >> OBJECT_SHIFT) - bases->object));
}

static ALWAYS_INLINE uint8_t *put_references(struct event_bases *bases, uint8_t *restrict at,
                                             const struct runtime_event *event)
{
	const uint64_t *pair = event->list, *end = pair + (event->count & ~1u), vtable = event->id;
	at = put_uleb(at, event->count / 2);
	for (uint64_t offset = 0; pair < end; offset = pair[0], pair += 2)
		at = put_object(bases, put_uleb(at, pair[0] - offset), last_target(bases, vtable, pair[0]), pair[1]);
	return at;
}

static uint8_t *put_pairs(struct event_bases *bases, uint8_t *restrict at, const struct runtime_event *event)
{
	bool are_moves = event->type == EVENT_MOVES;
	at = put_uleb(at, are_moves ? event->count : event->count / 2);
	for (const uint64_t *pair = event->list, *end = pair + (event->count & ~1u); pair < end; pair += 2) {
		at = are_moves           ? put_object(bases, at, &bases->last[ROLE_MOVED_FROM], pair[0])
		     : bases->is_compact ? put_change(at, &bases->last[ROLE_SLOT], pair[0])
		                         : put_sleb(at, (int64_t)pair[0]);
		at = put_object(bases, at, &bases->last[are_moves ? ROLE_MOVED_TO : ROLE_ROOT], pair[1]);
	}
	return at;
}

static uint8_t *put_text(uint8_t *restrict at, const char *text)
{
	return (uint8_t *)stpcpy((char *)at, text ? text : "") + 1;
}

static ALWAYS_INLINE uint8_t *put_field(struct event_bases *bases, uint8_t *restrict at,
                                        const struct runtime_event *event, char field)
{
	switch (field) {
	case 'k': *at = event->kind; return at + 1;
	case 'g': *at = event->generation; return at + 1;
	case 'K': return put_uleb(at, event->kind);
	case 's': return put_uleb(at, event->size);
	case 'x': return put_uleb(at, event->index);
	case 'i': return put_sleb(at, (int64_t)event->id);
	case 'p': return put_sleb(at, (int64_t)event->parent);
	case 'd': return put_sleb(at, (int64_t)event->domain);
	case 'o': return put_object(bases, at, &bases->last[ROLE_OBJECT], event->object);
	case 'm': return put_change(at, &bases->method, event->method);
	case 't': return put_text(at, event->text);
	case 'u': return put_text(at, event->detail);
	case 'F': return put_references(bases, at, event);
	default: return put_pairs(bases, at, event);
	}
}

static uint8_t *put_counter(uint8_t *restrict at, const struct runtime_event *event)
{
	at = put_uleb(put_uleb(at, 1), event->parent);
	if (event->parent == SECTION_OF_USER)
		at = put_text(at, event->detail);
	at = put_uleb(put_text(at, event->text), event->kind);
	at = put_uleb(put_uleb(at, event->size & UNIT_MASK), event->size & ~(uint64_t)UNIT_MASK);
	return put_uleb(at, event->index);
}

// The values of one moment share an event.
static uint8_t *put_counter_value(struct event_buffer *buffer, uint8_t *restrict at,
                                  const struct runtime_event *event)
{
	bool goes_on = buffer->payload.count && buffer->ends_in_counter_values &&
	               in_own_unit(buffer, event->time) == buffer->bases.time;
	at = goes_on ? at - 1 : put_start(buffer, at, event_layouts[EVENT_COUNTER_VALUE].code, event->time);
	// A damaged chunk must not spoil the values after it.
	uint64_t change = buffer->bases.is_compact ? event->size : event->size - event->parent;
	at = put_uleb(put_uleb(at, event->index), event->kind);
	switch (event->kind) {
	case COUNTER_DOUBLE: at = mempcpy(at, &event->size, sizeof(double)); break;
	case COUNTER_UINT32: at = put_uleb(at, (uint32_t)change); break;
	case COUNTER_UINT64: at = put_uleb(at, change); break;
	case COUNTER_STRING: at = put_text(put_uleb(at, 1), event->text); break;
	default: at = put_sleb(at, (int64_t)change);
	}
	buffer->ends_in_counter_values = true;
	return put_uleb(at, 0);
}

__attribute__((noinline)) static uint8_t *put_by_layout(struct event_buffer *buffer, uint8_t *restrict at,
                                                        const struct runtime_event *event)
{
	const struct event_layout *layout = &event_layouts[event->type];
	at = put_start(buffer, at, event->has_stack ? layout->code_with_stack : layout->code, event->time);
	if (layout->metadata)
		*at++ = layout->metadata;
	for (const char *field = layout->fields; *field; field++)
		at = put_field(&buffer->bases, at, event, *field);
	if (event->type == EVENT_COUNTER)
		return put_counter(at, event);
	if (event->type == EVENT_CODE_BUFFER && event->kind == CODE_BUFFER_NAMED)
		return put_text(at, event->text);
	if (!event->has_stack)
		return at;
	uint64_t method = buffer->bases.method;
	at = put_uleb(at, event->count);
	for (const uint64_t *next = event->list, *end = next + event->count; next < end; next++)
		at = put_change(at, &method, *next);
	buffer->bases.method = method;
	return at;
}

void event_buffer_put(struct event_buffer *buffer, const struct runtime_event *event)
{
	struct event_bases *bases = &buffer->bases;
	size_t texts = (event->text ? strlen(event->text) : 0) + (event->detail ? strlen(event->detail) : 0);
	uint8_t *at = make_room(buffer, ROOM_FOR_FIELDS + (size_t)event->count * LONGEST_LEB + texts);
	switch (event->type) {
	case EVENT_COUNTER_VALUE: at = put_counter_value(buffer, at, event); break;
	case EVENT_ENTER:
	case EVENT_LEAVE:
		at = put_field(bases, put_start(buffer, at, event_layouts[event->type].code, event->time), event, 'm');
		break;
	case EVENT_HEAP_OBJECT:
		at = put_start(buffer, at, event_layouts[EVENT_HEAP_OBJECT].code, event->time);
		at = put_field(bases, put_field(bases, at, event, 'o'), event, 'i');
		at = put_references(bases, put_field(bases, put_field(bases, at, event, 's'), event, 'g'), event);
		break;
	default: at = put_by_layout(buffer, at, event);
	}
	end_at(buffer, at);
}
