// libsonde-collector.so: the agent and the collector together in the program, the collector on a thread of its
// own.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "pmu/probe.h"
#include "runtime-hooks/agent/agent.h"
#include "sampler/collector.h"

struct own_profile {
	struct options options;
	struct collector_setup setup;
	struct clock_choice clock;
	char command[1024];
	struct error lack_of_event, lack_of_port;
	char *output_name;
	struct channel *channel;
	struct kernel_sigaction displaced;
	_Atomic int pid;  // 0 once finished
	int pid_of_agent; // in which it was started, and can be again
	bool starts_paused, is_stuck;
	_Atomic(const struct runtime_services *) services;

	pthread_t thread;
	int starter; // the id of the thread that started it
	sem_t ready, wake;
	_Atomic bool is_over;
	bool has_own_descriptors;
	int failure;

	// One thread at a time asks the collector's for other sampling, and waits for the answer.
	pthread_mutex_t change_lock;
	struct sampling wanted_sampling;
	_Atomic bool wants_change;
	bool is_changed;
	sem_t changed;
};

extern struct own_profile profile;

// collector_thread.c
bool collector_thread_start(void);
void collector_thread_wake(void);
// Fails if the log could not be completed in time.
bool collector_thread_stop(unsigned patience_in_seconds);
bool collector_thread_change_sampling(struct sampling sampling);

// output.c
struct output *profile_open_output(const char *default_name, struct error *failure);

// start.c. Probes for the best clock, and describes the engine in the setup.
void profile_choose_clock(void);
// glibc installs its own handler for the signal as it starts a process's second thread, so call this after
// that. The handler stays after the profile, for the signals that are still on their way.
void profile_install_handler(void);
