// What a blocked thread waits in, on what, and for whom. The numbers are part of the .sonde format: only
// append.
#pragma once

#include "base/containers/map.h"

enum wait_kind {
	WAIT_UNDEFINED, // the log has lost it
	WAIT_UNKNOWN,
	WAIT_SYSTEM_CALL,
	WAIT_PAGE_FAULT_OR_STOP,
	WAIT_FOR_CPU, // only at the end of a blamed wait's chain
	WAIT_AWAIT,   // of an async task, and not of a thread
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
	WAIT_ON_THREAD = 1 << 9,
};

enum wait_object {
	OBJECT_UNKNOWN,
	OBJECT_MUTEX,
	OBJECT_RWLOCK,
	OBJECT_FILE_LOCK,
	OBJECT_GIL,
	OBJECT_MONITOR,
	OBJECT_GC_PAUSE,
	OBJECT_SAFEPOINT,
	OBJECT_CONDITION,
	OBJECT_SEMAPHORE,
	OBJECT_BARRIER,
	OBJECT_FUTEX, // the stack does not tell what it stands for
	OBJECT_THREAD,
	OBJECT_CHILD,
	OBJECT_FILE,
	OBJECT_DEVICE,
	OBJECT_PIPE,
	OBJECT_SOCKET,
	OBJECT_LISTENER,
	OBJECT_EVENT,       // an eventfd, timerfd or the like
	OBJECT_DESCRIPTORS, // several
	OBJECT_TASK,        // an async task, which has to end
	OBJECT_AWAITED,     // whatever an await is on, by its name alone
	OBJECT_COUNT
};

extern const struct wait_object_traits {
	const char *noun, *plural, *key; // the key is for JSON
	bool is_lock;                    // the thread has work to do, and another keeps it from that
	bool has_other_side;             // some thread or process ends the wait
} wait_objects[OBJECT_COUNT];

enum wait_relation {
	RELATION_NONE,
	RELATION_HOLDER,
	RELATION_WAKER,
	RELATION_PEER,    // it alone has the other end
	RELATION_AWAITED, // the wait is for its end
	RELATION_COUNT
};

// Pending awaits are in made-up threads, whose tids start here, above any of the kernel's.
enum { FIRST_TASK_TID = 1 << 30 };

static inline bool is_task_tid(uint64_t tid)
{
	return tid / FIRST_TASK_TID == 1;
}

// The other side of a wait.
struct wait_party {
	enum wait_relation relation;
	uint32_t pid, tid; // as the log has them; the tid is 0 if only the process is known
	char name[16];     // of a process outside the recording, or ""
};

enum wait_cycle {
	CYCLE_NONE,
	CYCLE_STAYED, // the thread was in a cycle of waits until it or the recording ended
	CYCLE_LEFT,   // it was in one, and then ran again
	CYCLE_COUNT
};

struct log_wait {
	enum wait_kind kind;
	uint32_t objects; // WAIT_ON_ bits
	char call[32];    // such as "read", or "system call 999" if it has no name; of an await, its reason or ""
	enum wait_object object;
	const char *name; // of the object; NULL or "" if it has none
	struct wait_party other;
	enum wait_cycle cycle;
	bool has_timeout;
};

// What goes in front of an object's name, which for some kinds says enough.
static inline const char *noun_before_name(enum wait_object object, const char *name)
{
	return !*name                                              ? wait_objects[object].noun
	       : object == OBJECT_SOCKET || object == OBJECT_EVENT ? ""
	       : object == OBJECT_LISTENER                         ? "listening"
	                                                           : wait_objects[object].noun;
}

// Equal for equal waits.
struct text_key wait_key(const struct log_wait *wait);

struct wait_text {
	char text[128];
};

// As in "[blocked in read: pipe]".
struct wait_text format_wait(const struct log_wait *wait);
// For .mlpd and version 1 of .sonde, which have only that text.
struct log_wait parse_wait(const char *text);
