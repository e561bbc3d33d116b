// Small macros and units that every folder uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

// Times are nanoseconds everywhere.
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

// a - b, or 0 where that would be negative.
static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

// For qsort callbacks.
static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

// The alignment must be a power of two.
static inline uint64_t round_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

// A hash of so many bits.
static inline uint64_t hash_bits(uint64_t key, unsigned bits)
{
	return key * 0x9e3779b97f4a7c15 >> (64 - bits);
}
