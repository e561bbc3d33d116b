// The processes and threads of a recording, and what the pipeline offers to its sources.
#pragma once

#include "base/containers/bytes.h"
#include "sampler/names/names.h"
#include "sampler/pipeline/deep_stacks.h"
#include "sampler/pipeline/jit.h"
#include "sampler/pipeline/processes.h"
#include "sampler/pipeline/runtime_reader.h"
#include "sampler/pipeline/scripts.h"
#include "sampler/pipeline/setup.h"
#include "sampler/pipeline/source.h"
#include "sampler/pipeline/unsampled.h"
#include "sampler/target/files.h"
#include "unwind/walk.h"

#define DRAIN_INTERVAL (10 * MILLISECOND)

// One step of a stack from its root, and the log's id for the stack so far.
struct path_step {
	uint64_t place;
	uint32_t stack;
};

struct thread {
	struct process *process;
	struct log_thread logged; // owns its name
	int task;                 // its id in /proc, which differs from its own in another pid namespace
	uint32_t slot;            // in the channel, from 1
	uint64_t stack_top;
	bool has_begun;      // a source has reported it
	bool is_unannounced; // it was found in /proc instead
	bool has_clock, began_on_tick, named_by_runtime;
	bool was_missing; // from /proc, when that was last listed
	uint64_t last_active, name_checked;
	ARRAY(struct path_step) path; // its latest stack, most of which the next one will share
	struct deep_stack deep;
	struct script_thread script;
	size_t held_count;
	const struct wait_cause *wait; // the one that it was last seen in, unless it has been seen to run since
	struct wakeup wakeup;          // the first since that began, if its time says so
	uint32_t own_tid;              // see parties.c
	uint64_t robust_list;          // the same
	void *of_source[MOST_SOURCES];
};

// What the collector has made of a shared_region.
struct known_region {
	uint32_t id, outer;
	uint64_t count, elapsed;
	uint64_t count_before, elapsed_before; // in earlier logs
	bool is_logged;
};

struct pauses {
	uint64_t counted_until;
	uint64_t changes[16]; // the times of the latest
	size_t change_count;
	bool is_paused;
};

// Readings of the CPU clock of a process's first thread. See start_up.c.
struct start_up {
	bool is_known; // the time between the next two is start-up that nothing has sampled
	uint64_t from, until;
	uint64_t agent_began; // 0 unless it has an agent since exec
	bool follows_ring;
};

struct process {
	struct collector *collector;
	size_t index; // among the collector's
	uint32_t id, run;
	int pid;
	int parent; // 0 if unknown
	char name[THREAD_NAME_SIZE];
	char *command; // NULL until it is known
	uint64_t began;
	uint64_t
	    sampled_until;  // without an agent; one that the collector heard of late has samples of that time too
	bool is_adopted;    // it was running before it `began`
	uint64_t loaded_by; // if it is adopted, the date after which a change to a script may not have reached it
	bool has_other_pids, is_kernel_thread;
	bool reports_code;        // through its agent
	bool needs_prompt_drains; // it has code that can be named only soon after a sample
	bool has_unread_notices;  // its channel could not be read to the end
	bool is_executing;        // exec has begun, so its threads and code may be gone
	struct channel *channel;  // NULL without an agent
	struct space space;
	struct rule_cache rules;
	struct fallback *fallback; // NULL in a recording
	struct jit jit;
	struct script_process script;
	ARRAY(struct held_sample *) held;
	struct map threads; // by tid
	struct map handle_uses;
	struct map unannounced; // threads, when /proc was last listed
	uint64_t maps_read;
	clockid_t cpu_clock;
	uint64_t cpu_seen, cpu_before_exec, sampled_since_seen;
	struct start_up start_up;
	uint64_t cpu_counted_from; // if it was adopted
	uint64_t welcomed, pause_asked_at, time_paused;
	uint64_t agent_start, agent_end; // the code of the preloaded library
	ARRAY(struct known_region) regions;
	uint32_t own_pid; // see parties.c
	void *of_source[MOST_SOURCES], *of_runtime[MOST_RUNTIME_READERS];
};

