// Starts and stops the agent, and keeps its list of threads.
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/dynamic_section.h"
#include "runtime-hooks/agent/state.h"

struct agent *agent;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	struct thread_slot *slot;
	struct stack_bounds stack;
	int exit_rounds;
} this_thread;

static pthread_key_t exit_key;

THREAD_DESTRUCTOR static void end_thread(void *value);

// libc's clock_gettime may be intercepted by a sanitizer, or made to lie by libfaketime.
static void *find_vdso_clock(void)
{
	int saved_errno = errno;
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct dynamic_section vdso = header ? dynamic_section_at(header) : (struct dynamic_section){0};
	errno = saved_errno;
	return dynamic_section_find(&vdso, VDSO_CLOCK);
}

bool agent_start(struct channel *channel, const struct agent_settings *settings)
{
	enum { COPY_PER_FRAME = 512 };
	if (!agent) {
		struct agent *fresh = raw_map(NULL, sizeof *agent, PROT_READ | PROT_WRITE);
		if (!fresh || pthread_key_create(&exit_key, end_thread))
			return false;
		// However a child is made, it must not write to its parent's channel.
		raw_syscall(SYS_madvise, fresh, sizeof *agent, MADV_WIPEONFORK);
		raw_syscall(SYS_madvise, fresh, sizeof *agent, MADV_NOHUGEPAGE);
		agent = fresh;
	}
	static uint32_t generation;
	agent->generation = ++generation;
	agent->tick = raw_tick_interval();
	agent->page_size = getauxval(AT_PAGESZ);
	agent->settings = *settings;
	agent->pid = (int)raw_syscall(SYS_getpid);
	agent->largest_copy = min_u64(max_u64(settings->max_frames * COPY_PER_FRAME, MIB), 4 * MIB);
	agent->read_clock = find_vdso_clock();
	agent->channel = channel;
	return true;
}

void agent_wake_collector_by(void (*wake)(void))
{
	agent->wake_collector = wake;
}

bool agent_is_running(void)
{
	return agent && agent->channel && !agent->stopped && !agent->channel->closed;
}

static void disarm_all(void)
{
	for (uint32_t i = 0; i < agent->slots_used; i++) {
		struct thread_slot *slot = &agent->slots[i];
		// A handler that began earlier may be replacing its event.
		while (slot->in_handler)
			raw_syscall(SYS_sched_yield);
		clocks_disarm(slot);
	}
}

void agent_stop(void)
{
	if (!agent || !agent->channel)
		return;
	agent->stopped = true;
	atomic_compare_exchange_strong(&agent->channel->heap_hooks, &(uint32_t){HEAP_HOOKS_ON}, HEAP_HOOKS_STOPPED);
	disarm_all();
}

void agent_avoid_perf(void)
{
	if (agent)
		agent->avoids_perf = true;
}

