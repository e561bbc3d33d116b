// When to interrupt a thread, and how much time each interrupt stands for. Runs in the signal handler.
//
// A thread has a perf event, a CPU timer, or both: where perf may count only user time, the timer supplies the
// kernel's. Time that neither saw is never given to a later sample. It shows as the gap between time used and
// sampled.
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/resource.h>

#include "base/cpu/raw_syscall.h"
#include "base/random.h"
#include "runtime-hooks/agent/state.h"

#define COOKIE_MARK UINT64_C(0x736f6e6400000000)

enum {
	TRAP_BY_PERF = 6,
	PERF_SIGNAL_WAS_BLOCKED = 1,
	// libc blocks signals for less than this, around clone and the like.
	LONGEST_BRIEF_BLOCK = 5 * MILLISECOND,
	// A period is kept for this many samples, or for this fraction of the thread's samples so far.
	FEWEST_UNTIL_REDRAW = 16,
	REDRAWS_PER_DOUBLING = 256,
	MOST_UNTIL_REDRAW = 1024,
	// A thread that has the signal blocked behind libc's back queues no more than this beyond a redraw.
	SPARE_OVERFLOWS = 256,
	OVERFLOWS_UNTIL_READING = 8,
	// Perf is given up when its cost passes one of these shares, in percent: in waits, of the wall-clock time,
	// and in all context switches, of the thread's CPU time. It is resumed below a quarter of both.
	COSTLY_IN_WAITS = 8,
	COSTLY_IN_ALL = 40,
	FEWEST_COSTLY_SWITCHES = 24,
	SIGNALS_UNTIL_REVIEW = 8,
	SIGNALS_UNTIL_RETURN = 32,
};

// siginfo_t as the kernel fills it for sigtrap. glibc has no names for these fields.
struct perf_siginfo {
	int signal, error, code, padding;
	void *address;
	uint64_t cookie;
	uint32_t type, flags;
} __attribute__((may_alias));

uint64_t clocks_cookie(const struct thread_slot *slot)
{
	return COOKIE_MARK | (uint64_t)(slot - agent->slots);
}

static void close_event(struct thread_slot *slot)
{
	if (slot->has_event)
		raw_map(slot->event_page, agent->page_size, PROT_NONE);
	slot->has_event = false;
}

// Each event takes the place of the last, and so no address that the program may be counting on.
static bool open_event(struct thread_slot *slot, uint64_t period)
{
	if (!slot->event_page)
		slot->event_page = raw_map(NULL, agent->page_size, PROT_NONE);
	if (!slot->event_page || agent->avoids_perf)
		return false;
	period = max_u64(period, SHORTEST_PERIOD);
	int event =
	    task_clock_open(agent->settings.clock, slot->tid, period, agent->settings.signal, clocks_cookie(slot));
	if (event < 0) {
		agent->channel->perf_failure = -event;
		return false;
	}
	close_event(slot);
	slot->has_event = map_event(slot->event_page, agent->page_size, event);
	if (!slot->has_event) {
		slot->event_page = NULL;
		agent->channel->perf_failure = ENOMEM;
	} else {
		slot->event_period = period;
		slot->last_overflow = cpu_time_of(slot);
		slot->user_ticks_since_overflow = 0;
		if (clock_uses_sigtrap(agent->settings.clock))
			raw_syscall(SYS_ioctl, event, PERF_EVENT_IOC_ENABLE, 0);
		else
			raw_syscall(SYS_ioctl, event, PERF_EVENT_IOC_REFRESH,
			            slot->next_redraw - slot->overflows + SPARE_OVERFLOWS);
	}
	raw_syscall(SYS_close, event);
	return slot->has_event;
}

static uint64_t random_phase(struct thread_slot *slot)
{
	return 1 + random_below(&slot->random, agent->settings.period);
}

enum thread_clock clocks_arm(struct thread_slot *slot)
{
	enum clock_source source = agent->settings.clock;
	slot->timer = NO_TIMER;
	if (agent->settings.events.count) {
		slot->armed = true;
		return events_arm(slot) ? THREAD_ON_PERF : THREAD_NOT_SAMPLED;
	}
	slot->signals = SIGNALS_UNTIL_REVIEW;
	slot->overflows = slot->reviewed.time = 0;
	slot->is_spared = slot->was_spared = false;
	slot->ring = (struct ring_use){0};
	slot->next_redraw = FEWEST_UNTIL_REDRAW;
	slot->period_draws = random_next(&slot->random);
	// A random first period gives a brief thread its fair chance of a sample.
	slot->in_first_period = true;
	bool on_perf = source != CLOCK_TIMERS && open_event(slot, random_phase(slot));
	bool on_tick = !(on_perf && source == CLOCK_PERF_ALL) && ticks_start(slot);
	slot->armed = true;
	return on_perf ? THREAD_ON_PERF : on_tick ? THREAD_ON_TICK : THREAD_NOT_SAMPLED;
}

