#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "pmu/events/event.h"
#include "sampler/pipeline/state.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/program_kind.h"

// Attaching too soon costs the program only a second set of interrupts, for a moment.
#define WAIT_FOR_AGENT (100 * MILLISECOND)
#define WAIT_FOR_EXEC (5 * MILLISECOND)
#define BEGINNING_KEPT_FOR (10 * SECOND)
#define BRIEFEST_LISTED (600 * MILLISECOND)
#define LEAST_CPU_LISTED (20 * MILLISECOND)
enum { MOST_EXPECTED = 16384, MOST_NOTES = 6 };

struct expected_process *unsampled_expect(struct collector *collector, int pid, uint64_t time,
                                          const char *program, const char *cause)
{
	__auto_type expected = &collector->unsampled.expected;
	collector->unsampled.may_hide_processes |= cause && !collector->setup.ring;
	if (expected->count == MOST_EXPECTED)
		return NULL;
	array_push(expected, {pid, time, clock_now() + (cause ? WAIT_FOR_EXEC : WAIT_FOR_AGENT),
	                      must_strndup(program, PATH_MAX), cause ? must_strdup(cause) : NULL});
	return &expected->items[expected->count - 1];
}

void unsampled_missed(struct collector *collector, int pid, const char *program, const char *cause)
{
	struct expected_process *process = unsampled_expect(collector, pid, UINT64_MAX, program, cause);
	if (process)
		*process =
		    (struct expected_process){pid, UINT64_MAX, 0, process->program, process->cause, .is_gone = true};
}

void collector_expect_process(struct collector *collector, int pid, const char *program)
{
	unsampled_expect(collector, pid, 0, program, program_describe(program_kind_of(program)));
}

void collector_add_without_agent(struct collector *collector, int pid, const char *name, const char *cause)
{
	const struct process *known = collector_find_process(collector, pid);
	uint64_t now = clock_now();
	map_put(&collector->unsampled.last_began, (uint64_t)pid, 0, now);
	if (!known || known->channel)
		unsampled_expect(collector, pid, now, name, cause);
}

static void release(struct expected_process *process)
{
	free(process->program);
	free(process->cause);
	free(process->refusal);
}

void unsampled_cancel(struct collector *collector, int pid)
{
	for (size_t i = collector->unsampled.expected.count; i > 0; i--) {
		if (collector->unsampled.expected.items[i - 1].pid == pid) {
			release(&collector->unsampled.expected.items[i - 1]);
			array_remove(&collector->unsampled.expected, i - 1);
			return;
		}
	}
}

static bool has_begun(const struct collector *collector, const struct expected_process *process)
{
	return map_get(&collector->unsampled.last_began, (uint64_t)process->pid, 0) > process->time;
}

static bool has_link_variable(int pid)
{
	char path[64], *entry = NULL;
	size_t size = 0;
	snprintf(path, sizeof path, "/proc/%d/environ", pid);
	FILE *file = fopen(path, "re");
	bool has = !file;
	while (!has && getdelim(&entry, &size, 0, file) > 0)
		has = strncmp(entry, LINK_VARIABLE "=", sizeof LINK_VARIABLE) == 0;
	free(entry);
	if (file)
		fclose(file);
	return has;
}

// What /proc shows of why a process has no agent, or NULL.
static const char *find_cause(int pid)
{
	char path[64];
	struct task_status status;
	snprintf(path, sizeof path, "/proc/%d/exe", pid);
	enum program_kind kind = program_kind_of(path);
	if (!program_can_have_agent(kind) || kind == PROGRAM_UNKNOWN)
		return program_describe(kind);
	if (!has_link_variable(pid))
		return program_describe(PROGRAM_WITHOUT_VARIABLES);
	if (read_task_status(pid, 0, &status) && status.has_only_forked)
		return "no agent started in it after its fork";
	snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
	return access(path, F_OK) == 0 && !is_same_file(path, "/proc/self/ns/net")
	           ? "it is in another network namespace with a /tmp of its own"
	           : NULL;
}

static bool has_ended(int pid)
{
	struct task_status status;
	return !read_task_status(pid, 0, &status) || status.is_exiting;
}

// Adopting a process can add to the list, so the item is found by its index.
static void attach(struct collector *collector, size_t index)
{
	struct expected_process *process = &collector->unsampled.expected.items[index];
	struct follow_request request = {process->pid};
	bool attaches = scope_attaches(&collector->setup.scope);
	char maps[2];
	process->attach_at = 0;
	// A pid that no search found is the word of the program, which may have fewer rights than sonde has.
	if (!process->found && !process_descends_from(process->pid, getpid()))
		return;
	const char *cause = process->cause || attaches ? NULL : find_cause(process->pid);
	if (cause)
		process->cause = must_strdup(cause);
	sources_call(collector, on.follow, &request);
	// Waits can be seen without perf_event.
	if (attaches && !collector->setup.ring)
		request.is_granted = read_small_file(maps, sizeof maps, "/proc/%d/maps", process->pid) ||
		                     event_target_fail(EACCES, &request.refusal);
	if (request.is_granted)
		collector_adopt_process(collector, process->pid);
	else if (*request.refusal.text && !has_ended(process->pid))
		process->refusal = must_strdup(request.refusal.text);
}

