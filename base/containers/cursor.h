// Reads untrusted bytes. A read past the end gives zeros and sets `overrun`, so a parser checks once.
#pragma once

#include <string.h>

#include "base/common.h"

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){data, size, false};
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->left = 0;
	cursor->overrun = true;
}

// The next `size` bytes as a cursor of their own.
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	if (size > cursor->left) {
		cursor_fail(cursor);
		return *cursor;
	}
	struct cursor part = cursor_over(cursor->at, size);
	if (size)
		cursor->at += size;
	cursor->left -= size;
	return part;
}

// Little-endian, at most 8 bytes wide.
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
	struct cursor part = cursor_take(cursor, size);
	uint64_t value = 0;
	for (size_t i = 0; i < part.left; i++)
		value |= (uint64_t)part.at[i] << (8 * i);
	return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	if (!LIKELY(cursor->left)) {
		cursor_fail(cursor);
		return 0;
	}
	cursor->left--;
	return *cursor->at++;
}

// Squeezes the top bits out of up to 8 bytes without a branch, which a loop would mispredict on every address.
static ALWAYS_INLINE uint64_t cursor_short_leb(struct cursor *cursor, uint64_t word, unsigned size,
                                               bool is_signed)
{
	cursor->at += size;
	cursor->left -= size;
	word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
	word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
	word = ((word & 0x0fffffff) | (word & 0x0fffffff00000000) >> 4) << (64 - 7 * size);
	return is_signed ? (uint64_t)((int64_t)word >> (64 - 7 * size)) : word >> (64 - 7 * size);
}

static ALWAYS_INLINE uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	const uint8_t *at = cursor->at;
	if (LIKELY(cursor->left && *at < 0x80)) {
		cursor->at++;
		cursor->left--;
		return is_signed ? (uint64_t)(*at ^ 0x40) - 0x40 : *at;
	}
	if (LIKELY(cursor->left >= sizeof value)) {
		uint64_t word, ends;
		memcpy(&word, at, sizeof word);
		if (LIKELY(ends = ~word & 0x8080808080808080))
			return cursor_short_leb(cursor, word, (unsigned)__builtin_ctzll(ends) / 8 + 1, is_signed);
	}
	for (size_t size = 1, most = min_u64(cursor->left, 10); size <= most; size++) {
		uint8_t byte = *at++;
		value |= (uint64_t)(byte & 0x7f) << 7 * (size - 1);
		if (byte & 0x80)
			continue;
		cursor->at = at;
		cursor->left -= size;
		return is_signed && (byte & 0x40) && size < 10 ? value | (UINT64_MAX << 7 * size) : value;
	}
	cursor_fail(cursor);
	return 0;
}

static ALWAYS_INLINE uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb(cursor, false);
}

// The two's complement, for wrapping arithmetic.
static ALWAYS_INLINE uint64_t cursor_sleb(struct cursor *cursor)
{
	return cursor_leb(cursor, true);
}

// A NUL-terminated string, in place.
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
	if (!end) {
		cursor_fail(cursor);
		return "";
	}
	return (const char *)cursor_take(cursor, (size_t)(end - cursor->at) + 1).at;
}
