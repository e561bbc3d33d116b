// What the heap hooks tell the collector. None of these is ever dropped, since a lost release would show as a
// leak.
#pragma once

#include "base/common.h"

enum heap_event_kind {
	HEAP_ALLOCATED, // only sampled blocks are told of
	HEAP_FREED,
	// Every anonymous mapping is told of, so that the collector knows which addresses are one.
	HEAP_MAPPED,
	HEAP_RESERVED, // mapped, but not writable
	HEAP_UNMAPPED,
	HEAP_REMAPPED,
	HEAP_MADE_WRITABLE,
	HEAP_MADE_INACCESSIBLE,
};

// Whether a release succeeds is known only afterwards, when another thread may have got its addresses and said
// so. So a range has a number from a counter: drawn before it is released, and after it is acquired.
struct heap_range {
	uint64_t address, size, order;
};

struct heap_event {
	uint64_t kind;
	struct heap_range range;
	struct heap_range old; // for HEAP_REMAPPED
};

// With the stack of a sampled event.
struct heap_sample {
	struct heap_event event;
	char class_name[200]; // of a runtime's object, or ""
};

enum heap_hooks_state { HEAP_HOOKS_ABSENT, HEAP_HOOKS_ON, HEAP_HOOKS_STOPPED };