void clocks_disarm(struct thread_slot *slot)
{
	if (!atomic_exchange(&slot->armed, false))
		return;
	ticks_stop(slot);
	thread_ring_leave(slot);
	(agent->settings.events.count ? events_disarm : close_event)(slot);
}

// Whether an event sent the signal without a cookie. If the kernel has no room for a SIGTRAP's details, it
// comes as if from process 0. Passing that on would kill the program.
static bool is_from_unnamed_event(const siginfo_t *info)
{
	if (info->si_signo == SIGTRAP)
		return info->si_code == SI_USER && !info->si_pid && !info->si_uid;
	return info->si_code == POLL_IN || info->si_code == POLL_HUP;
}

bool clocks_sent(const siginfo_t *info, struct thread_slot **slot)
{
	uint64_t cookie = 0;
	if (info->si_code == SI_TIMER) {
		cookie = (uintptr_t)info->si_value.sival_ptr;
	} else if (info->si_signo == SIGTRAP && info->si_code == TRAP_BY_PERF) {
		cookie = ((const struct perf_siginfo *)info)->cookie;
	} else if (is_from_unnamed_event(info)) {
		static _Thread_local __attribute__((tls_model("initial-exec"))) struct thread_slot *found;
		int tid = (int)raw_syscall(SYS_gettid);
		*slot = found = found && found->tid == tid ? found : find_slot(tid);
		return true;
	}
	if (cookie - COOKIE_MARK >= MOST_THREADS)
		return false;
	*slot = &agent->slots[cookie - COOKIE_MARK];
	return true;
}

static void fall_back_to_tick(struct thread_slot *slot)
{
	close_event(slot);
	thread_ring_leave(slot);
	if (ticks_start(slot))
		agent->channel->threads_moved_to_tick++;
}

static void restart_event(struct thread_slot *slot, uint64_t period)
{
	// As after dropping privileges. A first period must not go on repeating, but a regular one can.
	if (!open_event(slot, period) && (slot->in_first_period || !slot->has_event))
		fall_back_to_tick(slot);
}

// A loop that times itself falls into step with any period within an interrupt's length of its own, and other
// periodic work with a period close to its own. Drawn from so wide a range, few periods are that close. Each
// draw takes a descriptor for a moment, so they get rarer as the samples add up.
static void redraw_period(struct thread_slot *slot)
{
	uint64_t period = agent->settings.period;
	slot->next_redraw =
	    slot->overflows +
	    min_u64(max_u64(slot->overflows / REDRAWS_PER_DOUBLING, FEWEST_UNTIL_REDRAW), MOST_UNTIL_REDRAW);
	// Any other second period would favour or slight the threads that live for about one.
	restart_event(slot, slot->in_first_period
	                        ? period
	                        : period * 6 / 10 + evenly_below(&slot->period_draws, period * 8 / 10));
	slot->in_first_period = false;
}

static uint64_t first_overflow_span(struct thread_slot *slot, uint64_t elapsed)
{
	uint64_t period = agent->settings.period, late = saturating_sub(elapsed, slot->event_period);
	if (agent->settings.clock == CLOCK_PERF_ALL) {
		redraw_period(slot);
		return period + late;
	}
	if (late < max_u64(slot->event_period * 3 / 4, 2 * SHORTEST_PERIOD)) {
		redraw_period(slot);
		return period;
	}
	// The real first overflow fell in the kernel and this is only its repeat. Wait for the one a period after
	// it.
	restart_event(slot, period - late % period);
	return 0;
}

// Asking the kernel would be most of the handler's time. A signal that comes one period after the last, by the
// wall clock, shows that the thread ran throughout.
static uint64_t cpu_time_at_overflow(struct thread_slot *slot)
{
	uint64_t now = agent_now(), period = slot->event_period;
	bool is_on_time = now - slot->last_signal - (period - period / 8) < period / 4;
	slot->last_signal = now;
	return is_on_time && !slot->in_first_period && slot->overflows % OVERFLOWS_UNTIL_READING
	           ? slot->last_overflow + period
	           : cpu_time_of(slot);
}

static uint64_t overflow_span(struct thread_slot *slot, const ucontext_t *context)
{
	uint64_t now = cpu_time_at_overflow(slot), elapsed = saturating_sub(now, slot->last_overflow),
	         period = slot->event_period;
	// Left over from the event before, or the time was stolen by a hypervisor.
	if (!slot->has_event || elapsed < period / 4)
		return 0;
	if (slot->in_first_period)
		return first_overflow_span(slot, elapsed);

	// The signal waits until the thread leaves the kernel, so one may stand for many overflows.
	bool is_late = elapsed > period + period / 4;
	uint64_t span = is_late || elapsed > period - period / 8 ? period : elapsed;
	if (is_late && agent->settings.clock == CLOCK_PERF_ALL && context_leaves_kernel(context)) {
		span = min_u64(elapsed, max_u64((elapsed + period / 8) / period, 1) * period);
		slot->last_overflow += span;
	} else {
		slot->last_overflow = now;
	}
	if (++slot->overflows >= slot->next_redraw)
		redraw_period(slot);
	// The thread's clock has run on here while the event was replaced.
	return span + saturating_sub(slot->last_overflow, now);
}

