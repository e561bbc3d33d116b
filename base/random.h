#pragma once

#include "base/common.h"

#define GOLDEN_STEP UINT64_C(0x9e3779b97f4a7c15)

// SplitMix64: any seed will do, and it is safe in a signal handler.
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += GOLDEN_STEP;
	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return bound ? random_next(state) % bound : 0;
}

// Steps by the golden ratio, so that any run of values covers the range evenly, which chance would not. Each is
// uniform if the state starts at random.
static inline uint64_t evenly_below(uint64_t *state, uint64_t bound)
{
	*state += GOLDEN_STEP;
	return (uint64_t)((unsigned __int128)*state * bound >> 64);
}
