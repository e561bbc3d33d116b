// The spellings of events: generic names, raw codes, breakpoints, tracepoints and a CPU's own names.
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "pmu/events/event.h"
#include "pmu/events/event_lists.h"
#include "pmu/events/generic_events.h"

#define BREAKPOINT_PREFIX "mem:"
#define HEX_DIGITS "0123456789abcdefABCDEF"

// Cuts :u, :k and :p off the name, and returns them.
static const char *cut_modifiers(char *name)
{
	char *colon = strrchr(name, ':');
	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "ukpP")])
		return "";
	*colon = 0;
	return colon + 1;
}

static void apply_modifiers(struct event *event, const char *modifiers)
{
	struct event_code *code = &event->code;
	if (strpbrk(modifiers, "uk")) {
		code->excludes_user = !strchr(modifiers, 'u');
		code->excludes_kernel = !strchr(modifiers, 'k');
	}
	event->has_levels = strpbrk(modifiers, "uk") || code->excludes_user || code->excludes_kernel;
	for (; *modifiers; modifiers++)
		code->precise_level += *modifiers == 'p' && code->precise_level < 3;
	const struct generic_event *generic = generic_event_of(code);
	snprintf(event->plain_name, sizeof event->plain_name, "%s%s", generic ? generic->name : event->name,
	         !generic || code->excludes_user == code->excludes_kernel ? ""
	         : code->excludes_user                                    ? ":k"
	                                                                  : ":u");
}

static bool parse_raw(const char *name, struct event_code *code)
{
	const char *digits = name + (text_starts_with(name, "r0x") ? 3 : 1);
	if (*name != 'r' || !*digits || strlen(digits) > 16 || digits[strspn(digits, HEX_DIGITS)])
		return false;
	*code = (struct event_code){.type = PERF_TYPE_RAW, .config = strtoull(digits, NULL, 16)};
	return true;
}

// ADDRESS[/LENGTH][:ACCESS]
static bool parse_breakpoint(const char *text, struct event_code *code)
{
	char *rest;
	errno = 0;
	uint64_t address = strtoull(text, &rest, 16), length = 0;
	if (!isxdigit((unsigned char)*text) || errno)
		return false;
	if (*rest == '/' && rest[1] && strchr("1248", rest[1])) {
		length = (uint64_t)(rest[1] - '0');
		rest += 2;
	}
	bool executes = strcmp(rest, ":x") == 0, only_writes = strcmp(rest, ":w") == 0;
	if (!executes && !only_writes && *rest && strcmp(rest, ":rw") != 0)
		return false;
	// A longer one would catch the variable's neighbours. Any access that overlaps it counts.
	length = executes ? sizeof(long) : max_u64(length, 1);
	*code = (struct event_code){.type = PERF_TYPE_BREAKPOINT,
	                            .config1 = address,
	                            .config2 = length,
	                            .breakpoint_type = executes      ? HW_BREAKPOINT_X
	                                               : only_writes ? HW_BREAKPOINT_W
	                                                             : HW_BREAKPOINT_RW};
	return executes || address % length == 0;
}

struct spelling {
	const char *typed;
	unsigned distance;
	char nearest[LONGEST_EVENT_NAME + 1];
};

static void compare_spelling(void *context, const struct listed_event *event)
{
	struct spelling *spelling = context;
	const char *after_pmu = strstr(event->name, "::");
	const char *name = after_pmu && !strstr(spelling->typed, "::") ? after_pmu + 2 : event->name;
	unsigned distance = text_distance(spelling->typed, name);
	if (distance < spelling->distance) {
		spelling->distance = distance;
		snprintf(spelling->nearest, sizeof spelling->nearest, "%s", name);
	}
}

static enum lookup look_up(const char *name, struct event_code *code, struct error *error)
{
	const struct generic_event *generic = generic_event_named(name);
	if (generic)
		*code = (struct event_code){.type = generic->type, .config = generic->config};
	if (generic || parse_raw(name, code) || tracepoint_find(name, code))
		return LOOKUP_FOUND;
	if (!text_starts_with(name, BREAKPOINT_PREFIX))
		return native_event_find(name, code, error);
	if (parse_breakpoint(name + strlen(BREAKPOINT_PREFIX), code))
		return LOOKUP_FOUND;
	fail(
	    error,
	    "unknown form of event '%s'; a breakpoint is mem:ADDRESS[/LENGTH][:w|rw|x], with a hexadecimal address "
	    "that is a multiple of the length, which is 1, 2, 4 or 8",
	    name);
	return LOOKUP_FAILED;
}

static bool fail_as_unknown(const char *name, struct error *error)
{
	const char *obstacle = tracepoints_obstacle();
	if (obstacle && strchr(name, ':') && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_:")] &&
	    !strstr(name, "::"))
		return fail(error, "cannot look for the tracepoint '%s': %s", name, obstacle);
	struct spelling spelling = {.typed = name, .distance = 2 + (unsigned)strlen(name) / 4};
	for (const struct generic_event *generic = generic_events; generic->name; generic++)
		compare_spelling(&spelling, &(struct listed_event){.name = generic->name});
	tracepoints_each(compare_spelling, &spelling);
	native_events_each(compare_spelling, &spelling);

	struct event meant = {0};
	bool is_near = *spelling.nearest && look_up(spelling.nearest, &meant.code, error) == LOOKUP_FOUND;
	if (is_near && event_try(&meant, EVENT_COUNTED) == 0)
		return fail(error, "unknown event '%s'; did you mean '%s'?", name, spelling.nearest);
	const char *working = event_nearest_working(&meant.code);
	if (is_near && working)
		return fail(error, "unknown event '%s'; '%s' cannot be had here, and the nearest that works is '%s'",
		            name, spelling.nearest, working);
	return fail(error, "unknown event '%s'; 'sonde events' lists those that work%s%s", name,
	            working ? ", such as " : "", working ? working : "");
}

static bool parse_event(struct event *event, struct error *error)
{
	char name[sizeof event->name];
	memcpy(name, event->name, sizeof name);
	const char *modifiers = cut_modifiers(name);
	struct error cause;
	enum lookup result = look_up(name, &event->code, &cause);
	if (result == LOOKUP_UNKNOWN)
		return fail_as_unknown(name, error);
	if (result == LOOKUP_FOUND) {
		apply_modifiers(event, modifiers);
		return true;
	}
	const char *working = event->code.type == PERF_TYPE_RAW ? event_nearest_working(&event->code) : NULL;
	return working ? fail(error, "%s; the nearest that works is '%s'", cause.text, working)
	               : fail(error, "%s", cause.text);
}

bool events_parse(const char *list, events_t *events, struct error *error)
{
	// perf writes a group in braces.
	for (const char *item = list + (*list == '{');; item++) {
		struct event event = {0};
		size_t length = strcspn(item, *list == '{' ? ",}" : ",");
		if (!length || length > LONGEST_EVENT_NAME)
			return fail(error,
			            "'%.200s' is no list of events; give names of up to %d bytes, with commas between",
			            list, LONGEST_EVENT_NAME);
		memcpy(event.name, item, length);
		array_each (earlier, events)
			if (strcmp(earlier->name, event.name) == 0)
				return fail(error, "the event '%s' is named twice; leave one out", event.name);
		if (!parse_event(&event, error))
			return false;
		array_push(events, event);
		item += length;
		if (!*item || strcmp(item, "}") == 0 || strcmp(item, "}:S") == 0)
			return true;
	}
}
