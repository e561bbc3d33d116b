#include "cli/common/arguments.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

static void complain_of_unknown(const struct arguments *arguments, const char *typed)
{
	char name[64];
	const char *bare = typed + strspn(typed, "-"), *nearest = NULL;
	unsigned least = 3;
	snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "="), bare);
	for (const struct option *option = arguments->options; option->name && strlen(name) > 2; option++) {
		if (text_distance(name, option->name) < least) {
			least = text_distance(name, option->name);
			nearest = option->name;
		}
	}
	if (nearest && !least && bare - typed == 2)
		say("option '--%s' takes no value; leave out the '='", nearest);
	else if (nearest)
		say("unknown option '%s'; did you mean '--%s'?", typed, nearest);
	else
		say("unknown option '%s'; 'sonde %s --help' lists the options", typed, arguments->values[0]);
}

// getopt would take `-output` for `-o utput`, and `--max` for whichever option it fits today.
static bool is_near_miss(const struct arguments *arguments, const char *typed, int long_index)
{
	size_t length = strcspn(typed, "=");
	if (long_index >= 0)
		return length != 2 + strlen(arguments->options[long_index].name);
	for (const struct option *option = arguments->options; option->name && *typed == '-'; option++)
		if (length == 1 + strlen(option->name) && strncmp(typed + 1, option->name, length - 1) == 0)
			return true;
	return false;
}

int arguments_next(const struct arguments *arguments)
{
	int long_index = -1, at = optind;
	// getopt steps over operands to the next option.
	while (*arguments->letters != '+' && at < arguments->count - 1 &&
	       (arguments->values[at][0] != '-' || !arguments->values[at][1]))
		at++;
	const char *typed = at < arguments->count ? arguments->values[at] : "";
	opterr = 0;
	int option =
	    getopt_long(arguments->count, arguments->values, arguments->letters, arguments->options, &long_index);
	if (option == ':')
		say("option '%s' needs a value; see 'sonde %s --help'", typed, arguments->values[0]);
	else if (option == ARGUMENT_WRONG ||
	         (option != ARGUMENTS_END && is_near_miss(arguments, typed, long_index)))
		complain_of_unknown(arguments, typed);
	else if (option == 'h')
		exit(fputs(arguments->usage, stdout) < 0);
	else
		return option;
	return ARGUMENT_WRONG;
}

bool arguments_number(const char *option, uint64_t least, uint64_t most, uint64_t *number)
{
	return (text_to_number(optarg, number) && *number >= least && *number <= most) ||
	       complain("'%s' is no value for %s; give a whole number from %" PRIu64 " to %" PRIu64, optarg, option,
	                least, most);
}

bool arguments_bytes(const char *option, uint64_t most, uint64_t *bytes)
{
	static const char *const units[][3] = {
	    {"", "B", ""}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
	char *unit;
	double number = strtod(optarg, &unit);
	for (size_t power = 0; power < COUNT_OF(units); power++) {
		for (size_t i = 0; i < COUNT_OF(*units); i++)
			if (strcasecmp(unit + (*unit == ' '), units[power][i]) == 0 && number >= 1 &&
			    number <= (double)most)
				return (*bytes = (uint64_t)number);
		number *= 1024;
	}
	return complain("'%s' is no value for %s; give a number of bytes from 1 to %" PRIu64
	                "M, such as 4096 or 64K",
	                optarg, option, most / MIB);
}

bool arguments_duration(const char *option, uint64_t *duration)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"min", 60}, {"h", 3600}};
	char *unit;
	double number = strtod(optarg, &unit);
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		double seconds = number * units[i].seconds;
		if (strcmp(unit, units[i].name) == 0 && seconds >= 0.001 && seconds <= 1e9) {
			*duration = (uint64_t)(seconds * SECOND);
			return true;
		}
	}
	return complain("'%s' is no value for %s; give a number of seconds, or a time such as 500ms, 5m or 1h",
	                optarg, option);
}

bool arguments_events(events_t *events)
{
	struct error error;
	return events_parse(optarg, events, &error) || complain("%s", error.text);
}

bool arguments_percent(const char *option, double most, double *percent)
{
	char *rest;
	*percent = strtod(optarg, &rest);
	if (rest != optarg && (!*rest || strcmp(rest, "%") == 0) && *percent >= 0 && *percent <= most)
		return true;
	return complain("'%s' is no value for %s; give a percentage from 0 to %g", optarg, option, most);
}

bool arguments_pid(int *pid)
{
	uint64_t number;
	if (!arguments_number("-p", 1, INT_MAX, &number))
		return false;
	if (*pid && *pid != (int)number)
		return complain("-p takes one process, but both %d and %d were given; run sonde once for each", *pid,
		                (int)number);
	*pid = (int)number;
	return true;
}
