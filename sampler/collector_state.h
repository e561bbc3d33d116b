// What the files of the collector share.
#pragma once

#include "base/containers/bytes.h"
#include "sampler/collector.h"
#include "sampler/jit/jit.h"
#include "sampler/sources/counters/counters.h"
#include "sampler/sources/runtime_events/tracing.h"
#include "sampler/sources/wait_poller/poller.h"
#include "sampler/stacks/deep_stacks.h"
#include "sampler/stacks/names.h"
#include "sampler/target/files.h"
#include "unwind/walk.h"

// For how long naming may hold up the rings.
#define NAMING_SLICE (2 * MILLISECOND)

// One step of a stack from its root, and the log's id for the stack so far.
struct path_step {
	uint64_t place;
	uint32_t stack;
};

struct thread {
	struct process *process;
	struct log_thread logged; // owns its name
	int task;                 // its id in /proc, which differs from its own in another pid namespace
	uint64_t stack_top;
	bool has_begun;   // an agent has reported it
	bool is_stranger; // it was found in /proc instead
	bool has_clock, began_on_tick;
	uint32_t slot; // the agent's, from 1
	bool is_io_worker;
	uint64_t cpu_time_logged; // for such a one
	bool named_by_runtime;
	bool was_missing; // from /proc, at the last look there
	uint64_t last_active, name_checked;
	ARRAY(struct path_step) path; // its latest stack, most of which the next one will share
	struct watch *watch;
	struct map sources; // of the ring engine, by CPU
	struct deep_stack deep;
	size_t held_count;
};

// What the collector has made of a shared_region.
struct known_region {
	uint32_t id, outer;
	uint64_t count, elapsed, count_before, elapsed_before; // the last two are in earlier logs
	bool is_logged;
};

struct pauses {
	uint64_t counted_until;
	uint64_t changes[16]; // the times of the latest
	size_t change_count;
	bool is_paused;
};

struct process {
	struct collector *collector;
	uint32_t id, run;
	int pid;
	char name[THREAD_NAME_SIZE];
	uint64_t began;
	uint64_t sampled_by_ring_until; // an agent that the collector heard of late has samples of that time too
	bool has_other_pids;
	bool has_io_workers;
	bool reports_code;       // through its agent
	bool is_held_up;         // its ring could not be read to the end
	bool is_executing;       // exec has begun, so its threads and code may be gone
	struct channel *channel; // NULL without an agent
	struct space space;
	struct rule_cache rules;
	struct jit jit;
	ARRAY(struct held_sample *) held;
	struct map threads; // by tid
	struct map handle_uses;
	struct map strangers; // unannounced threads at the last look in /proc
	uint64_t maps_read, drained_at, periods_claimed;
	clockid_t cpu_clock;
	uint32_t lost_before_message;
	uint64_t sampled_since_seen;
	uint64_t cpu_seen, cpu_before_exec;
	uint64_t dropped_by_limit, dropped_ring_full, notices_lost,
	    threads_moved_to_tick; // as far as they are in the totals
	uint64_t counted_ticks[2];
	uint64_t welcomed, pause_asked_at, time_paused, cpu_paused, time_on_tick;
	uint64_t agent_start, agent_end; // the code of the preloaded library
	ARRAY(struct known_region) regions;
	ARRAY(char *) notes; // for later logs
};

struct raw_sample {
	uint64_t time;
	uint64_t counts[MOST_GROUPED_EVENTS]; // the first is its weight
	struct registers registers;           // none is known if it is not in user code
	struct stack_memory memory;
	bool stack_goes_on; // beyond the ring engine's copy
	bool copy_is_short; // the kernel met the stack's end, or a page that is not in memory
	uint64_t exact_pc;  // 0 if unknown
	const uint64_t *kernel_frames;
	size_t kernel_frame_count;
	uint32_t region; // its index in the channel
};

// A parent's address space, kept until its child says hello.
struct fork_snapshot {
	uint64_t token, time;
	struct space space;
	uint64_t agent_start, agent_end;
};

struct expected_process {
	int pid;
	uint64_t time;
	bool keeps_agent;
	bool is_gone;
	bool needs_ring; // and has not been tried with it
	char *program;
	// For one that no agent announced.
	const char *cause;
	clockid_t cpu_clock;
	uint64_t found, cpu_seen;
};

struct collector {
	struct options options;
	bool in_process, is_watched, starts_late;
	int root_pid;
	struct log_info info; // its texts are the caller's
	struct log *log;
	int failure;
	uint64_t totals[TOTAL_COUNT], totals_before[TOTAL_COUNT]; // the second are those of earlier logs
	struct pauses pauses;
	uint64_t start_since_boot; // rounded down, as /proc has a thread's
	uint64_t start, logged_since_flush, last_drain, last_flush, last_upkeep, samples;

