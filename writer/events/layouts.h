// How each type of event is laid out in Mono's format, whose events the .sonde dialect carries too.
#pragma once

#include <string.h>

#include "writer/events/events.h"

// A letter for each field, in order.
//   bytes:    k kind, g generation
//   unsigned: K kind, s size, x index
//   pointers: i id, p parent, d domain
//   o object, m method, t text, u detail
//   lists:    M moves, R roots, F references
// An empty layout for a type that has fields means that the encoder and decoder know them by themselves.
struct event_layout {
	const char *name;
	uint8_t code, code_with_stack; // code_with_stack is 0 if it never has a stack
	uint8_t metadata;              // the byte that follows the time in events of that family
	const char *fields;
};

extern const struct event_layout event_layouts[EVENT_TYPE_COUNT];

enum {
	FAMILY_MASK = 0xf,
	FAMILY_METADATA = 2,
	// Objects are aligned, and their addresses shifted down by this.
	OBJECT_SHIFT = 3,
	// In the .sonde dialect, times have this unit.
	COMPACT_TIME_UNIT = 1000,
};

// In the .sonde dialect an address is relative to the last one that had the same role.
enum address_role { ROLE_OBJECT, ROLE_MOVED_FROM, ROLE_MOVED_TO, ROLE_ROOT, ROLE_SLOT, ROLES };
enum { TARGET_PLACES = 2048, LARGEST_FIELD_OFFSET = 256 };

// What the fields of one buffer are relative to.
struct event_bases {
	bool is_compact, has_object, has_targets;
	uint64_t time, method, pointer, object;
	uint64_t last[ROLES];
	uint64_t targets[TARGET_PLACES];
};

static inline void event_bases_reset(struct event_bases *bases, uint64_t time)
{
	if (bases->has_targets)
		memset(bases->targets, 0, sizeof bases->targets);
	memset(bases->last, 0, sizeof bases->last);
	bases->has_object = bases->has_targets = false;
	bases->method = bases->pointer = bases->object = 0;
	bases->time = time;
}

// For a reference, the role is its field: that tends to point to the same object as before, or to the next one.
// Past the largest offset, the elements of an array share one.
static inline uint64_t *last_target(struct event_bases *bases, uint64_t vtable, uint64_t offset)
{
	bases->has_targets = bases->is_compact;
	return &bases->targets[(vtable * 37 + min_u64(offset, LARGEST_FIELD_OFFSET) / 8) % TARGET_PLACES];
}