// What a source has seen of one thread at one moment.
struct observation {
	uint64_t time;
	uint64_t counts[MOST_GROUPED_EVENTS]; // its weight, and those of the other events
	struct registers registers;           // none is known if it is not in user code
	struct stack_memory memory;
	bool starts_at_call;           // the PC is a return address
	bool is_io_worker;             // a thread of the kernel's, which has no registers or stack
	bool is_start_up;              // exec and the dynamic loader, of which only the time is known
	bool stack_goes_on;            // beyond the kernel's copy
	bool copy_is_short;            // the kernel met the stack's end, or a page that is not in memory
	bool ignores_pauses;           // no handler has checked, although the process has an agent
	uint64_t exact_pc;             // 0 if unknown
	const uint64_t *kernel_frames; // innermost first
	size_t kernel_frame_count;
	struct frame_chain chain;
	struct script_sample script;
	const uint8_t *listed_frames; // in place of registers: addresses, innermost first, and not aligned
	size_t listed_frame_count;
	uint32_t region;             // its index in the channel
	struct heap_site *heap_site; // for an allocation, which has no weight
};

// A parent's address space, kept until its child says hello.
struct fork_snapshot {
	uint64_t token, time;
	struct space space;
	uint64_t agent_start, agent_end;
};

struct collector {
	struct collector_setup setup; // its options are the copy below
	struct options options;
	const struct trace_settings *trace_settings; // which the program can change
	ARRAY(struct source *) sources;
	const struct runtime_reader *const *runtime_readers; // ends with NULL

	struct log_info info;
	struct log *log;
	int failure;
	uint64_t totals[TOTAL_COUNT], totals_of_earlier_logs[TOTAL_COUNT];
	uint64_t start, logged_since_flush, last_flush, last_review, samples;
	uint64_t last_notice;
	uint64_t last_urgent;         // when a process last needed the collector at once
	uint64_t flush_due;           // a source sets this to have a flush by then
	uint64_t events_logged_until; // the runtime's, for a collector in the program
	struct pauses pauses;

	ARRAY(struct process *) processes;
	struct map processes_by_pid;
	uint32_t last_process_id, last_thread_id, last_region_id, run;
	bool has_had_agent;
	bool samples_each_cpu;       // and not each thread
	bool samples_kernel_threads; // in processes without an agent
	ARRAY(struct fork_snapshot) snapshots;
	struct unsampled unsampled;

	struct files files;
	struct names *names;
	struct scripts scripts;
	size_t held_size;
	ARRAY(struct frame) frames;
};

// totals.c
void collector_totals_of_log(const struct collector *collector, uint64_t totals[TOTAL_COUNT]);
void collector_count_pmu_time(struct collector *collector, uint64_t wanted, uint64_t granted);

// sources.c
void sources_start(struct collector *collector, const struct source_operations *const *table, size_t count);
// Has every source hand on what it has.
void sources_drain(struct collector *collector);
// Returns the earliest of their deadlines.
uint64_t sources_poll(struct collector *collector);
void sources_finish(struct collector *collector, uint64_t now);

// processes.c
struct process *collector_find_process(const struct collector *collector, int pid);
void process_log(const struct process *process);
// From words that each end with NUL. Of a long one it keeps both ends. The caller frees it.
char *command_from_words(const char *words, size_t size);
// Takes it over.
void process_set_command(struct process *process, char *command);
// Returns false if the process is gone.
bool process_count_cpu_time(struct process *process);
// `successor` is the program that it has executed, or NULL.
void process_end(struct process *process, bool is_gone, uint64_t time, struct process *successor);
void processes_drop_snapshots(struct collector *collector, uint64_t before);

// pauses.c
// Applies the pauses that the programs have asked for.
void pauses_follow(struct collector *collector);
void pauses_welcome(struct process *process);
// Whether a sample has to be left out.
bool pauses_cover(const struct process *process, const struct observation *sample);

// regions.c. An id is the log's, or 0.
uint32_t regions_id(struct process *process, uint32_t index);
uint32_t regions_id_of_thread(struct thread *thread);
// Logs the counts that have changed.
void regions_update(struct process *process);
// For a new log.
void regions_restart(struct process *process);