	ARRAY(struct process *) processes;
	uint32_t last_process_id, last_thread_id, last_region_id, run;
	ARRAY(struct fork_snapshot) snapshots;
	struct files files;
	struct names *names;
	size_t held_size;
	bool (*keeps_waiting)(const char *path, uint64_t waited);
	struct watcher watcher;
	const struct trace_settings *trace_settings;
	struct tracing *tracing; // NULL unless it runs in the program
	uint64_t traced_until;
	struct counters counters;
	void (*read_runtime_counters)(struct counter_sink *sink);
	struct ring *ring;
	uint64_t renewal_began, renewal_ended, next_renewal; // of the ring's events
	bool has_lost_records, has_had_agent;

	ARRAY(struct expected_process) expected;
	struct map last_hello;  // by pid
	struct map descendants; // at the last search
	uint64_t last_search;
	uint64_t unsampled_processes;

	ARRAY(struct frame) frames;
	bytes_t notice; // a private copy of the one being read
};

// collector.c. The first returns the most that any one channel held, or the equivalent of the samples against
// their limit.
uint32_t collector_drain(struct collector *collector);
// Those of the present log.
void collector_totals(const struct collector *collector, uint64_t totals[TOTAL_COUNT]);
// Drops the ids of stacks and frames, when the log has.
void collector_forget_ids(struct collector *collector);
void collector_count_pmu_time(struct collector *collector, uint64_t wanted, uint64_t granted);

// processes.c
struct process *collector_find_process(const struct collector *collector, int pid);
void process_log(const struct process *process);
// Returns false if the process is gone.
bool process_count_cpu_time(struct process *process);
// `successor` is the program that it has executed, or NULL.
void process_end(struct process *process, bool is_gone, uint64_t time, struct process *successor);
void processes_drop_snapshots(struct collector *collector, uint64_t before, uint64_t now);

// pauses.c. The first takes note of what the programs have asked for.
void pauses_follow(struct collector *collector);
void pauses_welcome(struct process *process);
// Whether a sample of that time has to be left out.
bool pauses_cover(const struct process *process, uint64_t time);

// regions.c. The first two give the log's id, or 0.
uint32_t regions_id(struct process *process, uint32_t index);
uint32_t regions_id_of_thread(struct thread *thread);
// Logs the counts that have changed.
void regions_update(struct process *process);
// For a new log.
void regions_restart(struct process *process);

// ring/intake.c. The first returns how many records were waiting.
size_t intake_drain(struct collector *collector);
void intake_retune(struct collector *collector);
void intake_review(struct collector *collector, uint64_t now);
void intake_finish(struct collector *collector);

// threads.c
struct thread *thread_get(struct process *process, uint32_t tid, uint64_t time);
// Before its first name.
void thread_set_handle(struct thread *thread, uint64_t handle);
void thread_rename(struct thread *thread, const char *name);
// `cpu_time` is 0 if unknown.
void thread_end(struct thread *thread, uint64_t time, uint64_t cpu_time);
void threads_end_all(struct process *process, uint64_t time);
// Adds or removes the watches, as the mode and the pauses now have it.
void threads_follow_watching(struct process *process, uint64_t time);
// Follows changes of name, and finds threads that came or went unannounced.
void threads_refresh(struct process *process, uint64_t now);

// io_workers.c. The first says whether a new thread is one.
bool io_workers_adopt(struct thread *thread);
void io_workers_poll(struct process *process);

// messages.c. Returns how many bytes were waiting.
uint32_t process_drain(struct process *process, bool is_gone);

// samples.c
void samples_take(struct thread *thread, const struct raw_sample *sample);
// For one whose stack the program has listed itself, innermost first. The addresses need not be aligned.
void samples_take_listed(struct thread *thread, const struct raw_sample *sample, const uint8_t *addresses,
                         size_t count);
// Logs the held samples whose code is known by now, and those from before that time as they are.
void samples_retry(struct process *process, uint64_t give_up_before);
// Logs all of its held samples, before it is freed.
void samples_release(struct thread *thread);

// stacks.c
struct walk stacks_walk(struct process *process, const struct registers *registers,
                        const struct stack_memory *memory);
struct walk stacks_from_addresses(struct process *process, const uint8_t *addresses, size_t count);
// These two change the latest walk. `exact_pc` is 0 if unknown, and the kernel's frames are innermost first.
void stacks_correct_skid(struct process *process, struct walk *walk, uint64_t exact_pc);
void stacks_add_kernel(struct collector *collector, struct walk *walk, const uint64_t *addresses, size_t count);
// Interns the latest walk, and counts how it ended.
uint32_t stacks_intern(struct thread *thread, const struct walk *walk);
uint32_t stacks_of_io_worker(struct thread *thread);
void collector_log_sample(struct collector *collector, const struct log_sample *sample);

// descendants.c. Expects the processes in the tree that nothing has told of.
void descendants_search(struct collector *collector, uint64_t now);

// unsampled.c
void unsampled_expect(struct collector *collector, int pid, uint64_t time, const char *program,
                      bool keeps_agent);
void unsampled_cancel(struct collector *collector, int pid);
// Gives the ring engine the programs that can have no agent, once they run.
void unsampled_follow(struct collector *collector);
// Lists the programs that will not say hello any more.
void unsampled_review(struct collector *collector, uint64_t now, bool is_last);
