// libsonde-agent.so, which `sonde record` preloads. It hosts the agent, and stands in front of those functions
// of libc through which the program would otherwise notice the agent, or stop it from working.
#pragma once

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <threads.h>

#include "runtime-hooks/agent/agent.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/program_kind.h"

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

// Defines libc's `name`. The C name differs, so that fortified and variadic prototypes do not get in the way.
// own_`name` is this very function, even if a library in front has one of that name too.
#define WRAPPER(type, name, ...) \
	EXPORT type wrapper_##name(__VA_ARGS__) __asm__(#name); \
	__asm__(".globl own_" #name "; .hidden own_" #name "; .set own_" #name ", " #name); \
	type wrapper_##name(__VA_ARGS__)

// The functions behind the wrappers.
#define NEXT_FUNCTIONS(X) COMMON_FUNCTIONS(X) GLIBC_FUNCTIONS(X)

// musl.map lists these too.
#define GLIBC_FUNCTIONS(X) \
	X(sighandler_t, sysv_signal, int, sighandler_t) \
	X(int, __poll_chk, void *, unsigned long, int, size_t) \
	X(int, sem_clockwait, void *, clockid_t, const void *) \
	X(int, __ppoll_chk, void *, unsigned long, const void *, const sigset_t *, size_t) \
	X(int, epoll_pwait2, int, void *, int, const void *, const sigset_t *) \
	X(int, swapcontext, ucontext_t *, const ucontext_t *) \
	X(void, __longjmp_chk, void *, int) \
	X(ssize_t, __read_chk, int, void *, size_t, size_t) \
	X(void *, dlmopen, long, const char *, int)

#define COMMON_FUNCTIONS(X) \
	X(int, sigaction, int, const struct sigaction *, struct sigaction *) \
	X(sighandler_t, signal, int, sighandler_t) \
	X(sighandler_t, sigset, int, sighandler_t) \
	X(int, sigignore, int) \
	X(int, pthread_sigmask, int, const sigset_t *, sigset_t *) \
	X(int, sigwait, const sigset_t *, int *) \
	X(int, sigtimedwait, const sigset_t *, siginfo_t *, const struct timespec *) \
	X(int, pause, void) \
	X(int, nanosleep, const struct timespec *, struct timespec *) \
	X(int, clock_nanosleep, clockid_t, int, const struct timespec *, struct timespec *) \
	X(int, thrd_sleep, const struct timespec *, struct timespec *) \
	X(int, usleep, unsigned) \
	X(unsigned, sleep, unsigned) \
	X(int, poll, void *, unsigned long, int) \
	X(int, select, int, void *, void *, void *, void *) \
	X(int, sem_timedwait, void *, const void *) \
	X(long, msgrcv, int, void *, size_t, long, int) \
	X(int, msgsnd, int, const void *, size_t, int) \
	X(int, sigsuspend, const sigset_t *) \
	X(int, ppoll, void *, unsigned long, const void *, const sigset_t *) \
	X(int, pselect, int, void *, void *, void *, const void *, const sigset_t *) \
	X(int, epoll_pwait, int, void *, int, int, const sigset_t *) \
	X(int, sigaltstack, const stack_t *, stack_t *) \
	X(int, pthread_create, pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) \
	X(int, thrd_create, thrd_t *, thrd_start_t, void *) \
	X(int, pthread_cancel, pthread_t) \
	X(int, mprotect, void *, size_t, int) \
	X(void, longjmp, void *, int) \
	X(void, _longjmp, void *, int) \
	X(void, siglongjmp, void *, int) \
	X(int, dlclose, void *) \
	X(void, __cxa_finalize, void *) \
	X(int, unshare, int) \
	X(int, setns, int, int) \
	X(int, clone, int (*)(void *), void *, int, void *, void *, void *, void *) \
	X(int, execve, const char *, char *const *, char *const *) \
	X(int, execvpe, const char *, char *const *, char *const *) \
	X(int, posix_spawn, pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, \
	  char *const *, char *const *) \
	X(int, posix_spawnp, pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, \
	  char *const *, char *const *) \
	X(int, system, const char *) \
	X(FILE *, popen, const char *, const char *) \
	X(ssize_t, write, int, const void *, size_t) \
	X(ssize_t, writev, int, const void *, int) \
	X(ssize_t, send, int, const void *, size_t, int) \
	X(ssize_t, sendto, int, const void *, size_t, int, const void *, unsigned) \
	X(ssize_t, sendmsg, int, const void *, int) \
	X(ssize_t, read, int, void *, size_t) \
	X(ssize_t, readv, int, const void *, int) \
	X(ssize_t, recv, int, void *, size_t, int) \
	X(ssize_t, recvfrom, int, void *, size_t, int, void *, void *) \
	X(ssize_t, recvmsg, int, void *, int) \
	X(int, sem_post, void *) \
	X(int, pthread_barrier_wait, void *) \
	X(int, pthread_rwlock_unlock, void *) \
	X(int, kill, pid_t, int) \
	X(int, prctl, int, long, long, long, long) \
	X(long, ptrace, int, long, long, long) \
	X(long, syscall, long, long, long, long, long, long, long)

struct next_functions {
#define AS_FIELD(type, name, ...) type (*name)(__VA_ARGS__);
	NEXT_FUNCTIONS(AS_FIELD) // NOLINT(clang-diagnostic-reserved-identifier): some of libc's names are
#undef AS_FIELD
	int (*pthread_cond_signal)(void *), (*pthread_cond_broadcast)(void *);
};

// Works before the agent has started, as sanitizers need.
const struct next_functions *next(void);

extern struct preload {
	int pid;    // of the process that the agent was started in; 0 if it was not
	int signal; // the agent's; 0 until its handler is installed
	uint64_t link[LINK_FIELDS];
	union link_events events;
	const char *path;  // of this library
	bool is_sandboxed; // a seccomp filter would punish the agent's system calls, so it makes none
} preload;

// Whether the agent's signal is one that programs use too, so that the wrappers have to hide it.
static inline bool preload_shares_signal(void)
{
	return preload.signal == SIGTRAP;
}

static inline bool preload_uses_libcs_signal(void)
{
	return preload.signal && !preload_shares_signal();
}

// start.c
void preload_start(void);
void preload_report_modules(void);
// False after vfork, when the memory is the parent's, and after a clone that libc knows nothing of.
bool preload_owns_process(void);

// next.c. Looks up the function behind a wrapper, which may allocate if there is none.
void *next_named(const char *name);

// runtime-hooks/heap defines this, in the build of the agent that `sonde record --heap` preloads.
extern const struct heap_hooks {
	void (*begin_process)(void); // after exec and after fork
	void (*redirect_library)(void *code);
	// The hook for a function that dlsym has found, or else that function.
	void *(*prefer_hook)(const char *name, void *found);
	int (*protect)(void *start, size_t size, int protection, const void *caller);
	struct object_sampler objects;
} heap_hooks __attribute__((weak, visibility("hidden")));

// deep_binding.c
void deep_binding_start(void);
// For a library that is about to run its constructors, given by an address in its code.
void deep_binding_redirect(void *code);

// link.c
bool link_read_environment(void);
// Gives NULL, after telling the collector why if it can. `refusal` is a reason known beforehand, or NULL.
struct channel *link_open_channel(uint64_t fork_token, uint64_t cpu_time, const char *refusal);
void link_send_files(const int *descriptors, size_t count);
void link_wake(void);
void link_leave_network(void);

// environment.c
// Remembers sonde's variables, and takes them out if the program was meant to start without them.
void environment_take_over(void);
// What becomes of a program of this kind that starts with this environment.
enum program_kind environment_effect(enum program_kind kind, char *const *environment);
// Calls `launch` with the environment that such a program is to get. Safe after vfork.
int environment_launch(enum program_kind kind, char *const *environment,
                       int (*launch)(const void *context, char *const *environment), const void *context);
// Edits `environ` for the shell that libc starts by itself, and says what becomes of that.
enum program_kind environment_prepare_own(void);

// handover.c
// Call before an exec or spawn.
void handover_before_exec(enum program_kind kind);
// Call before a clone, unshare or setns with these flags.
void handover_before_clone(uint64_t flags);
void handover_before_unshare(uint64_t flags);

// runtimes/runtimes.c
void runtimes_start(char **arguments);
void runtimes_note_library(const char *path, const void *code);
void runtimes_expect(enum jit_format format);
char *find_variable(const char *name);
// In the data of the module that holds the address. Gives NULL if it is not there.
const char *find_text_in_module(const void *address, const char *text);
// Whether one of the runtime's own options begins so. Those end at the script's name, which is the first word
// that is neither an option nor the value of one in `with_value`.
bool has_option(char **arguments, const char *start, const char *with_value);

// runtimes/node.c
bool node_is_present(void);
void node_start(char **arguments);

// signals/actions.c
void actions_take_over(int signal);
int actions_change(int signal, const struct sigaction *action, struct sigaction *old);
// The same for the agent's signal, which libc may refuse.
int actions_change_agent_signal(const struct sigaction *action, struct sigaction *old);
// From now on, keeps samples out of handlers that run on an alternate stack.
void actions_protect_small_stacks(void);
bool actions_has_small_stacks(void);
// From now on, takes samples on the stack that they interrupt. A handler that moves off the alternate stack
// still has its frames there, which the kernel would overwrite.
void actions_avoid_alternate_stacks(void);
// Installs the agent's handler again if a pthread_cancel that passed no wrapper has replaced it.
void actions_reclaim(void);
// Before exec, makes the real disposition what the program believes it to be. Says if that changed anything,
// which actions_conceal then undoes.
bool actions_reveal(void);
void actions_conceal(void);

// signals/handlers.c. The kernel calls each of the program's handlers through a stub.
sighandler_t handlers_stub_for(sighandler_t handler);
// The handler that the program believes to be there when the kernel has this one.
sighandler_t handlers_behind(sighandler_t installed);
// Whether a handler could have run on this thread uncounted, since it was set behind the wrappers' back.
bool handlers_has_unknown(void);

// The signals that have been handled on this thread. The counts wrap around.
extern THREAD_LOCAL volatile struct deliveries {
	unsigned samples, to_program;
} deliveries;

// signals/waits.c. Whether a call that failed with EINTR did so for a sample alone.
bool waits_only_sampled_since(struct deliveries before);

// io_uring.c
long io_uring_enter_unsampled(long ring, long to_submit, long to_await, long flags, long argument, long size);
// Before a longjmp, which may leave such a call from a handler and restore no mask.
void io_uring_leave_wait(void);
// For a sample that may have ended a wait which the program made by its own `syscall` instruction.
void io_uring_resume_wait(ucontext_t *context, bool follows_handler);

// signals/masks.c
// Makes the agent's signal deliverable on this thread, whatever mask it started with.
void masks_take_over(void);
// Whether the program believes the agent's signal to be blocked when the kernel has this mask.
bool masks_block_agent_signal(const sigset_t *real);
// The kernel's mask for a handler of the agent's signal, during which the program believes that blocked or not.
void masks_enter_handler(sigset_t *mask, bool blocked);
// Keeps a signal of the program's pending, by really blocking it when the handler returns.
void masks_hold(const siginfo_t *info, ucontext_t *context);
// Such a signal may come through with no call to a wrapper, as when the handler that blocked it returns.
void masks_note_delivery(const ucontext_t *context);
// Around exec and thread creation, makes the real mask what the program believes it to be.
bool masks_reveal(void);
void masks_unblock_samples(void);
// Before exec, with the thread's clocks stopped: samples that a handler has kept pending would kill the next
// program.
void masks_discard_samples(void);
// Returns 0 or an errno.
int masks_change(int how, const sigset_t *set, sigset_t *old);

// signals/alternate_stacks.c
// NULL on failure. Until it is installed, its memory is the caller's to use.
void *alternate_stack_create(void);
void alternate_stack_destroy(void *stack);
// Gives it to the calling thread, until that exits.
void alternate_stack_install(void *stack);
int alternate_stack_change(const stack_t *stack, stack_t *old);
// For a handler that was called with `context`, and whose frame is at `frame`. If it belongs on the program's
// alternate stack, gives the function that takes it there, and otherwise NULL. That has to be a tail call, or a
// shadow stack would be left with a frame too many.
typedef void signal_frame_entry(int signal, siginfo_t *info, ucontext_t *context, signal_handler *handler);
signal_frame_entry *alternate_stack_entry_for(const ucontext_t *context, const void *frame);
// In a sample's handler: takes the program's stack out of the kernel again, if a handler has left it there.
void alternate_stack_recover(ucontext_t *context);

// exec.c
int exec_at(int folder, const char *path, char *const *arguments, char *const *environment, int flags);

// sandbox.c. Call before the kernel is given a seccomp filter, or with NULL before strict mode.
void sandbox_prepare_for(const void *filter);
