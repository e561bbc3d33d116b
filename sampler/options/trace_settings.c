#include "sampler/options/trace_settings.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum { DEFAULT_EVENT_FRAMES = 32, DEFAULT_CALL_DEPTH = 100 };

struct trace_settings trace_settings_default(void)
{
	return (struct trace_settings){.frames = DEFAULT_EVENT_FRAMES, .call_depth = DEFAULT_CALL_DEPTH};
}

static unsigned switches_named(const struct trace_settings *settings, const char *name)
{
	const struct {
		const char *name;
		unsigned switches;
	} names[] = {
	    {"exception", TRACE_EXCEPTION},
	    {"monitor", TRACE_MONITOR},
	    {"gc", TRACE_GC},
	    {"gcalloc", TRACE_ALLOCATION},
	    {"gcmove", TRACE_MOVE},
	    {"gcroot", TRACE_ROOT},
	    {"gchandle", TRACE_HANDLE},
	    {"finalization", TRACE_FINALIZATION},
	    {"counter", TRACE_COUNTER},
	    {"counters", TRACE_COUNTER},
	    {"jit", TRACE_JIT},
	    {"alloc", TRACE_GC | TRACE_ALLOCATION | TRACE_MOVE | (settings->has_defaults ? TRACE_ROOT : 0)},
	    {"legacy", TRACE_EXCEPTION | TRACE_MONITOR | TRACE_GC | TRACE_MOVE | TRACE_ROOT | TRACE_HANDLE |
	                   TRACE_FINALIZATION | TRACE_COUNTER},
	};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcmp(name, names[i].name) == 0)
			return names[i].switches;
	return 0;
}

// Off wins, whatever the order.
static void turn(struct trace_settings *settings, unsigned on, unsigned off)
{
	settings->turned_off |= off;
	settings->switches = (settings->switches | on) & ~settings->turned_off;
}

static void take_heapshot(struct trace_settings *settings, const struct option_item *item)
{
	char *unit = NULL;
	const char *mode = item->value;
	uint64_t number = mode && *mode >= '0' && *mode <= '9' ? min_u64(strtoull(mode, &unit, 10), INT_MAX) : 0;
	if (!mode) {
		settings->heapshot_mode = HEAPSHOT_EVERY_MAJOR;
	} else if (strcmp(mode, "ondemand") == 0) {
		settings->heapshot_mode = HEAPSHOT_ON_DEMAND;
	} else if (unit && strcmp(unit, "ms") == 0) {
		settings->heapshot_mode = HEAPSHOT_BY_TIME;
		settings->heapshot_milliseconds = (int)number;
	} else if (unit && number && strcmp(unit, "gc") == 0) {
		settings->heapshot_mode = HEAPSHOT_BY_COUNT;
		settings->heapshot_collections = (int)number;
	} else {
		option_complain(item, "a heapshot mode is ondemand, or a number with ms or gc, as in heapshot=5gc");
		return;
	}
	turn(settings, TRACE_GC | TRACE_ROOT | (settings->has_defaults ? TRACE_MOVE : 0), 0);
}

static bool take_flag(struct trace_settings *settings, const struct option_item *item)
{
	const char *text = item->text;
	unsigned on = switches_named(settings, text),
	         off = text_starts_with(text, "no") ? switches_named(settings, text + 2) : 0;
	if (on || off) {
		turn(settings, on, off);
	} else if (strcmp(text, "calls") == 0) {
		settings->logs_calls = true;
	} else if (strcmp(text, "heapshot-on-shutdown") == 0) {
		settings->has_heapshot_at_shutdown = true;
		turn(settings, TRACE_GC | TRACE_ROOT, 0);
	} else if (strcmp(text, "nodefaults") == 0) {
		if (!item->is_first)
			item->warn("The nodefaults option can only be used as the first argument.");
	} else {
		// Old scripts have it, from when calls were logged by default.
		return strcmp(text, "nocalls") == 0;
	}
	return true;
}

bool trace_settings_take(struct trace_settings *settings, const struct option_item *item)
{
	uint64_t depth;
	if (item->is_first && strcmp(item->text, "nodefaults") != 0) {
		settings->has_defaults = true;
		turn(settings, TRACE_EXCEPTION | TRACE_COUNTER, 0);
	}
	if (option_is(item, "heapshot")) {
		take_heapshot(settings, item);
	} else if (option_is(item, "calldepth")) {
		if (option_number(item, &depth))
			settings->call_depth = (int)depth;
	} else if (option_is(item, "callspec")) {
		if (!item->value || *item->value)
			option_text(item, "'N:App'", &settings->callspec);
	} else {
		return take_flag(settings, item);
	}
	return true;
}
