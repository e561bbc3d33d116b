// The recorded machine as it stood at one record, while the records are gone through in order of time.
#pragma once

#include "report/import/perf/file.h"
#include "report/model/builder.h"
#include "unwind/symbols/kernel_symbols.h"
#include "unwind/walk.h"

// Each exec makes a new one.
struct perf_process {
	uint32_t pid;
	const char *name;
	struct space space;
	size_t range_count; // an upper bound
	bool has_anonymous_code, has_tried_perf_map;
};

struct perf_kernel {
	struct perf_mapping text; // its offset is the address of the symbol that ends its path
	struct kernel_symbols symbols;
	bool has_tried_symbols;
	uint64_t shift; // from the recording's addresses to those of `symbols`
};

struct perf_state {
	struct builder *builder;
	struct perf_file file;
	uint64_t written;                   // the recording was over by this date
	struct map processes, thread_names; // by pid, and by tid
	size_t range_count;                 // that all processes have been given
	struct map binaries;                // by path and identity
	struct map inodes;                  // by path: the first mapping's; see perf_note_mapping
	struct map modules, doubts;         // by a code's serial: its module, and a note for when it is in a stack
	struct perf_kernel kernel;
	struct map frames_by_place;
	ARRAY(struct frame) frames;
	struct rule_cache rules;
	const struct perf_process *owner_of_rules;
};

// processes.c
struct perf_process *perf_process(struct perf_state *state, uint32_t pid);
// Takes a mapping, a name or a fork.
void perf_take_change(struct perf_state *state, struct perf_record record);
// The builder's index.
uint32_t perf_thread(struct perf_state *state, const struct perf_process *process, uint32_t tid);
void perf_read_jit_names(struct perf_state *state, struct perf_process *process);
void perf_free_processes(struct perf_state *state);

// mapped_files.c. It has to be told of all mappings before it is asked for the first binary.
void perf_note_mapping(struct perf_state *state, const struct perf_mapping *mapping);
// One that has no names unless it is known to be the file that was mapped.
struct code *perf_binary(struct perf_state *state, const struct perf_mapping *mapping);
void perf_free_binaries(struct perf_state *state);

// kernel.c
#define PERF_KERNEL_PATH "[kernel.kallsyms]"
bool perf_kernel_is_running(const struct perf_state *state);
// NULL if it has none.
const char *perf_kernel_name(struct perf_state *state, uint64_t address);

// stacks.c. Gives the builder's index.
uint32_t perf_stack(struct perf_state *state, struct perf_process *process, const struct perf_sample *sample,
                    unsigned cpu_mode);
bool perf_is_of_this_architecture(const struct perf_file *file);