struct stack_bounds agent_main_stack(void)
{
	// The kernel keeps other mappings at least this far below the stack.
	const uint64_t reserved = 128 * MIB;
	struct rlimit limit = {0};
	raw_syscall(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
	// The kernel's random bytes lie just above the vectors of arguments and variables.
	uintptr_t top =
	    libc_is_musl() ? getauxval(AT_RANDOM) & -(uintptr_t)WORD : (uintptr_t)glibc_stack_end + WORD;
	return (struct stack_bounds){top - min_u64(limit.rlim_cur, reserved), top};
}

struct stack_bounds agent_thread_stack(void)
{
	return this_thread.stack;
}

static struct thread_slot *claim_slot(int tid)
{
	for (uint32_t i = 0; i < MOST_THREADS; i++) {
		struct thread_slot *slot = &agent->slots[i];
		int unused = 0;
		if (slot->tid || !atomic_compare_exchange_strong(&slot->tid, &unused, tid))
			continue;
		for (uint32_t used = agent->slots_used;
		     used <= i && !atomic_compare_exchange_weak(&agent->slots_used, &used, i + 1);)
			;
		slot->random = agent_now() ^ (uint64_t)tid << 40;
		slot->stack = (struct stack_bounds){0};
		slot->handle = 0;
		slot->function = NULL;
		*region_of_slot(slot) = 0;
		return slot;
	}
	return NULL;
}

static enum thread_clock arm(struct thread_slot *slot)
{
	return slot && agent->settings.period ? clocks_arm(slot) : THREAD_NOT_SAMPLED;
}

static uint32_t number_of(const struct thread_slot *slot)
{
	return slot ? (uint32_t)(slot - agent->slots) + 1 : 0;
}

static void post_about_this_thread(enum message_type type, enum thread_clock clock)
{
	char name[THREAD_NAME_SIZE] = "";
	raw_syscall(SYS_prctl, PR_GET_NAME, name);
	union notice notice = {.thread = {(uintptr_t)pthread_self(), raw_clock_read(CLOCK_THREAD_CPUTIME_ID),
	                                  this_thread.stack.top, clock, number_of(this_thread.slot)}};
	agent_post(type, 0, &notice, name);
}

// Either the adopter sees that this thread is on its way, or this thread waits and sees what the adopter did.
static void keep_adopter_out(void)
{
	agent->beginning++;
	while (agent->adopting)
		raw_syscall(SYS_sched_yield);
}

void agent_begin_thread(struct stack_bounds stack, const void *function)
{
	if (!agent_is_running() || this_thread.slot)
		return;
	int tid = (int)raw_syscall(SYS_gettid);
	keep_adopter_out();
	struct thread_slot *adopted = find_slot(tid), *slot = adopted ? adopted : claim_slot(tid);
	this_thread.slot = slot;
	this_thread.stack = stack;
	if (slot) {
		slot->adopted = false;
		slot->stack = stack;
		slot->function = function;
		slot->handle = (uintptr_t)pthread_self();
	}
	enum thread_clock clock = adopted ? THREAD_ON_PERF : arm(slot);
	agent->beginning--;
	pthread_setspecific(exit_key, &this_thread);
	post_about_this_thread(NOTICE_THREAD_BEGAN, clock);
}

void agent_forget_parent(void)
{
	this_thread.slot = NULL;
}

// In a child that was made behind libc's back, the slot has been wiped.
struct thread_slot *own_slot(void)
{
	return this_thread.slot && this_thread.slot->tid ? this_thread.slot : NULL;
}

THREAD_DESTRUCTOR static void end_thread(void *value)
{
	// Going last lets the program's own destructors be sampled.
	if (++this_thread.exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
		pthread_setspecific(exit_key, value);
		return;
	}
	struct thread_slot *slot = own_slot();
	keep_adopter_out();
	if (slot)
		clocks_disarm(slot);
	if (agent_is_running())
		post_about_this_thread(NOTICE_THREAD_ENDED, THREAD_NOT_SAMPLED);
	this_thread.slot = NULL;
	if (slot)
		slot->tid = 0;
	agent->beginning--;
}

void agent_note_unreadable(uintptr_t start, size_t size)
{
	struct thread_slot *slot = own_slot();
	if (slot && start < slot->stack.top && start + size > slot->stack.low)
		this_thread.stack.low = slot->stack.low = min_u64(start + size, slot->stack.top);
}

void agent_pause_thread(void)
{
	if (own_slot())
		clocks_disarm(own_slot());
}

void agent_resume_thread(void)
{
	if (agent_is_running() && own_slot() && !own_slot()->armed)
		arm(own_slot());
}

bool agent_knows_thread(int tid)
{
	return find_slot(tid) != NULL;
}

static void arm_and_announce(struct thread_slot *slot)
{
	union notice notice = {.thread = {slot->handle, 0, slot->stack.top, arm(slot), number_of(slot)}};
	agent_post(NOTICE_THREAD_BEGAN, slot->tid, &notice, "");
}

void agent_adopt_thread(int tid)
{
	agent->adopting = true;
	if (!agent->beginning && !find_slot(tid)) {
		struct thread_slot *slot = claim_slot(tid);
		if (slot) {
			slot->adopted = true;
			arm_and_announce(slot);
		}
	}
	agent->adopting = false;
}

static bool keep_threads_out(void)
{
	enum { MOST_TRIES = 1000 };
	for (int tries = 0; tries < MOST_TRIES; tries++) {
		agent->adopting = true;
		if (!agent->beginning && !(agent->stopped && agent->posting))
			return true;
		agent->adopting = false;
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
	}
	return false;
}

bool agent_restart(const struct agent_settings *settings)
{
	agent_sweep_threads();
	if (!keep_threads_out())
		return false;
	agent->adopting = false;
	if (!raw_map(agent->channel, sizeof *agent->channel, PROT_READ | PROT_WRITE))
		return false;
	raw_syscall(SYS_madvise, agent->channel, sizeof *agent->channel, MADV_NOHUGEPAGE);
	memset(agent->region_index, 0, sizeof agent->region_index);
	memset(agent->tick_accounts, 0, sizeof agent->tick_accounts);
	agent->stalled_at = 0;
	agent->naps_for_welcome = 0;
	agent_start(agent->channel, settings);
	agent->stopped = false;
	agent_report_modules_afresh();
	if (!keep_threads_out())
		return false;
	for (uint32_t i = 0; i < agent->slots_used; i++)
		if (agent->slots[i].tid && !agent->slots[i].armed)
			arm_and_announce(&agent->slots[i]);
	agent->adopting = false;
	return true;
}

bool agent_change_clocks(enum clock_source clock, uint64_t period, uint64_t switch_cost)
{
	if (!keep_threads_out())
		return false;
	agent->is_changing_clocks = true;
	disarm_all();
	agent->settings.clock = clock;
	agent->settings.period = period;
	agent->settings.switch_cost = switch_cost;
	agent->is_changing_clocks = false;
	for (uint32_t i = 0; i < agent->slots_used; i++)
		if (agent->slots[i].tid)
			arm(&agent->slots[i]);
	agent->adopting = false;
	return true;
}

size_t agent_sweep_threads(void)
{
	size_t count = 0;
	for (uint32_t i = 0; i < agent->slots_used; i++) {
		struct thread_slot *slot = &agent->slots[i];
		int tid = slot->tid;
		if (tid && slot->adopted && raw_syscall(SYS_tgkill, agent->pid, tid, 0) == -ESRCH) {
			clocks_disarm(slot);
			agent_post(NOTICE_THREAD_ENDED, tid, NULL, "");
			slot->tid = 0;
		}
		count += slot->tid != 0;
	}
	return count;
}
