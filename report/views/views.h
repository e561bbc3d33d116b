// What can be printed from a profile.
#pragma once

#include <stdio.h>

#include "report/analysis/call_sites.h"
#include "report/analysis/tree.h"
#include "report/model/profile.h"
#include "report/text/format.h"
#include "report/text/json.h"
#include "report/text/terminal.h"
#include "report/waits/ranking.h"

enum view_kind {
	VIEW_FUNCTIONS,
	VIEW_TREE,
	VIEW_CALLERS,
	VIEW_LINES,
	VIEW_THREADS,
	VIEW_PROCESSES,
	VIEW_REGIONS,
	VIEW_WAITS
};

// Of what runtime events add up to, a bit for each.
enum section {
	SECTION_ALLOC,
	SECTION_CALL,
	SECTION_MONITOR,
	SECTION_EXCEPTION,
	SECTION_GC,
	SECTION_HEAPSHOT,
	SECTION_METADATA,
	SECTION_COUNTERS,
	SECTION_COUNT
};
enum { ALL_SECTIONS = (1 << SECTION_COUNT) - 1 };
extern const char *const section_names[SECTION_COUNT];

struct view {
	const struct profile *profile;
	struct filter filter;
	size_t most_rows; // of each table; SIZE_MAX also lists every branch of a tree
	enum table_order order;
	bool by_module;
	bool folds_native;
	bool has_other_filters;     // than by region
	bool is_overview;           // then the runtime's sections are brief
	uint32_t function;          // whose callers are shown
	enum call_sites call_sites; // that the lines are, with their total time
	FILE *out;
	struct terminal terminal;
};

// What was profiled, and how far the profile can be trusted.
void view_quality(const struct view *view);
// Self and total time by function. For wall-clock time, also by state.
void view_functions(const struct view *view);
struct table table_of_view_lines(const struct view *view);
void view_lines(const struct view *view);
void view_threads(const struct view *view, bool by_process);
void view_regions(const struct view *view);
// For VIEW_TREE and VIEW_CALLERS.
struct tree tree_of_view(const struct view *view, enum view_kind kind);
void view_tree(const struct view *view, enum view_kind kind);
// One class of those that rank_waits gave.
void view_waits(const struct view *view, const struct wait_entry *all, enum wait_class class);
// Nothing unless the heap was recorded.
void view_growth(const struct view *view);
void view_deadlocks(const struct view *view);
// Those that have something in them.
void view_runtime(const struct view *view, unsigned sections);
// The summary, one of the tables, and these sections.
void view_json(const struct view *view, enum view_kind kind, unsigned sections);
json_t *json_of_heap(const struct profile *profile);
json_t *json_of_runtime(const struct runtime *runtime, unsigned sections);

// parts.c. Those that return a number give the columns that they took.
void begin_heading(const struct view *view);
void end_heading(const struct view *view, const char *last_column);
// Both, around the other columns' names.
PRINTF_LIKE(3) void print_heading(const struct view *view, const char *last_column, const char *format, ...);
int print_weight(const struct view *view, uint64_t weight, uint64_t all, int width);
// The columns of the other events, each followed by its rate, and those of the states. NULL prints the
// headings.
int print_events(const struct view *view, const struct entry *entry);
int print_states(const struct view *view, const struct entry *entry);
void print_rows_left_out(const struct view *view, size_t count, const char *noun);
