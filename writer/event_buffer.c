#include "writer/event_buffer.h"

static uint64_t in_own_unit(const struct event_buffer *buffer, uint64_t time)
{
	return max_u64(buffer->bases.is_compact ? time / COMPACT_TIME_UNIT : time, buffer->bases.time);
}

bytes_t *event_buffer_begin(struct event_buffer *buffer, unsigned code, uint64_t time)
{
	struct event_bases *bases = &buffer->bases;
	time = in_own_unit(buffer, time);
	if (!buffer->payload.count) {
		*bases = (struct event_bases){bases->is_compact, time};
		buffer->time_base = time;
	}
	bytes_byte(&buffer->payload, code);
	bytes_uleb(&buffer->payload, time - bases->time);
	bases->time = time;
	buffer->ends_in_counter_values = false;
	return &buffer->payload;
}

static void put_change(bytes_t *out, uint64_t *last, uint64_t value)
{
	bytes_sleb(out, (int64_t)(value - *last));
	*last = value;
}

void event_buffer_put_method(struct event_buffer *buffer, uint64_t method)
{
	put_change(&buffer->payload, &buffer->bases.method, method);
}

static void put_object(struct event_buffer *buffer, enum address_role role, uint64_t address)
{
	struct event_bases *bases = &buffer->bases;
	if (bases->is_compact) {
		put_change(&buffer->payload, &bases->last[role], address >> OBJECT_SHIFT);
		return;
	}
	// The first object of a buffer becomes its base. `last` only tells that there has been one.
	if (!bases->last[ROLE_OBJECT]++)
		bases->object = address >> OBJECT_SHIFT;
	bytes_sleb(&buffer->payload, (int64_t)((address >> OBJECT_SHIFT) - bases->object));
}

static void put_pairs(struct event_buffer *buffer, const struct runtime_event *event, char field)
{
	bytes_t *out = &buffer->payload;
	struct event_bases *bases = &buffer->bases;
	uint64_t offset = 0;
	bytes_uleb(out, field == 'M' ? event->count : event->count / 2);
	bases->last[ROLE_REFERENCE] = event->object >> OBJECT_SHIFT;
	for (size_t i = 0; i + 1 < event->count; i += 2) {
		uint64_t first = event->list[i];
		if (field == 'M') {
			put_object(buffer, ROLE_MOVED_FROM, first);
		} else if (field == 'F') {
			bytes_uleb(out, first - offset);
			offset = first;
		} else if (bases->is_compact) {
			put_change(out, &bases->last[ROLE_SLOT], first);
		} else {
			bytes_sleb(out, (int64_t)first);
		}
		put_object(buffer,
		           field == 'M'   ? ROLE_MOVED_TO
		           : field == 'F' ? ROLE_REFERENCE
		                          : ROLE_ROOT,
		           event->list[i + 1]);
	}
}

static void put_text(bytes_t *out, const char *text)
{
	bytes_string(out, text ? text : "");
}

static void put_field(struct event_buffer *buffer, const struct runtime_event *event, char field)
{
	bytes_t *out = &buffer->payload;
	switch (field) {
	case 'k': bytes_byte(out, event->kind); break;
	case 'g': bytes_byte(out, event->generation); break;
	case 'K': bytes_uleb(out, event->kind); break;
	case 's': bytes_uleb(out, event->size); break;
	case 'x': bytes_uleb(out, event->index); break;
	case 'i': bytes_sleb(out, (int64_t)event->id); break;
	case 'p': bytes_sleb(out, (int64_t)event->parent); break;
	case 'd': bytes_sleb(out, (int64_t)event->domain); break;
	case 'o': put_object(buffer, ROLE_OBJECT, event->object); break;
	case 'm': event_buffer_put_method(buffer, event->method); break;
	case 't': put_text(out, event->text); break;
	case 'u': put_text(out, event->detail); break;
	default: put_pairs(buffer, event, field);
	}
}

static void put_counter(bytes_t *out, const struct runtime_event *event)
{
	bytes_uleb(out, 1);
	bytes_uleb(out, event->parent);
	if (event->parent == SECTION_OF_USER)
		put_text(out, event->detail);
	put_text(out, event->text);
	bytes_uleb(out, event->kind);
	bytes_uleb(out, event->size & UNIT_MASK);
	bytes_uleb(out, event->size & ~(uint64_t)UNIT_MASK);
	bytes_uleb(out, event->index);
}

// The values of one moment share an event.
static void put_counter_value(struct event_buffer *buffer, const struct runtime_event *event)
{
	bytes_t *out = &buffer->payload;
	if (out->count && buffer->ends_in_counter_values && in_own_unit(buffer, event->time) == buffer->bases.time)
		out->count--;
	else
		event_buffer_begin(buffer, event_layouts[EVENT_COUNTER_VALUE].code, event->time);
	// A damaged chunk must not spoil the values after it.
	uint64_t change = buffer->bases.is_compact ? event->size : event->size - event->parent;
	bytes_uleb(out, event->index);
	bytes_uleb(out, event->kind);
	switch (event->kind) {
	case COUNTER_DOUBLE: bytes_fixed(out, event->size, sizeof(double)); break;
	case COUNTER_UINT32: bytes_uleb(out, (uint32_t)change); break;
	case COUNTER_UINT64: bytes_uleb(out, change); break;
	case COUNTER_STRING:
		bytes_byte(out, 1);
		put_text(out, event->text);
		break;
	default: bytes_sleb(out, (int64_t)change);
	}
	bytes_byte(out, 0);
	buffer->ends_in_counter_values = true;
}

void event_buffer_put(struct event_buffer *buffer, const struct runtime_event *event)
{
	if (event->type == EVENT_COUNTER_VALUE) {
		put_counter_value(buffer, event);
		return;
	}
	const struct event_layout *layout = &event_layouts[event->type];
	bytes_t *out =
	    event_buffer_begin(buffer, event->has_stack ? layout->code_with_stack : layout->code, event->time);
	if (layout->metadata)
		bytes_byte(out, layout->metadata);
	for (const char *field = layout->fields; *field; field++)
		put_field(buffer, event, *field);
	if (event->has_stack) {
		bytes_uleb(out, event->count);
		for (size_t i = 0; i < event->count; i++)
			event_buffer_put_method(buffer, event->list[i]);
	} else if (event->type == EVENT_COUNTER) {
		put_counter(out, event);
	} else if (event->type == EVENT_CODE_BUFFER && event->kind == CODE_BUFFER_NAMED) {
		put_text(out, event->text);
	}
}
