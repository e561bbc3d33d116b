// A log in memory. Its size grows with distinct stacks, not with samples. Its texts are constants or come from
// profile_text, so they are safe to print.
#pragma once

#include "base/containers/map.h"
#include "base/error.h"
#include "report/model/code.h"
#include "report/model/heap.h"
#include "report/runtime/request.h"
#include "writer/input.h"
#include "writer/vocabulary.h"

// A binary or a source file.
struct module {
	const char *path, *build_id; // NULL if the log does not define the module; the build id may be ""
	uint64_t source_stamp;       // of a source file during the recording, or 0
	uint64_t text_start, text_offset, text_size; // of a binary's executable segment; the size is 0 if unknown
};

struct function {
	const char *name;
	const char *module; // a path, or ""
	enum function_kind kind;
	uint32_t overload;   // its number among those that differ only in parameters, or 0; see overloads.h
	uint32_t start_line; // 0 if unknown
	uint32_t file;       // of that line, among the modules
};

// Node 0 is the root of all stacks, and is no function. A node comes after its caller.
struct node {
	uint32_t caller, function;
	bool is_inlined; // in at least one sample, or with `separates_inlined` in all
};

// One address in one function. Inlining gives an address a chain of frames. Frame 0 is none.
struct profile_frame {
	uint32_t function, module;
	uint64_t address; // as the log has it, or 0; see docs/log-format.md
	struct source_line line;
	uint32_t inlined_into; // an earlier frame, or 0
	uint32_t code;         // the piece of machine code that it lies in, or 0
};

// Nodes tell calls apart by function, and stacks by address. Stack 0 is empty. A stack comes after its caller.
struct stack {
	uint32_t caller, frame; // the innermost frame of its address
};

// The part of a row's weight that has one stack.
struct stack_weight {
	uint32_t row, stack;
	uint64_t weight;
};

struct profile_process {
	uint32_t pid, run;
	const char *name, *not_sampled;
	const char *command; // NULL if unknown
};

// What a process showed in place of its command line, and for how much of its weight on the CPU, before any
// filter.
struct profile_title {
	uint32_t process;
	const char *text;
	uint64_t weight;
};

// Region 0 is none. A region comes after the one around it.
struct profile_region {
	uint32_t outer, depth;
	const char *path; // the names from the outermost, with slashes between
	const char *name; // the last of them
	uint64_t count, elapsed;
	bool is_left_out; // by a filter
};

struct profile_thread {
	uint32_t process; // an index
	uint64_t tid;
	uint64_t key; // by which runtime events know it, in a .sonde log
	const char *name;
	uint64_t time[STATE_COUNT];
	bool slept_throughout;
};

// All samples of one thread with the same node, innermost line, state, wait and region.
struct row {
	uint32_t thread, node;
	uint32_t wait; // 0 unless the thread is blocked
	enum thread_state state;
	uint64_t weight;
	uint64_t records, longest; // how many samples or waits that was, and the weight of the heaviest
	uint64_t other_counts[LOG_MOST_EVENTS - 1];
	struct source_line line;
	uint32_t region;
	uint32_t link; // the first of its waits' chains of causes, or 0 if those have not been traced
};

// One thread's part in a chain of waits: what it was doing while the link before waited for it. Link 0 is none.
struct cause_link {
	uint32_t before, first_cause, next_sibling;
	uint32_t thread, node, wait; // the node is 0 if it ran too briefly for a sample
	enum thread_state state;     // STATE_COUNT if it had ended
	bool has_ended;
	uint64_t weight; // with that of its causes
};

// The threads of one deadlock follow each other. Each waits for the next.
struct deadlocked_thread {
	uint32_t deadlock; // from 1
	uint32_t thread, node, wait;
	uint64_t time;
};

// One of the samples or waits that a row adds up.
struct sample {
	uint64_t time; // since the start: that of the interrupt, or the beginning of a wait
	uint64_t weight;
	uint32_t row, thread;
	uint32_t unsure[2]; // as in struct log_sample
};

struct profile {
	enum profile_mode mode;
	uint64_t period, max_frames, duration, start_date;
	uint64_t sampled[STATE_COUNT]; // the weight of the whole log, before any filter
	uint64_t awaited;              // the same for pending awaits, which `sampled` leaves out
	const char *command, *engine;  // the engine is NULL in a log that sonde did not write
	ARRAY(const char *) events;    // in MODE_EVENT, at least one; weights count events[0]
	uint64_t totals[TOTAL_COUNT];
	ARRAY(const char *) notes;

	bool is_imported;   // from perf.data, pprof or folded stacks, which the engine then describes
	bool lacks_times;   // all its samples are at time 0
	bool event_is_time; // events[0] is in ns, whatever its name

	bool is_finished; // its writer got to the end
	struct log_loss loss;
	uint64_t log_count; // 0 unless it was merged from several

	ARRAY(struct module) modules;
	ARRAY(struct function) functions;
	ARRAY(struct node) nodes;
	ARRAY(struct profile_frame) frames;
	ARRAY(struct profile_code) codes; // code 0 is none
	ARRAY(struct stack) stacks;
	ARRAY(struct log_wait) waits; // wait 0 is none
	ARRAY(struct profile_process) processes;
	ARRAY(struct profile_title) titles;
	ARRAY(struct profile_thread) threads;
	ARRAY(struct profile_region) regions;
	ARRAY(struct row) rows;
	ARRAY(struct stack_weight) stack_weights;
	ARRAY(struct cause_link) links;
	ARRAY(struct deadlocked_thread) deadlocked;
	bool separates_inlined;       // a call that was inlined has another node than one that was not
	bool is_blamed;               // each wait's stack goes on with those of its causes
	ARRAY(struct sample) samples; // only if asked for; by thread, and then by time