// threads.c
struct thread *thread_get(struct process *process, uint32_t tid, uint64_t time);
// For a process without an agent.
struct thread *thread_adopt(struct process *process, int tid, uint64_t time, const char *name);
// Before its first name.
void thread_set_handle(struct thread *thread, uint64_t handle);
void thread_rename(struct thread *thread, const char *name);
// Returns false unless a runtime reader has a name for it.
bool thread_name_by_runtime(struct thread *thread);
// `cpu_time` is 0 if unknown.
void thread_end(struct thread *thread, uint64_t time, uint64_t cpu_time);
void threads_end_all(struct process *process, uint64_t time);
// Follows changes of name, and finds threads that came or went unannounced.
void threads_refresh(struct process *process, uint64_t now);

// parties.c: the threads and processes that a program's memory refers to.
// By the id that it has in its own pid namespace. NULL if there is none.
struct thread *thread_by_own_id(struct process *process, uint32_t tid);
uint32_t process_own_pid(struct process *process);
// Whether a pthread_t, or the address of a field behind one, is this thread's.
bool thread_has_handle(struct thread *thread, uint64_t address);
struct wait_party party_of_thread(enum wait_relation relation, const struct thread *thread);
// For a wait on the async task at this position. See sampler/sources/awaits.
struct wait_party party_of_task(const struct process *process, uint32_t position);
// Names the thread too, if there is only one.
struct wait_party party_of_process(enum wait_relation relation, const struct collector *collector, int pid);
// NULL unless the party is one thread of the recording.
struct thread *thread_of_party(const struct collector *collector, const struct wait_party *party);

// program_memory.c
// Fails unless all of it could be read.
bool thread_read_memory(const struct thread *thread, uint64_t address, void *bytes, size_t size);
// The symbol as the file spells it, or the name of generated code, or "".
const char *process_symbol_of_frame(const struct process *process, const struct frame *frame);
// Of a library or program whose file name starts so. NULL if none is loaded.
const struct code_range *process_find_module(const struct process *process, const char *start_of_name);
// The dynamic program's own module, or NULL.
const struct code_range *process_find_program(const struct process *process);
// The module that has the address among its data, or NULL.
const struct code_range *process_module_of_data(const struct process *process, uint64_t address);

// samples.c
// Logs an observation of a running thread.
void samples_take(struct thread *thread, const struct observation *observation);
// The same for an allocation, which goes to `allocation_walked` in place of the log.
void samples_take_allocation(struct thread *thread, const struct observation *observation);
// For a source that learns a sample's weight only later: samples_walk, then stacks_intern, then samples_log. A
// walk lasts until the next.
struct walk samples_walk(struct thread *thread, const struct observation *observation);
// Where a walk has ended in code that no one has reported yet, or 0.
uint64_t samples_unknown_address(const struct walk *walk);
void samples_log(struct collector *collector, const struct log_sample *sample);
// Logs the held samples whose code is known by now, and those from before that time as they are.
void samples_retry(struct process *process, uint64_t give_up_before);
// Logs all of its held samples, before it is freed.
void samples_release(struct thread *thread);

// start_up.c
// `before` had the pid until now, or is NULL. `cpu_time` is as in struct process_start.
void start_up_note_beginning(struct process *process, const struct process *before, uint64_t cpu_time);
// For one that the ring engine takes, perhaps while it is still being loaded.
void start_up_note_adoption(struct process *process);
// For the first thread that an agent announces.
void start_up_log(struct thread *thread);

// stacks.c
struct walk stacks_walk(struct process *process, const struct observation *seen);
// These change the latest walk.
void stacks_correct_skid(struct process *process, struct walk *walk, uint64_t exact_pc);
void stacks_add_kernel(struct collector *collector, struct walk *walk, const uint64_t *addresses, size_t count);
// Interns the latest walk, and counts how it ended.
uint32_t stacks_intern(struct thread *thread, const struct walk *walk);
// The same without counting, and for frames of any time: those whose code has gone since are unknown.
uint32_t stacks_intern_frames(struct thread *thread, const struct walk *walk);
// Drops the ids of stacks and frames, when the log has.
void stacks_forget_ids(struct collector *collector);
