#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "sampler/protocol/program_kind.h"

#define HELLO_KEPT_FOR (10 * SECOND)
#define BRIEFEST_LISTED (600 * MILLISECOND)
enum { MOST_EXPECTED = 16384 };

void collector_add_unsampled(struct collector *collector, int pid, const char *name, const char *reason)
{
	map_put(&collector->unsampled.last_hello, (uint64_t)pid, 0, clock_now());
	log_process(collector->log, &(struct log_process){++collector->last_process_id, (uint32_t)pid, name, reason,
	                                                  collector->run});
	collector->unsampled.count++;
}

void unsampled_expect(struct collector *collector, int pid, uint64_t time, const char *program,
                      bool keeps_agent)
{
	if (collector->unsampled.expected.count == MOST_EXPECTED)
		return;
	char *path = must_strndup(program, PATH_MAX);
	bool needs_ring = collector->setup.ring && program_needs_ring(program_kind_of(path));
	array_push(&collector->unsampled.expected, {pid, time, keeps_agent, false, needs_ring, path});
}

void collector_expect_process(struct collector *collector, int pid, const char *program)
{
	unsampled_expect(collector, pid, 0, program, true);
}

void unsampled_cancel(struct collector *collector, int pid)
{
	for (size_t i = collector->unsampled.expected.count; i > 0; i--) {
		if (collector->unsampled.expected.items[i - 1].pid == pid) {
			free(collector->unsampled.expected.items[i - 1].program);
			array_remove(&collector->unsampled.expected, i - 1);
			return;
		}
	}
}

static char *reason_for(const struct expected_process *process)
{
	enum program_kind kind = program_kind_of(process->program);
	const char *reason = program_describe(kind);
	if (program_needs_ring(kind))
		return must_format("%s, and %s", reason,
		                   process->needs_ring ? "it ended before the ring engine could attach"
		                                       : "the ring engine was refused or turned off");
	return must_strdup(reason           ? reason
	                   : process->cause ? process->cause
	                   : process->keeps_agent
	                       ? "it died while starting, or its agent could not reach sonde from its namespace"
	                       : "its environment lacks sonde's variables, or it could not load the agent");
}

// Whether the expectation is over, one way or the other.
static bool settle(struct collector *collector, struct expected_process *process, bool is_last)
{
	if (map_get(&collector->unsampled.last_hello, (uint64_t)process->pid, 0) > process->time) {
		// Then its time is counted from its beginning.
		collector->totals[TOTAL_CPU_USED] -= process->cpu_seen;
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
	// Such as the helper that a sanitizer makes at exit.
	if (process->cause && clock_now() - process->found < BRIEFEST_LISTED &&
	    process->cpu_seen < collector->totals[TOTAL_CPU_USED] / 10)
		return true;
	char *reason = reason_for(process);
	collector_add_unsampled(collector, process->pid, text_file_name(process->program), reason);
	free(reason);
	return true;
}

void unsampled_review(struct collector *collector, uint64_t now, bool is_last)
{
	size_t kept = 0;
	array_each (process, &collector->unsampled.expected) {
		if (settle(collector, process, is_last))
			free(process->program);
		else
			collector->unsampled.expected.items[kept++] = *process;
	}
	collector->unsampled.expected.count = kept;

	struct map recent = {0};
	map_each (entry, &collector->unsampled.last_hello)
		if (!is_last && entry->value + HELLO_KEPT_FOR > now)
			map_put(&recent, entry->key, 0, entry->value);
	map_free(&collector->unsampled.last_hello);
	collector->unsampled.last_hello = recent;
}
