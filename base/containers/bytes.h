// A growing byte buffer, with the integer encodings that the logs use.
#pragma once

#include <string.h>

#include "base/containers/array.h"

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

enum { LONGEST_LEB = 10 };

// These two write where there is room for the longest, and return the end.
static inline uint8_t *put_uleb(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at = (uint8_t)value;
	return at + 1;
}

static inline uint8_t *put_sleb(uint8_t *at, int64_t value)
{
	for (; (uint64_t)value + 0x40 >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at = value & 0x7f;
	return at + 1;
}

static inline void bytes_uleb(bytes_t *bytes, uint64_t value)
{
	array_reserve(bytes, bytes->count + LONGEST_LEB);
	bytes->count = (size_t)(put_uleb(bytes->items + bytes->count, value) - bytes->items);
}

static inline void bytes_sleb(bytes_t *bytes, int64_t value)
{
	array_reserve(bytes, bytes->count + LONGEST_LEB);
	bytes->count = (size_t)(put_sleb(bytes->items + bytes->count, value) - bytes->items);
}

// With its final NUL.
static inline void bytes_string(bytes_t *bytes, const char *text)
{
	bytes_append(bytes, text, strlen(text) + 1);
}
