// `sonde record -- COMMAND` is three processes: a supervisor, its child the collector, and its child the
// program.
//
// The collector must be the program's ancestor to be allowed to read its memory. The supervisor stands in for
// the program towards the shell, and is still there to return its exit status and tell the user if the
// collector dies.
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>

#include "cli/common/child.h"
#include "cli/push/pusher.h"
#include "pmu/probe.h"
#include "sampler/collector.h"

// In memory that the supervisor and the collector share.
struct progress {
	_Atomic int program; // its pid, once it runs
	_Atomic bool has_ended;
	_Atomic int status;          // as wait gives it
	_Atomic bool is_impatient;   // the user has asked not to wait for daemons after all
	_Atomic bool is_interrupted; // by a signal that ends programs, so there is no further run
	_Atomic bool has_status_line;
	_Atomic uint64_t heartbeat;
	_Atomic uint64_t signalled[NSIG]; // when the collector last got each, which means that the whole group did
};

// control.c
struct control {
	const char *path; // NULL for none
	int fifo;
	bool has_created;
	char line[64];
	size_t length;
};

// Tells the user why it fails.
bool control_open(struct control *control);
// Without a collector, it only keeps writers from blocking.
void control_serve(struct control *control, struct collector *collector);
void control_close(struct control *control);

struct rotation {
	uint64_t interval, kept; // 0 for no rotation, and for all
	uint64_t due, written;
	char *present;
	ARRAY(char *) finished; // oldest first, if some are to be deleted
	struct pusher *pusher;
};

struct recording {
	struct options options;
	const char *log_name;
	char **command;
	struct scope scope; // in place of a command
	enum { ENGINE_AUTO, ENGINE_AGENT, ENGINE_RING } engine;
	events_t events;
	uint64_t period; // 0 unless asked for
	bool has_frequency, has_max_samples;
	uint64_t duration; // 0 for no limit
	uint64_t runs;
	bool waits_for_all, leaves_runtimes, is_for_top, starts_paused;
	struct control control;
	struct rotation rotation;
	struct push_target push;

	char program[PATH_MAX];
	char *agent, *option_text;
	int log_descriptor; // the first log's, to find it by at the end
	struct progress *progress;
	int supervisor;
	// What the program inherits, and sonde has had to change for itself.
	sigset_t inherited_mask, inherited_ignored;
	char **inherited_environment;
};

// engine.c
struct engine {
	bool uses_agent;
	bool offers_agent;         // at least to the programs that this one starts
	struct clock_choice clock; // the agent's
	struct ring *ring;         // beside an agent, for the programs that can have none; NULL without perf_event
	const char *why_no_ring;
	char *description;
};

// Settles the events too. Tells the user why it fails.
bool engine_choose(struct recording *recording, struct engine *engine);
void engine_free(struct engine *engine);

// log_file.c. A new log takes the old one's place only once the program runs.
struct log_file {
	struct output *output;
	char *path, *temporary; // both NULL if the output is not a regular file
};

bool log_file_create(struct log_file *file, const char *name);
void log_file_commit(struct log_file *file);
void log_file_abandon(struct log_file *file);
// A later recording may have taken the name since. The caller frees the result.
char *log_file_present_name(int descriptor, const char *name);

// rotation.c
// Gives the name of the first log, or NULL after telling the user why.
const char *rotation_begin(struct recording *recording);
// Returns when it should be called again.
uint64_t rotation_step(struct recording *recording, struct collector *collector);
// How much of the name from -o begins that of each log.
int rotation_stem_length(const char *name);
// After the last log is complete.
void rotation_end(struct recording *recording);

// recording.c. The first opens the log, and whatever else could fail before the program runs.
bool recording_open(struct recording *recording, struct log_file *log);
struct collector *recording_collector(struct recording *recording, const struct engine *engine,
                                      struct output *output, const char *command, int pid);
// Does what is due, and returns when it should be called again.
uint64_t recording_step(struct recording *recording, struct collector *collector);
// Tells the user the result, and returns whether the log is whole.
bool recording_finish(struct recording *recording, struct collector *collector, uint64_t cpu_of_ended);
// Whether the user is still willing to wait, once the program has ended.
bool recording_may_linger(const struct recording *recording);

// attach.c. These two take the value of an option, or tell the user why not.
bool attach_take_pids(struct scope *scope);
bool attach_take_cgroup(struct scope *scope);
bool attach_refuse_whole_machine(void); // says why, and gives false
// Returns the exit status.
int attach(struct recording *recording);

// supervisor.c. Returns the exit status.
int supervise(struct recording *recording);

// inherited_descriptors.c
void inherited_descriptors_note(void);
// In a child that is about to become the program.
void inherited_descriptors_close_others(void);
// Closes all but stderr, so that the other end of a pipe sees the program close it.
void inherited_descriptors_release(void);

// collect.c. Returns the collector's exit status, which is 0 if the program ran.
int collect(struct recording *recording);

// launch.c. launch_prepare and launch fail with an exit status, having told the user why.
int launch_prepare(struct recording *recording);
int launch(const struct recording *recording, const struct engine *engine, const char *link_variable, int *pid);
