// A blocked thread is read by the wait poller, and a running one is sampled once by perf. A thread can change
// from one to the other at any time, so both are tried until one has worked.
//
// Without perf, a running thread gets no stack. A signal or ptrace would have its registers too, but either may
// arrive just as it enters a system call, which then fails or comes back short.
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "pmu/events/event.h"
#include "pmu/privileges.h"
#include "sampler/snapshot/steps.h"
#include "sampler/sources/awaits/single_listing.h"
#include "sampler/sources/perf_ring/perf_ring.h"
#include "sampler/sources/perf_ring/single_sample.h"
#include "sampler/sources/wait_poller/single_poll.h"

#define PAUSE (500 * MICROSECOND)
#define LONGEST_WAIT_FOR_CPU (500 * MILLISECOND)
#define LONGEST_WAIT_TO_BLOCK (10 * MILLISECOND)
// A thread that has run for this long without a sample is in the kernel.
#define MOST_CPU_WITHOUT_SAMPLE (10 * MILLISECOND)

enum { MOST_PROCESSES = 256 };

struct running_thread {
	struct thread *thread;
	struct single_sample sample;
	uint64_t asked_at, cpu_when_asked; // for its sample
	int failure;                       // of the last attempt to ask for one
	bool has_mapped_gaps;
};

struct visit {
	struct snapshot *snapshot;
	struct process *process;
	struct map programs;               // by pid; see program_of
	struct map read_threads;           // by tid
	ARRAY(struct thread *) unfollowed; // they have been read, but what they wait for has not
	ARRAY(struct running_thread) running;
	struct event clock;
	int refusal; // of perf_event
	uint64_t start;
	uint64_t last_progress; // when a thread was last done with
};

static uint64_t cpu_time_of(const struct thread *thread)
{
	struct task_files files = {thread->process->pid, thread->task, -1, -1};
	struct schedule schedule = {0};
	return task_read_schedule(&files, &(int){0}, &schedule) ? schedule.running : 0;
}

// Code that a runtime has generated since the last look may be running already.
static void read_jit_files(struct process *process)
{
	jit_read(process);
	jit_apply_until(process, UINT64_MAX);
}

// Fails if another sample would give a longer stack.
static bool log_record(struct running_thread *running, const struct ring_record *record)
{
	struct thread *thread = running->thread;
	const struct registers *registers = &record->sample.registers;
	struct observation seen = {
	    .time = record->time,
	    .registers = *registers,
	    .memory = {{{registers->value[REGISTER_SP], record->sample.stack_size, record->sample.stack}}},
	    // The first is the PC.
	    .chain = {registers->value[REGISTER_FP], record->data + record->sample.kernel_frames + 1,
	              saturating_sub(record->sample.user_frames, 1)},
	};
	read_jit_files(thread->process);
	const struct script_stack *script = scripts_of_thread(thread, true);
	struct walk walk = samples_walk(thread, &seen);
	if (walk.end == WALK_PAST_COPY && !record->sample.stack_goes_on && !running->has_mapped_gaps) {
		deep_stack_map_gaps(thread, &seen);
		running->has_mapped_gaps = true;
		return false;
	}
	if (walk.end == WALK_PAST_COPY && record->sample.stack_goes_on)
		log_note(thread->process->collector->log,
		         "the kernel copies only the innermost 64 KB of a running thread's stack");
	scripts_splice(thread, &seen, script, &walk);
	snapshot_log(thread, STATE_RUNNING, stacks_intern(thread, &walk), NULL);
	return true;
}

// Takes over the reason. Returns true.
static bool give_up(struct visit *visit, struct thread *thread, enum thread_state state, char *reason)
{
	snapshot_log(thread, state, 0, NULL);
	array_push(&visit->snapshot->remarks, {thread->logged.tid, .why_no_stack = reason});
	return true;
}

