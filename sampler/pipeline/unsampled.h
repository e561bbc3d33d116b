// Attaches to the processes that no source samples, or says why that failed.
#pragma once

#include "base/containers/map.h"
#include "base/system/clock.h"

struct collector;

struct expected_process {
	int pid;
	uint64_t time;      // any process of this pid that begins later is the one
	uint64_t attach_at; // 0 once that has been tried
	char *program;
	char *cause;   // why it has no agent, or NULL if that is not known
	char *refusal; // why attaching failed, or NULL
	bool is_gone;
	// For one that a search found.
	clockid_t cpu_clock;
	uint64_t found, cpu_seen;
};

struct unsampled {
	ARRAY(struct expected_process) expected;
	struct map last_began;    // by pid
	struct map sampled_until; // by pid, for the processes that have ended; see struct process
	struct map outside;       // the pids that have left the cgroup
	struct map notes;         // of programs that the ring engine took, by their text
	uint64_t last_search, count;
	bool may_hide_processes; // a program has run that nothing samples, and whose children no one tells of
};

// `cause` is NULL if an agent should turn up. Gives NULL if too many are expected.
struct expected_process *unsampled_expect(struct collector *collector, int pid, uint64_t time,
                                          const char *program, const char *cause);
// For one that has ended, and whose pid is that of another namespace.
void unsampled_missed(struct collector *collector, int pid, const char *program, const char *cause);
void unsampled_cancel(struct collector *collector, int pid);
// Attaches to those that are overdue.
void unsampled_attach(struct collector *collector, uint64_t now);
// Lists those that have ended unsampled.
void unsampled_review(struct collector *collector, uint64_t now, bool is_last);