static bool signal_was_blocked(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && (((const struct perf_siginfo *)info)->flags & PERF_SIGNAL_WAS_BLOCKED);
}

static uint64_t event_weight(struct thread_slot *slot, const siginfo_t *info, const ucontext_t *context)
{
	uint64_t span = overflow_span(slot, context);
	slot->user_ticks_since_overflow = 0;
	slot->cpu_time_accounted += span;
	// Then this is where signals were unblocked. That is near where the time went only after a brief block.
	return signal_was_blocked(info) && span > max_u64(LONGEST_BRIEF_BLOCK, 2 * agent->settings.period) ? 0
	                                                                                                   : span;
}

// The event has used up its overflows, as when they queued up behind a blocked signal. The last one says so,
// unless its signal was lost.
static bool has_stalled(const struct thread_slot *slot, const siginfo_t *info)
{
	enum { PERIODS = 16, FEWEST_TICKS = 8 };
	return slot->has_event &&
	       ((info->si_signo != SIGTRAP && info->si_code == POLL_HUP) ||
	        slot->user_ticks_since_overflow > FEWEST_TICKS + PERIODS * slot->event_period / agent->tick);
}

// What perf's clock has cost since the last review, in percent of the most that it may.
static uint64_t review_cost(struct thread_slot *slot)
{
	struct rusage usage;
	usage.ru_nvcsw = usage.ru_nivcsw = 0;
	raw_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
	__auto_type before = slot->reviewed;
	slot->reviewed = (__typeof__(before)){(uint64_t)usage.ru_nvcsw, (uint64_t)usage.ru_nivcsw,
	                                      cpu_time_of(slot), agent_now()};
	uint64_t waits = slot->reviewed.waits - before.waits,
	         switches = waits + slot->reviewed.preemptions - before.preemptions;
	uint64_t cost = agent->settings.switch_cost * 100 * 100;
	// The kernel's counts go back to the thread's start, which may be long before the profile's.
	if (!before.time || switches < FEWEST_COSTLY_SWITCHES)
		return 0;
	return max_u64(waits * cost / COSTLY_IN_WAITS / (slot->reviewed.time - before.time + 1),
	               switches * cost / COSTLY_IN_ALL / (slot->reviewed.cpu_time - before.cpu_time + 1));
}

// Under a hypervisor, perf's clock can make a thread that switches very often several times slower, which also
// bends its profile. The tick costs nothing there. A thread that a timer paces, or that a neighbour preempts,
// may be in step with the tick, and stays below the limits.
static void reconsider_clock(struct thread_slot *slot)
{
	uint64_t cost = review_cost(slot);
	slot->signals = 0;
	if (!slot->is_spared && cost >= 100 && ticks_start(slot)) {
		close_event(slot);
		thread_ring_leave(slot);
		agent->channel->has_spared_threads = true;
		agent->channel->threads_moved_to_tick += !slot->was_spared;
		slot->is_spared = slot->was_spared = true;
	} else if (slot->is_spared && cost < 25) {
		slot->is_spared = false;
		slot->in_first_period = true;
		if (open_event(slot, random_phase(slot)) && agent->settings.clock == CLOCK_PERF_ALL)
			ticks_stop(slot);
	}
}

static void return_to_signals(struct thread_slot *slot)
{
	thread_ring_leave(slot);
	slot->in_first_period = true;
	restart_event(slot, random_phase(slot));
}

void clocks_leave_ring(struct thread_slot *slot)
{
	uint64_t mask = raw_block_signals();
	slot->in_handler = true;
	if (slot->armed && !agent->stopped && slot->ring.is_used)
		return_to_signals(slot);
	slot->in_handler = false;
	raw_restore_signals(mask);
}

uint64_t clocks_weight(struct thread_slot *slot, const siginfo_t *info, const ucontext_t *context)
{
	uint64_t weight =
	    info->si_code == SI_TIMER ? ticks_weight(slot, context) : event_weight(slot, info, context);
	if (has_stalled(slot, info) && !open_event(slot, agent->settings.period))
		fall_back_to_tick(slot);
	if (slot->ring.is_used && !thread_ring_serves(slot, context))
		return_to_signals(slot);
	else if (slot->has_event && info->si_code != SI_TIMER && thread_ring_take(slot, context))
		close_event(slot);
	if (agent->settings.switch_cost && !agent->avoids_perf &&
	    (slot->has_event || slot->ring.is_used || slot->is_spared) &&
	    ++slot->signals >= (slot->is_spared ? SIGNALS_UNTIL_RETURN : SIGNALS_UNTIL_REVIEW))
		reconsider_clock(slot);
	return weight;
}
