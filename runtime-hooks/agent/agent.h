// The part of sonde that runs inside the program. It needs only libc, and never allocates from the program's
// heap. Its host, the preloaded library or the in-process collector, supplies the channel and installs the
// signal handler.
#pragma once

#include <signal.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/libc.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/notifier.h"
#include "unwind/arch/machine.h"

// Samples come by a signal that libc reserves, unless sigtrap sends them: that of cancellation under the
// preloaded library, and otherwise this one of glibc's.
enum { SIGNAL_OF_SETXID = 33 };

typedef void signal_handler(int signal, siginfo_t *info, void *context);

// signal_setup.c. Installs the host's handler with every signal blocked.
void agent_install_handler(int signal, signal_handler *handler, int flags);
// When the user's quota of queued signals is used up, the kernel sends SIGIO in place of a perf event's signal.
// This keeps that from ending a program whose SIGIO has the default action.
void agent_guard_sigio(void);
void agent_sigio_guard(int signal, siginfo_t *info, void *context);

// Call once in each process, and again in a forked child, which starts with no agent.
bool agent_start(struct channel *channel, const struct agent_settings *settings);
// For a collector in another process. The function has to be safe in a signal handler.
void agent_wake_collector_by(void (*wake)(void));
// After agent_stop, for a host whose channel is private memory: empties that, and reports and samples all
// again.
bool agent_restart(const struct agent_settings *settings);
// Whether this process has an agent and its recording still goes on.
bool agent_is_running(void);
// Stops every thread's clocks for good. Signals already on their way are still recognised.
void agent_stop(void);
// Gives every thread new clocks, or none for a period of 0. For the thread that adopts others. Fails if threads
// kept beginning and ending.
bool agent_change_clocks(enum clock_source clock, uint64_t period, uint64_t switch_cost);
// On CLOCK_MONOTONIC, whatever the program has done to libc's clocks.
uint64_t agent_now(void);
// From now on, threads that need a new clock get a CPU timer.
void agent_avoid_perf(void);

// wakers.c. Call these before what can wake another thread. The key is one of sampler/protocol/wakers.h.
void agent_note_wake(uint64_t key);
void agent_note_signal(int pid);

struct stack_bounds agent_main_stack(void);
// Zero if the calling thread has not begun.
struct stack_bounds agent_thread_stack(void);
// Starts sampling the calling thread, until it exits. `function` is the one that it was started with, or NULL.
void agent_begin_thread(struct stack_bounds stack, const void *function);
// First of all in a forked child.
void agent_forget_parent(void);
// Part of the address space is about to be unreadable. It may be a guard page inside the calling thread's
// stack.
void agent_note_unreadable(uintptr_t start, size_t size);
// Around exec, which a signal must not outlive.
void agent_pause_thread(void);
void agent_resume_thread(void);

// For threads that never call agent_begin_thread, from a thread of the same process.
bool agent_knows_thread(int tid);
void agent_adopt_thread(int tid);
// Forgets adopted threads that have exited, and returns how many threads are being sampled.
size_t agent_sweep_threads(void);

// Takes a sample if the signal came from one of the agent's clocks, and says whether it did come from one.
// The handler must be installed with SA_RESTART.
bool agent_handle_signal(const siginfo_t *info, ucontext_t *context);
// The context's stack pointer.
uintptr_t context_sp(const ucontext_t *context);
// Makes a system call that the kernel was about to restart fail with EINTR instead.
void agent_cancel_restart(ucontext_t *context);

// `tid` is 0 for the calling thread. `notice` and `text` may be NULL. Safe after vfork.
void agent_post(enum message_type type, int tid, const union notice *notice, const char *text);

// Has the collector follow the calling thread, and all that it starts, with the ring engine. Waits a little for
// that, unless the collector has stalled. Safe after vfork.
void agent_ask_for_ring(enum ring_wish wish, void (*wake_collector)(void));
// A forked child goes on from what its parent last found. A new program has to be told.
bool agent_finds_collector_stalled(void);
void agent_assume_collector_runs(void);

// What a host wants to know of new libraries, before the collector is told.
struct module_observer {
	void (*send_files)(const int *descriptors, size_t count);
	void (*note_module)(const char *path, const void *code);
};

// Posts the libraries that came and went since the last call. `observer` may be NULL.
void agent_report_modules(const struct module_observer *observer);
void agent_report_modules_afresh(void);

// The entries of a notifier that are the same for every host.
#define AGENT_NOTIFIER_ENTRIES \
	.is_running = agent_is_running, .thread_began = agent_notify_thread_began, \
	.thread_named = agent_notify_thread_named, .code_loaded = agent_notify_code_loaded, \
	.methods_named = agent_notify_methods_named, .note = agent_notify_note, \
	.own_sample = agent_notify_own_sample, .counter = agent_notify_counter, .set_paused = agent_set_paused, \
	.begin_region = agent_begin_region, .end_region = agent_end_region, .is_wall_clock = agent_is_wall_clock, \
	.share_mono_state = agent_share_mono_state
bool agent_is_wall_clock(void);
void agent_share_mono_state(const void *state);
void agent_set_paused(bool is_paused);
struct open_region agent_begin_region(const char *name);
void agent_end_region(struct open_region open);
void agent_notify_code_moved(uintptr_t from, uintptr_t to);
void agent_notify_own_sample(const uint64_t *addresses, size_t count, uint64_t weight);
void agent_notify_counter(const struct counter_reading *reading);
void agent_notify_thread_began(void);
void agent_notify_thread_named(uintptr_t pthread, const char *name);
void agent_notify_code_loaded(const struct generated_code *code);
void agent_notify_code_unloaded(const void *start, size_t size);
void agent_notify_methods_named(const char *prefix, const void *entries, size_t size);
void agent_notify_note(const char *text);
void agent_notify_definition(const struct runtime_event *definition);
void agent_notify_command(char *const *arguments);
