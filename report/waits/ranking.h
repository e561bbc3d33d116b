// Waits ranked by the time lost, each with its causes, for text, JSON and the page alike.
#pragma once

#include "report/waits/own_code.h"

enum wait_class {
	WAIT_IS_REAL,
	WAIT_IS_IDLE,
	WAIT_IS_ASLEEP, // of threads that slept throughout
};

// A wait, or what the other side of one was doing.
struct wait_entry {
	uint64_t time;
	uint64_t runnable;     // the part of it in which the thread was waiting for a CPU
	uint64_t thread_count; // 0 for a party that is not in the recording, or unknown
	uint32_t thread;       // the one with most of the time
	char *who;             // NULL if unknown
	struct wait_party party;
	bool has_state;          // the rest is known
	enum thread_state state; // running and runnable share an entry, which has the longer one's
	uint32_t node, wait;     // those with most of the time; the node is 0 if unknown
	struct callers callers;
	char *object; // as in "mutex table_lock", or ""
	enum wait_class class;
	ARRAY(struct wait_entry) causes; // longest first
};

// Its causes are the waits: the real ones first, each class by time. Without the profile's links, a cause has
// no state.
struct wait_entry rank_waits(const struct profile *profile, const struct filter *filter);
void wait_entry_free(struct wait_entry *entry);

// idle.c. Gives the class of each row that is blocked. The caller frees the result.
enum wait_class *classify_waits(const struct own_code *code);
// Equal for the waits of one kind at one place in the program, whatever their objects.
uint64_t wait_site(const struct own_code *code, uint32_t node, uint32_t index);

// producers.c. Whether the names of a wait's object and callers say that it is for room in a queue.
bool wait_is_for_room(const struct own_code *code, uint32_t node, uint32_t index);