void unsampled_attach(struct collector *collector, uint64_t now)
{
	for (size_t i = 0; i < collector->unsampled.expected.count; i++) {
		const struct expected_process *process = &collector->unsampled.expected.items[i];
		if (process->attach_at && now >= process->attach_at && !has_begun(collector, process))
			attach(collector, i);
	}
}

static char *reason_for(const struct collector *collector, const struct expected_process *process)
{
	const char *no_ring = collector->setup.ring ? NULL : collector->setup.why_no_ring;
	if (process->refusal && process->cause == NULL)
		return must_strdup(process->refusal);
	if (process->refusal && strcmp(process->cause, program_describe(PROGRAM_SETUID)) == 0)
		return must_format("%s, so that only root may sample it; run sonde with sudo", process->cause);
	if (process->refusal)
		return must_format("%s, and the ring engine failed: %s", process->cause, process->refusal);
	if (!process->cause && !process->found)
		return must_strdup("it ended before its agent had started");
	return must_format("%s, and %s", process->cause ? process->cause : "its agent did not report to sonde",
	                   no_ring ? no_ring : "it ended before the ring engine could attach");
}

static void note_ring(struct collector *collector, const struct expected_process *process)
{
	char *note = must_format(
	    "the ring engine sampled %s, since %s%s%s", text_file_name(process->program), process->cause,
	    collector->samples_kernel_threads ? "" : "; it sees no time in the kernel",
	    collector->options.mode == MODE_EVENT ? "; a process with fewer events than a period gives no sample"
	                                          : "");
	struct text_key key = map_key_of_text(note, 0);
	if (collector->unsampled.notes.count < MOST_NOTES)
		map_put(&collector->unsampled.notes, key.key, key.subkey, 1);
	if (map_get(&collector->unsampled.notes, key.key, key.subkey))
		log_note(collector->log, note);
	free(note);
}

// Whether the expectation is over, one way or the other.
static bool settle(struct collector *collector, struct expected_process *process, bool is_last)
{
	if (has_begun(collector, process)) {
		// Then its time is counted from its beginning.
		collector->totals[TOTAL_CPU_USED] -= process->cpu_seen;
		// One that a search found may only have been slow to start its agent.
		if (process->cause && process->time && !process->found && collector->setup.ring)
			note_ring(collector, process);
		return true;
	}
	uint64_t used = process->cpu_clock ? clock_read(process->cpu_clock) : 0;
	collector->totals[TOTAL_CPU_USED] += saturating_sub(used, process->cpu_seen);
	process->cpu_seen = max_u64(used, process->cpu_seen);
	// Its hello may still be in the socket when it is first seen to be gone.
	if (!is_last && !process->is_gone) {
		process->is_gone = kill(process->pid, 0) && errno == ESRCH;
		return false;
	}
	// Such as a sandbox's init, or the helper that a sanitizer makes at exit.
	bool has_waits = collector->options.mode == MODE_WALL && clock_now() - process->found >= BRIEFEST_LISTED;
	if (process->found && !process->refusal && !has_waits &&
	    process->cpu_seen <= max_u64(collector->totals[TOTAL_CPU_USED] / 100, LEAST_CPU_LISTED))
		return true;
	char *reason = reason_for(collector, process);
	log_process(collector->log,
	            &(struct log_process){++collector->last_process_id, (uint32_t)process->pid,
	                                  text_file_name(process->program), reason, collector->run});
	collector->unsampled.count++;
	free(reason);
	return true;
}

static void forget_times_before(struct map *times, uint64_t limit)
{
	struct map recent = {0};
	map_each (entry, times)
		if (entry->value > limit)
			map_put(&recent, entry->key, 0, entry->value);
	map_free(times);
	*times = recent;
}

void unsampled_review(struct collector *collector, uint64_t now, bool is_last)
{
	size_t kept = 0;
	array_each (process, &collector->unsampled.expected) {
		if (settle(collector, process, is_last))
			release(process);
		else
			collector->unsampled.expected.items[kept++] = *process;
	}
	collector->unsampled.expected.count = kept;

	forget_times_before(&collector->unsampled.last_began,
	                    is_last ? UINT64_MAX : saturating_sub(now, BEGINNING_KEPT_FOR));
	forget_times_before(&collector->unsampled.sampled_until,
	                    is_last ? UINT64_MAX : saturating_sub(now, BEGINNING_KEPT_FOR));
}
