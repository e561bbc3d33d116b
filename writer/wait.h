// What a blocked thread waits in. The numbers are part of the .sonde format: only append.
#pragma once

#include "base/common.h"

enum wait_kind {
	WAIT_UNDEFINED, // the log has lost it
	WAIT_UNKNOWN,
	WAIT_SYSTEM_CALL,
	WAIT_PAGE_FAULT_OR_STOP,
	WAIT_KIND_COUNT
};

enum {
	WAIT_ON_SOCKET = 1 << 0,
	WAIT_ON_PIPE = 1 << 1,
	WAIT_ON_FILE = 1 << 2,
	WAIT_ON_DEVICE = 1 << 3,
	WAIT_ON_LOCK = 1 << 4,
	WAIT_ON_TIMER = 1 << 5,
	WAIT_ON_CHILD = 1 << 6,
	WAIT_ON_SIGNAL = 1 << 7,
	WAIT_ON_EVENT = 1 << 8,
};

struct log_wait {
	enum wait_kind kind;
	uint32_t objects; // WAIT_ON_ bits
	char call[32];    // such as "read", or "system call 999" if it has no name
};

// A number for map_key_of_text, which with `call` tells waits apart.
static inline uint64_t wait_seed(const struct log_wait *wait)
{
	return (uint64_t)wait->kind << 32 | wait->objects;
}

struct wait_text {
	char text[128];
};

// As in "[blocked in read: pipe]".
struct wait_text format_wait(const struct log_wait *wait);
// For .mlpd and version 1 of .sonde, which have only that text.
struct log_wait parse_wait(const char *text);