static char *explain_failure(const struct visit *visit, int failure)
{
	struct error error;
	if (visit->refusal)
		error = event_explain_refusal(&visit->clock, visit->refusal);
	else if (failure == ENOMEM)
		fail(&error, "there is no locked memory left for perf's buffers; raise ulimit -l");
	else
		event_target_fail(failure, &error);
	return must_format("only perf_event can read a running thread without disturbing it: %s", error.text);
}

// Says whether the thread needs no further try.
static bool try_thread(struct visit *visit, struct running_thread *running)
{
	struct thread *thread = running->thread;
	struct ring_record *record = running->sample.control ? single_sample_take(&running->sample) : NULL;
	if (record) {
		bool is_logged = log_record(running, record);
		free(record);
		single_sample_close(&running->sample);
		if (is_logged)
			return true;
	} else if (single_poll(thread) ||
	           task_is_exiting(&(struct task_files){thread->process->pid, thread->task, -1, -1})) {
		return true;
	}
	if (!running->sample.control && !visit->refusal) {
		running->failure = single_sample_open(&running->sample, thread->task, !visit->clock.is_user_only);
		running->asked_at = clock_now();
		running->cpu_when_asked = cpu_time_of(thread);
	}
	// Locked memory comes free as the other threads are sampled.
	bool may_get_sample = !visit->refusal && (!running->failure || running->failure == ENOMEM);
	uint64_t since = running->sample.control ? running->asked_at
	                 : may_get_sample        ? visit->last_progress
	                                         : visit->start;
	bool is_late = clock_now() - since > (may_get_sample ? LONGEST_WAIT_FOR_CPU : LONGEST_WAIT_TO_BLOCK);
	if (!running->sample.control)
		return is_late && give_up(visit, thread, STATE_RUNNING, explain_failure(visit, running->failure));
	// Its sample may have come since that was looked for.
	bool has_run = saturating_sub(cpu_time_of(thread), running->cpu_when_asked) > MOST_CPU_WITHOUT_SAMPLE;
	if (!(has_run || is_late) || running->sample.control->data_head)
		return false;
	if (has_run && visit->clock.is_user_only)
		return give_up(
		    visit, thread, STATE_RUNNING,
		    must_strdup("it stays in the kernel, which this user may not sample; run sonde with sudo"));
	return is_late &&
	       give_up(visit, thread, STATE_RUNNABLE,
	               must_strdup("it got no CPU in half a second, and only then can it be read; try again"));
}

static void wait_for_running(struct visit *visit)
{
	visit->clock = (struct event){.name = "task-clock", .code = ring_clock(0, true).codes[0]};
	visit->refusal = event_try(&visit->clock, EVENT_SAMPLED);
	for (visit->start = visit->last_progress = clock_now(); visit->running.count;) {
		for (size_t i = visit->running.count; i > 0; i--) {
			if (try_thread(visit, &visit->running.items[i - 1])) {
				single_sample_close(&visit->running.items[i - 1].sample);
				array_push(&visit->unfollowed, visit->running.items[i - 1].thread);
				array_remove(&visit->running, i - 1);
				visit->last_progress = clock_now();
			}
		}
		if (visit->running.count)
			nanosleep(&(struct timespec){0, PAUSE}, NULL);
	}
	array_free(&visit->running);
}

static void log_blocked(struct snapshot *snapshot, struct thread *thread)
{
	struct wait_cause cause;
	struct task_status status;
	struct thread_remark remark = {thread->logged.tid};
	remark.has_run_since = !thread->wait->wait.cycle && thread->wait->wait.other.relation == RELATION_HOLDER &&
	                       single_poll_is_outdated(thread);
	uint32_t stack = single_poll_end(thread, &cause);
	snapshot_log(thread, STATE_BLOCKED, stack, &cause);
	remark.is_stopped =
	    read_task_status(thread->process->pid, thread->task, &status) && strchr("Tt", status.state);
	array_push(&snapshot->remarks, remark);
}

static const char *explain_missing_file(UNUSED void *context, UNUSED uint64_t address)
{
	return "this user can no longer open the file that was loaded; run sonde with sudo";
}

