// What the commands that read a log share. Whatever fails here has told the user why.
#pragma once

#include "cli/common/arguments.h"
#include "report/model/selection.h"

enum {
	OPTION_THREAD = 512,
	OPTION_PROCESS,
	OPTION_TIME,
	OPTION_STATE,
	OPTION_EVENT,
	OPTION_MATCH,
	OPTION_REGION,
	OPTION_NO_INLINE,
	OPTION_HIDE,
	OPTION_ROOT,
	OPTION_CALLEES,
	OPTION_FOLD_RECURSION
};

// clang-format off
#define FILTER_OPTIONS \
	{"thread", required_argument, NULL, OPTION_THREAD}, \
	{"process", required_argument, NULL, OPTION_PROCESS}, \
	{"time", required_argument, NULL, OPTION_TIME}, \
	{"state", required_argument, NULL, OPTION_STATE}, \
	{"event", required_argument, NULL, OPTION_EVENT}, \
	{"region", required_argument, NULL, OPTION_REGION}, \
	{"match", required_argument, NULL, OPTION_MATCH}
#define SHAPING_OPTIONS \
	{"no-inline", no_argument, NULL, OPTION_NO_INLINE}, \
	{"hide", required_argument, NULL, OPTION_HIDE}, \
	{"root", required_argument, NULL, OPTION_ROOT}, \
	{"callees", required_argument, NULL, OPTION_CALLEES}, \
	{"fold-recursion", no_argument, NULL, OPTION_FOLD_RECURSION}
// clang-format on

#define FILTER_HELP \
	"\nFilters. A pattern is a part of a name, and may have * and ?.\n" \
	"      --thread LIST     ids or patterns, with commas between\n" \
	"      --process LIST    the same\n" \
	"      --region LIST     patterns for the regions, with those inside them\n" \
	"      --time FROM-TO    in seconds from the start; either may be left out\n" \
	"      --state STATES    running, runnable (waiting for a CPU), blocked, on-cpu\n" \
	"                        or off-cpu, with commas between\n" \
	"      --event NAME      weigh by this one of the events that were recorded;\n" \
	"                        by the heap: alloc (bytes), objects, live or peak;\n" \
	"                        or by Mono's: alloc, objects, lock or exception\n" \
	"      --match PATTERN   the stacks that have such a function\n"

#define SHAPING_HELP \
	"\nShaping the stacks:\n" \
	"      --no-inline       count inlined functions as the one that they are in\n" \
	"      --root PATTERN    begin each at such a function, and leave out the others\n" \
	"      --callees NAME    the same for one function\n" \
	"      --hide PATTERN    count such functions or modules as their callers\n" \
	"      --fold-recursion  show each cycle of calls once\n"

struct log_request {
	struct reading reading;
	struct selection selection;
	const char *callees; // a function as the user named it, which becomes the root
	enum { CAUSES_NONE, CAUSES_IF_POSSIBLE, CAUSES_TRACED, CAUSES_BLAMED } causes; // of waits
};

// Takes one of FILTER_OPTIONS or SHAPING_OPTIONS. Fails for any other.
bool reading_take_filter(int option, struct log_request *request);

struct logs {
	const char *const *paths;
	size_t count;
};

// Those named by the operands left after the options, or the default one.
struct logs reading_logs(const struct arguments *arguments);
// Merges several. It finds the root function of `callees`.
struct profile *reading_open(struct logs logs, struct log_request *request);
// The function that a user means by this text, or 0.
uint32_t reading_find_function(const struct profile *profile, const char *typed);
