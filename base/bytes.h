// A growing byte buffer, with the integer encodings that the logs use.
#pragma once

#include <string.h>

#include "base/array.h"

typedef ARRAY(uint8_t) bytes_t;

static inline void bytes_append(bytes_t *bytes, const void *data, size_t size)
{
	array_reserve(bytes, bytes->count + size);
	if (size)
		memcpy(bytes->items + bytes->count, data, size);
	bytes->count += size;
}

static inline void bytes_byte(bytes_t *bytes, unsigned value)
{
	array_push(bytes, (uint8_t)value);
}

// Little-endian, `size` bytes wide.
static inline void bytes_fixed(bytes_t *bytes, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes_byte(bytes, (uint8_t)(value >> (8 * i)));
}

static inline void bytes_uleb(bytes_t *bytes, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		bytes_byte(bytes, (value & 0x7f) | 0x80);
	bytes_byte(bytes, (unsigned)value);
}

static inline void bytes_sleb(bytes_t *bytes, int64_t value)
{
	for (; value < -0x40 || value >= 0x40; value >>= 7)
		bytes_byte(bytes, (value & 0x7f) | 0x80);
	bytes_byte(bytes, value & 0x7f);
}

// With its final NUL.
static inline void bytes_string(bytes_t *bytes, const char *text)
{
	bytes_append(bytes, text, strlen(text) + 1);
}
