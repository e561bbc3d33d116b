#include "writer/wait.h"

#include <string.h>

#include "base/text.h"
#include "writer/vocabulary.h"

#define MARKER_IN_CALL MARKER_BLOCKED_PREFIX " in "
#define MARKER_PAGE_FAULT_OR_STOP MARKER_IN_CALL "a page fault, or stopped]"
#define MARKER_RUNNING_TASK MARKER_BLOCKED_PREFIX " on this task, which is running]"

static const char *const object_names[] = {"socket", "pipe",  "file",   "device", "lock",
                                           "timer",  "child", "signal", "event",  "thread"};

const struct wait_object_traits wait_objects[OBJECT_COUNT] = {
    [OBJECT_UNKNOWN] = {"", "", "unknown"},
    [OBJECT_MUTEX] = {"mutex", "mutexes", "mutex", true, true},
    [OBJECT_RWLOCK] = {"rwlock", "rwlocks", "rwlock", true, true},
    [OBJECT_FILE_LOCK] = {"file lock", "file locks", "file_lock", true, true},
    [OBJECT_GIL] = {"the GIL", "GILs", "gil", true, true},
    [OBJECT_MONITOR] = {"monitor", "monitors", "monitor", true, true},
    [OBJECT_GC_PAUSE] = {"a GC pause", "GC pauses", "gc_pause", true, true},
    [OBJECT_SAFEPOINT] = {"a safepoint", "safepoints", "safepoint", true, true},
    [OBJECT_CONDITION] = {"condition variable", "condition variables", "condition_variable", false, true},
    [OBJECT_SEMAPHORE] = {"semaphore", "semaphores", "semaphore", false, true},
    [OBJECT_BARRIER] = {"barrier", "barriers", "barrier", false, true},
    [OBJECT_FUTEX] = {"futex", "futexes", "futex", false, true},
    [OBJECT_THREAD] = {"the join of a thread", "joins", "thread", false, true},
    [OBJECT_CHILD] = {"a child", "children", "child", false, true},
    [OBJECT_FILE] = {"file", "files", "file"},
    [OBJECT_DEVICE] = {"device", "devices", "device"},
    [OBJECT_PIPE] = {"pipe", "pipes", "pipe", false, true},
    [OBJECT_SOCKET] = {"socket", "sockets", "socket", false, true},
    [OBJECT_LISTENER] = {"listening socket", "listening sockets", "listening_socket"},
    [OBJECT_EVENT] = {"descriptor", "descriptors", "event"},
    [OBJECT_DESCRIPTORS] = {"any of", "sets of descriptors", "descriptors", false, true},
    [OBJECT_TASK] = {"a task", "tasks", "task", false, true},
    [OBJECT_AWAITED] = {"", "awaited things", "awaited"},
};

struct text_key wait_key(const struct log_wait *wait)
{
	uint64_t numbers[] = {wait->kind,
	                      wait->objects,
	                      wait->object,
	                      wait->other.relation,
	                      wait->other.pid,
	                      wait->other.tid,
	                      wait->cycle,
	                      wait->has_timeout,
	                      map_key_of_text(wait->call, 0).key,
	                      map_key_of_text(wait->other.name, 0).key};
	return map_key_of_text(wait->name ? wait->name : "", map_key_of_bytes(numbers, sizeof numbers, 0).key);
}

struct wait_text format_wait(const struct log_wait *wait)
{
	switch (wait->kind) {
	case WAIT_UNDEFINED: return (struct wait_text){MARKER_DAMAGED};
	case WAIT_PAGE_FAULT_OR_STOP: return (struct wait_text){MARKER_PAGE_FAULT_OR_STOP};
	case WAIT_FOR_CPU: return (struct wait_text){MARKER_RUNNABLE};
	case WAIT_AWAIT:
		if (wait->object == OBJECT_TASK)
			return (struct wait_text){MARKER_RUNNING_TASK};
		if (!*wait->call)
			return (struct wait_text){MARKER_IN_CALL "await]"};
		break;
	case WAIT_SYSTEM_CALL: break;
	default: return (struct wait_text){MARKER_BLOCKED_PREFIX "]"};
	}
	// It has room for the longest call with every object.
	struct wait_text result = {""};
	char *end = stpcpy(stpcpy(result.text, MARKER_IN_CALL), wait->call), *list = end;
	for (size_t i = 0; i < COUNT_OF(object_names); i++)
		if (wait->objects >> i & 1)
			end = stpcpy(stpcpy(end, end == list ? ": " : ", "), object_names[i]);
	*end = ']';
	return result;
}

struct log_wait parse_wait(const char *text)
{
	const char *call = text_after(text, MARKER_IN_CALL);
	if (!call || strcmp(text, MARKER_PAGE_FAULT_OR_STOP) == 0)
		return (struct log_wait){call ? WAIT_PAGE_FAULT_OR_STOP : WAIT_UNKNOWN};
	struct log_wait wait = {WAIT_SYSTEM_CALL};
	size_t length = strcspn(call, ":]");
	memcpy(wait.call, call, min_u64(length, sizeof wait.call - 1));
	for (size_t i = 0; i < COUNT_OF(object_names); i++)
		wait.objects |= strstr(call + length, object_names[i]) ? 1u << i : 0;
	return wait;
}
