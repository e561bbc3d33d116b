#include "writer/wait.h"

#include <string.h>

#include "base/text.h"
#include "writer/vocabulary.h"

#define MARKER_IN_CALL MARKER_BLOCKED_PREFIX " in "
#define MARKER_PAGE_FAULT_OR_STOP MARKER_IN_CALL "a page fault, or stopped]"

static const char *const object_names[] = {"socket", "pipe",  "file",   "device", "lock",
                                           "timer",  "child", "signal", "event"};

struct wait_text format_wait(const struct log_wait *wait)
{
	switch (wait->kind) {
	case WAIT_UNDEFINED: return (struct wait_text){MARKER_DAMAGED};
	case WAIT_PAGE_FAULT_OR_STOP: return (struct wait_text){MARKER_PAGE_FAULT_OR_STOP};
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
