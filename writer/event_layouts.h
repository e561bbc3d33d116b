// How each type of event is laid out in Mono's format, whose events the .sonde dialect carries too.
#pragma once

#include "writer/events.h"

// A letter for each field, in order.
//   bytes:    k kind, g generation
//   unsigned: K kind, s size, x index
//   pointers: i id, p parent, d domain
//   o object, m method, t text, u detail
//   lists:    M moves, R roots, F references
// An empty layout for a type that has fields means that the encoder and decoder know them by themselves.
struct event_layout {
	const char *name;
	uint8_t code, code_with_stack; // the second is 0 if it never has one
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
enum address_role { ROLE_OBJECT, ROLE_MOVED_FROM, ROLE_MOVED_TO, ROLE_ROOT, ROLE_REFERENCE, ROLE_SLOT, ROLES };

// What the fields of one buffer are relative to.
struct event_bases {
	bool is_compact;
	uint64_t time, method, pointer, object;
	uint64_t last[ROLES];
};
