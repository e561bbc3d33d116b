#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/common/output.h"
#include "pmu/events/event.h"
#include "pmu/events/event_lists.h"
#include "pmu/events/generic_events.h"

enum { OPTION_ALL = 256, OPTION_CODES, NAME_WIDTH = 28 };

static const char usage[] =
    "Usage: sonde events [PATTERN] [OPTIONS]\n"
    "\n"
    "Lists the events that this user can give to -e on this machine. PATTERN is a part\n"
    "of a name or description, and may have * and ?. It also finds events that cannot\n"
    "be had, and says why.\n"
    "\n"
    "      --all     list those too without a pattern\n"
    "      --codes   show how the kernel is asked for each\n";

struct listing {
	char *pattern;
	bool shows_all, shows_codes;
	size_t shown;
	// Of the section being listed:
	const char *title;
	struct error refusal; // why its events cannot be had, or ""
	bool has_title, event_matches;
};

static void print_code(const char *name)
{
	events_t events = {0};
	struct error error;
	if (events_parse(name, &events, &error)) {
		const struct event_code *code = &events.items[0].code;
		printf("  %-*s type %" PRIu64 ", config 0x%" PRIx64, NAME_WIDTH, "", code->type, code->config);
		printf(code->config1 ? ", config1 0x%" PRIx64 "\n" : "\n", code->config1);
	}
	array_free(&events);
}

static void list_event(void *context, const struct listed_event *event)
{
	struct listing *listing = context;
	bool matches = fnmatch(listing->pattern, event->name, FNM_CASEFOLD) == 0 ||
	               fnmatch(listing->pattern, event->description, FNM_CASEFOLD) == 0 ||
	               (event->is_unit_mask && listing->event_matches);
	if (!event->is_unit_mask)
		listing->event_matches = matches;
	if (!matches)
		return;
	if (!listing->has_title) {
		printf("%s%s\n", listing->shown++ ? "\n" : "", listing->title);
		if (*listing->refusal.text)
			printf("  not available: %s\n", listing->refusal.text);
	}
	listing->has_title = true;
	if (*listing->refusal.text && !listing->shows_all)
		return;
	printf("  %-*s %s\n", NAME_WIDTH, event->name, event->description);
	if (listing->shows_codes)
		print_code(event->name);
}

// Empty if the event can be had.
static struct error refusal_of(struct event_code code)
{
	struct event event = {.code = code};
	int refusal = event_try(&event, EVENT_COUNTED);
	return refusal ? event_explain_refusal(&event, refusal) : (struct error){""};
}

// Its events can be had if this one can.
static void begin_section(struct listing *listing, const char *title, struct event_code example)
{
	listing->title = title;
	listing->has_title = false;
	listing->refusal = refusal_of(example);
}

static void list_generic(struct listing *listing, bool of_pmu)
{
	for (const struct generic_event *generic = generic_events; generic->name; generic++) {
		struct event_code code = {.type = generic->type, .config = generic->config};
		if (event_code_uses_pmu(&code) != of_pmu)
			continue;
		struct error reason = {""};
		if (!*listing->refusal.text)
			reason = refusal_of(code);
		char *description =
		    must_format(*reason.text ? "%s; not available: %s" : "%s", generic->description, reason.text);
		if (!*reason.text || listing->shows_all)
			list_event(listing, &(struct listed_event){generic->name, description, false});
		free(description);
	}
}

static void list_all(struct listing *listing)
{
	static uint64_t watched;
	const struct event_code cycles = {.type = PERF_TYPE_HARDWARE}, clock = {.type = PERF_TYPE_SOFTWARE};
	begin_section(listing, "Hardware events", cycles);
	list_generic(listing, true);
	list_event(listing, &(struct listed_event){"rCODE", "a raw code, in hexadecimal", false});
	begin_section(listing, "Software events", clock);
	list_generic(listing, false);
	begin_section(listing, "Breakpoints", event_watching((uintptr_t)&watched));
	list_event(listing, &(struct listed_event){"mem:ADDRESS[/LENGTH]:w", "writes to an address", false});
	list_event(listing, &(struct listed_event){"mem:ADDRESS[/LENGTH]:rw", "reads and writes", false});
	list_event(listing, &(struct listed_event){"mem:ADDRESS:x", "executions of an instruction", false});

	const char *model = native_events_model(), *obstacle = tracepoints_obstacle();
	char *title =
	    must_format("Events of this CPU (%s)", model ? model : "libpfm4 is missing, or does not know it");
	begin_section(listing, title, cycles);
	native_events_each(list_event, listing);
	free(title);
	begin_section(listing, "Tracepoints",
	              (struct event_code){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES});
	if (obstacle) {
		fail(&listing->refusal, "%s", obstacle);
		list_event(listing, &(struct listed_event){"SYSTEM:EVENT", "tracepoint", false});
	}
	tracepoints_each(list_event, listing);
}

int command_events(int count, char **values)
{
	static const struct option options[] = {
	    {"all", no_argument, NULL, OPTION_ALL},
	    {"codes", no_argument, NULL, OPTION_CODES},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, ":h", options, usage};
	struct listing listing = {0};
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;) {
		if (option == ARGUMENT_WRONG)
			return EXIT_ERROR;
		*(option == OPTION_ALL ? &listing.shows_all : &listing.shows_codes) = true;
	}
	if (count - optind > 1) {
		say("'sonde events' takes one pattern, but was given '%s' too; put it in quotes", values[optind + 1]);
		return EXIT_ERROR;
	}
	listing.shows_all |= optind < count;
	listing.pattern = must_format("*%s*", optind < count ? values[optind] : "");
	list_all(&listing);
	free(listing.pattern);
	if (!listing.shown)
		say("no event matches '%s'; 'sonde events' lists all", values[optind]);
	return result_close(stdout, NULL);
}
