// Reads a protocol buffer in place. Unpacking one whole can take 50 times its size.
#pragma once

#include "base/containers/cursor.h"

enum wire_type { WIRE_VARINT, WIRE_64_BITS, WIRE_BYTES, WIRE_32_BITS = 5 };

struct field {
	uint64_t number;
	enum wire_type type;
	uint64_t value;
	// A varint has its own bytes here, so a repeated field reads the same whether it is packed or not.
	struct cursor bytes;
};

// False at the end of the message, and at damage, which sets its `overrun`.
static inline bool next_field(struct cursor *message, struct field *field)
{
	if (!message->left)
		return false;
	uint64_t tag = cursor_uleb(message);
	*field = (struct field){tag >> 3, tag & 7, .bytes = *message};
	switch (field->type) {
	case WIRE_VARINT:
		field->value = cursor_uleb(message);
		field->bytes.left -= message->left;
		break;
	case WIRE_BYTES: field->bytes = cursor_take(message, cursor_uleb(message)); break;
	case WIRE_64_BITS: field->bytes = cursor_take(message, 8); break;
	case WIRE_32_BITS: field->bytes = cursor_take(message, 4); break;
	default: cursor_fail(message);
	}
	if (!field->number)
		cursor_fail(message);
	return !message->overrun;
}

// The integer fields of a small message, by number.
struct integers {
	uint64_t of[8];
	bool is_damaged;
};

static inline struct integers integers_of(struct cursor message)
{
	struct integers integers = {0};
	for (struct field field; next_field(&message, &field);)
		if (field.number < COUNT_OF(integers.of))
			integers.of[field.number] = field.value;
	integers.is_damaged = message.overrun;
	return integers;
}