	enum weight weight;      // if it is an event's, the mode is MODE_EVENT, and every such event is in the rows
	struct runtime *runtime; // NULL for a log that is read live
	struct heap_summary heap;
	struct map texts, title_index;
	uint64_t text_size;
};

struct reading {
	uint64_t from, to;    // only what lies between these times is read; `to` is 0 for the end
	uint64_t most_frames; // a lower limit than the log's, or 0
	const char *event;    // as the user named it, or NULL; only an import looks at it
	const char *code_of;  // a pattern for the functions whose machine code an import reads, or NULL
	bool accepts_imports;
	bool keeps_samples, separates_inlined;
	bool separates_stacks;   // no row has more than one
	bool has_all_heap_types; // as its other counts; the weights then only say that a row has some
	bool peaks_by_process;   // each has its own peak, and not each run
	struct runtime_request runtime;
};

// Reads either dialect, or an import, with or without gzip. The path "-" is stdin.
struct profile *profile_read(const char *path, const struct reading *reading, struct error *error);
void profile_free(struct profile *profile);

// A copy that is safe to print and lasts as long as the profile. Equal texts share one. NULL gives NULL.
const char *profile_text(struct profile *profile, const char *text);
PRINTF_LIKE(2) const char *profile_format(struct profile *profile, const char *format, ...);

// One line on what is missing from the log, or false if nothing is.
bool profile_describe_loss(const struct profile *profile, char *text, size_t size);

// Whether its weights are of the heap's samples.
static inline bool profile_weighs_heap(const struct profile *profile)
{
	return profile->heap.interval && (weight_is_bytes(profile->weight) || profile->weight == WEIGHT_OBJECTS);
}

// Whether its name is only MODULE+0xOFFSET.
bool function_lacks_symbol(const struct function *function);

// By how much every count was scaled up, for the time in which the events had to do without the PMU. At
// least 1.
double profile_scale(const struct profile *profile);

// Repeats are left out.
void profile_add_note(struct profile *profile, const char *text);
// What its weights are, in words, and the sum of those of its rows.
const char *profile_measure(const struct profile *profile);
uint64_t profile_weight(const struct profile *profile);
uint64_t profile_run_count(const struct profile *profile);
uint64_t profile_stack_count(const struct profile *profile);
// False if all threads slept throughout, as in a program that hangs.
bool profile_has_worker(const struct profile *profile);

#define NO_ROW UINT32_MAX
// Gives each sample and stack weight its row's new number, and drops it if that is NO_ROW or it has no weight.
void profile_renumber_samples(struct profile *profile, const uint32_t *new_rows);
void profile_sort_samples(struct profile *profile);
// One past the last sample of the thread that has this one.
size_t profile_end_of_thread(const struct profile *profile, size_t sample);

// Which of the rows a view shows.
struct filter {
	bool leaves_out_sleepers;
	uint32_t thread; // 0 for all
};

enum { ALL_STATES = (1 << STATE_COUNT) - 1 };

static inline bool filter_accepts(const struct filter *filter, const struct profile *profile,
                                  const struct row *row)
{
	return filter->thread
	           ? row->thread == filter->thread
	           : !(filter->leaves_out_sleepers && profile->threads.items[row->thread].slept_throughout);
}

// No sum of weights may wrap, whatever a log claims.
#define LARGEST_WEIGHT (UINT64_MAX >> 10)

static inline void add_weight(uint64_t *sum, uint64_t weight)
{
	*sum = min_u64(*sum + min_u64(weight, LARGEST_WEIGHT), LARGEST_WEIGHT);
}

// A line tells its file, given the function.
static inline struct text_key row_key(const struct row *row)
{
	uint64_t rest = (uint64_t)row->wait << 32 | (uint64_t)(row->line.number & 0x3fffffff) << 2 | row->state;
	return (struct text_key){(uint64_t)row->thread << 32 | row->node, rest ^ row->region * 0x9e3779b97f4a7c15};
}

static inline uint64_t node_subkey(const struct profile *profile, uint32_t function, bool is_inlined)
{
	return (uint64_t)(is_inlined && profile->separates_inlined) << 32 | function;
}

// These return the index of the equal entry, and add one if there is none. Only a wait's texts are copied.
uint32_t functions_add(struct profile *profile, struct map *index, const char *name, const char *module,
                       enum function_kind kind);
uint32_t nodes_add(struct profile *profile, struct map *index, uint32_t caller, uint32_t function,
                   bool is_inlined);
uint32_t waits_add(struct profile *profile, struct map *index, const struct log_wait *wait);
// Adds to the weight of an equal one. The text is copied.
void titles_add(struct profile *profile, uint32_t process, const char *text, uint64_t weight);
// Adds to the row with the same key, and returns its index.
uint32_t rows_add(struct profile *profile, struct map *index, const struct row *row);
// The same for a region, of which only the name, count and time are read. One that is too deep is its outer
// one.
uint32_t regions_add(struct profile *profile, struct map *index, uint32_t outer,
                     const struct profile_region *region);