// It changes at an exec, and is 0 once the process has ended.
static uint64_t program_of(int pid)
{
	char vector[1024] = "";
	return read_small_file(vector, sizeof vector, "/proc/%d/auxv", living_thread(pid))
	           ? map_key_of_bytes(vector, sizeof vector, 0).key
	           : 0;
}

static struct process *add_process(struct visit *visit, struct collector *collector, int pid)
{
	map_put(&visit->programs, (uint64_t)pid, 0, program_of(pid));
	collector_adopt_process(collector, pid);
	struct process *process = collector_find_process(collector, pid);
	snapshot_prepare(process);
	read_jit_files(process);
	return process;
}

static void read_thread(struct visit *visit, struct thread *thread)
{
	map_put(&visit->read_threads, thread->logged.tid, 0, 1);
	if (single_poll(thread))
		array_push(&visit->unfollowed, thread);
	else
		array_push(&visit->running, {thread});
	// Debug information takes longest, so its thread gets to work at once.
	names_work(thread->process->collector->names, UINT64_MAX);
}

// Where only a process is known to be waited for, any of several threads could end the wait. A shell that runs
// sonde waits for that.
static bool may_follow(struct collector *collector, const struct wait_party *other)
{
	int pid = (int)other->pid;
	if (pid == getpid() || collector->processes.count >= MOST_PROCESSES ||
	    (!other->tid && count_threads(pid) != 1))
		return false;
	const char *obstacle = blocked_stacks_obstacle(living_thread(pid));
	if (obstacle) {
		char *note = must_format("the waits are not followed into process %d: %s", pid, obstacle);
		log_note(collector->log, note);
		free(note);
	}
	return !obstacle && process_has_memory(living_thread(pid));
}

// Reads the thread of another process that this one cannot go on without.
static void follow(struct visit *visit, struct thread *thread)
{
	struct collector *collector = thread->process->collector;
	const struct wait_party *other =
	    thread->wait && thread->wait->needs_other ? &thread->wait->wait.other : NULL;
	if (!other || !other->relation)
		return;
	if (!collector_find_process(collector, (int)other->pid)) {
		if (!may_follow(collector, other))
			return;
		add_process(visit, collector, (int)other->pid);
	}
	single_poll_find_other_thread(thread);
	struct thread *next = thread_of_party(collector, other);
	if (next && !map_get(&visit->read_threads, next->logged.tid, 0))
		read_thread(visit, next);
}

static void end_process(struct visit *visit, struct process *process)
{
	uint64_t program = program_of(process->pid);
	bool has_changed = program && program != map_get(&visit->programs, (uint64_t)process->pid, 0);
	if (process == visit->process)
		visit->snapshot->has_changed_program = has_changed;
	else if (has_changed)
		map_put(&visit->snapshot->left_out, (uint64_t)process->pid, 0, 1);
	map_each (entry, &process->threads)
		if (((struct thread *)entry->value)->wait)
			log_blocked(visit->snapshot, (struct thread *)entry->value);
	if (process == visit->process)
		awaits_log_once(process);
	snapshot_note_missing_files(process, explain_missing_file, NULL);
}

void snapshot_of_process(struct snapshot *snapshot, int pid)
{
	char command[1024];
	read_command_line(pid, command, sizeof command);
	struct collector *collector = snapshot_begin(snapshot, command);
	struct visit visit = {snapshot};
	visit.process = add_process(&visit, collector, pid);
	map_each (entry, &visit.process->threads)
		read_thread(&visit, (struct thread *)entry->value);
	while (visit.running.count || visit.unfollowed.count) {
		if (visit.running.count)
			wait_for_running(&visit);
		while (visit.unfollowed.count)
			follow(&visit, visit.unfollowed.items[--visit.unfollowed.count]);
	}
	single_polls_watch(collector);
	array_each (process, &collector->processes)
		end_process(&visit, *process);
	array_free(&visit.unfollowed);
	map_free(&visit.read_threads);
	map_free(&visit.programs);
	snapshot_end(snapshot, collector);
}
