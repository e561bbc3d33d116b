// When to interrupt a thread, and how much time each interrupt stands for. Runs in the signal handler.
//
// A thread has a perf event, a CPU timer, or both: where perf may count only user time, the timer supplies the
// kernel's. Time that neither saw is never given to a later sample. It shows as the gap between time used and
// sampled.
#include <linux/perf_event.h>
#include <sys/resource.h>

#include "base/random.h"
#include "base/raw_syscall.h"
#include "sampler/agent/state.h"

#define COOKIE_MARK UINT64_C(0x736f6e6400000000)

enum {
	TRAP_BY_PERF = 6,
	PERF_SIGNAL_WAS_BLOCKED = 1,
	// Interrupts much closer together than this leave the thread no time to run.
	SHORTEST_PERIOD = 40 * MICROSECOND,
	// libc blocks signals for less than this, around clone and the like.
	LONGEST_BRIEF_BLOCK = 5 * MILLISECOND,
	FIRST_REDRAW = 32,
	OVERFLOWS_UNTIL_READING = 8,
	// Perf is given up when its cost in context switches passes the first share, in percent, and resumed below
	// the second.
	COSTLY = 8,
	CHEAP_AGAIN = 2,
	FEWEST_COSTLY_SWITCHES = 24,
	SIGNALS_UNTIL_REVIEW = 8,
	SIGNALS_UNTIL_RETURN = 32,
};

// The kernel's clocks of a thread. The first two advance only by the ticks that land on it, so weighing a tick
// by them is unbiased, whereas the exact clock would give it time that was spent elsewhere.
enum cpu_clock { TICKED_TIME, TICKED_USER_TIME, EXACT_TIME };

// siginfo_t as the kernel fills it for sigtrap. glibc has no names for these fields.
struct perf_siginfo {
	int signal, error, code, padding;
	void *address;
	uint64_t cookie;
	uint32_t type, flags;
} __attribute__((may_alias));

static long clock_of(const struct thread_slot *slot, enum cpu_clock which)
{
	enum { PER_THREAD = 4 };
	return ~(long)slot->tid * 8 + PER_THREAD + which;
}

static uint64_t cpu_time(const struct thread_slot *slot)
{
	return raw_clock_read(clock_of(slot, EXACT_TIME));
}

static struct ticked_time ticked_time(const struct thread_slot *slot)
{
	uint64_t user = raw_clock_read(clock_of(slot, TICKED_USER_TIME));
	return (struct ticked_time){user, excess(raw_clock_read(clock_of(slot, TICKED_TIME)), user)};
}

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
	int event = task_clock_open(agent->settings.clock, slot->tid, period, agent->signal, clocks_cookie(slot));
	if (event < 0)
		return false;
	close_event(slot);
	slot->has_event = map_event(slot->event_page, agent->page_size, event);
	if (!slot->has_event) {
		slot->event_page = NULL;
	} else {
		slot->event_period = period;
		slot->last_overflow = cpu_time(slot);
		raw_syscall(SYS_ioctl, event, PERF_EVENT_IOC_ENABLE, 0);
	}
	raw_syscall(SYS_close, event);
	return slot->has_event;
}

static uint64_t random_phase(struct thread_slot *slot)
{
	return 1 + random_below(&slot->random, agent->settings.period);
}

static bool start_timer(struct thread_slot *slot)
{
	if (slot->timer != NO_TIMER)
		return true;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = agent->signal};
	event.sigev_value.sival_ptr = (void *)clocks_cookie(slot);
	event._sigev_un._tid = slot->tid;
	if (raw_syscall(SYS_timer_create, clock_of(slot, TICKED_TIME), &event, &slot->timer))
		return false;
	slot->last_tick = ticked_time(slot);
	slot->ticked_remainder = random_phase(slot) - 1;
	// Fires on every tick that lands on the thread, so that each signal is about one tick alone.
	struct timespec interval = ns_to_timespec(agent->tick / 4);
	struct itimerspec times = {interval, interval};
	return raw_syscall(SYS_timer_settime, slot->timer, 0, &times) == 0;
}

static void stop_timer(struct thread_slot *slot)
{
	if (slot->timer != NO_TIMER)
		raw_syscall(SYS_timer_delete, slot->timer);
	slot->timer = NO_TIMER;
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
	slot->overflows = slot->switches_reviewed = slot->time_reviewed = 0;
	slot->is_spared = slot->was_spared = false;
	slot->next_redraw = FIRST_REDRAW;
	slot->period_draws = random_next(&slot->random);
	slot->surplus_draws = random_next(&slot->random);
	// A random first period gives a brief thread its fair chance of a sample.
	slot->in_first_period = true;
	bool on_perf = source != CLOCK_TIMERS && open_event(slot, random_phase(slot));
	bool on_tick = !(on_perf && source == CLOCK_PERF_ALL) && start_timer(slot);
	slot->armed = true;
	return on_perf ? THREAD_ON_PERF : on_tick ? THREAD_ON_TICK : THREAD_NOT_SAMPLED;
}

void clocks_disarm(struct thread_slot *slot)
{
	if (!atomic_exchange(&slot->armed, false))
		return;
	(agent->settings.events.count ? events_disarm : close_event)(slot);
	stop_timer(slot);
}

// Whether an event sent the signal without a cookie. If the kernel has no room for a signal's details, it comes
// as if from process 0. Passing that on would kill the program.
static bool is_from_unnamed_event(const siginfo_t *info)
{
	if (info->si_code == SI_USER)
		return !info->si_pid && !info->si_uid && agent->settings.clock != CLOCK_TIMERS;
	return info->si_signo != SIGTRAP && info->si_code == POLL_IN &&
	       agent->settings.clock == CLOCK_PERF_USER_SIGIO;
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

static void restart_event(struct thread_slot *slot, uint64_t period)
{
	if (open_event(slot, period))
		return;
	// As after dropping privileges. A first period must not go on repeating, but a regular one can.
	if (slot->in_first_period)
		close_event(slot);
	if (!slot->has_event && start_timer(slot))
		agent->channel->threads_moved_to_tick++;
}

// A period 1.5 to 15% short of the one asked for sweeps through every phase of periodic work, and the surplus
// interrupts are dropped. The range is wide, since a loop that goes by the clock falls into step with any
// period within an interrupt's length of its own. It is drawn anew ever more rarely, since that takes a
// descriptor for a moment.
static void redraw_period(struct thread_slot *slot)
{
	uint64_t period = agent->settings.period;
	// A much shorter second period would favour threads that live for about one.
	uint64_t range = period * (slot->in_first_period ? 35 : 135) / 1000;
	restart_event(slot, period - period * 15 / 1000 - evenly_below(&slot->period_draws, range));
	slot->in_first_period = false;
}

static uint64_t first_overflow_span(struct thread_slot *slot, uint64_t elapsed)
{
	uint64_t period = agent->settings.period, late = excess(elapsed, slot->event_period);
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
	           : cpu_time(slot);
}

static uint64_t overflow_span(struct thread_slot *slot, const ucontext_t *context)
{
	uint64_t now = cpu_time_at_overflow(slot), elapsed = excess(now, slot->last_overflow),
	         period = slot->event_period;
	// Left over from the event before, or the time was stolen by a hypervisor.
	if (!slot->has_event || elapsed < period / 4)
		return 0;
	if (slot->in_first_period)
		return first_overflow_span(slot, elapsed);

	// The signal waits until the thread leaves the kernel, so one may stand for many overflows.
	bool is_late = elapsed > period + period / 4;
	uint64_t span = is_late ? period : elapsed;
	if (is_late && agent->settings.clock == CLOCK_PERF_ALL && context_leaves_kernel(context)) {
		span = min_u64(elapsed, max_u64((elapsed + period / 8) / period, 1) * period);
		slot->last_overflow += span;
	} else {
		slot->last_overflow = now;
	}
	if (++slot->overflows == slot->next_redraw) {
		slot->next_redraw += max_u64(FIRST_REDRAW, slot->next_redraw / 4);
		redraw_period(slot);
	}
	return span;
}

static bool signal_was_blocked(const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && (((const struct perf_siginfo *)info)->flags & PERF_SIGNAL_WAS_BLOCKED);
}

static uint64_t event_periods(struct thread_slot *slot, const siginfo_t *info, const ucontext_t *context)
{
	uint64_t span = overflow_span(slot, context), period = agent->settings.period;
	// Then this is where signals were unblocked. That is near where the time went only after a brief block.
	if (signal_was_blocked(info) && span > max_u64(LONGEST_BRIEF_BLOCK, 2 * period))
		return 0;
	return (span + evenly_below(&slot->surplus_draws, period)) / period;
}

// Delivering perf's signal takes kernel time too, but that is already part of perf's period.
static bool is_near_overflow(const struct thread_slot *slot)
{
	uint64_t since = cpu_time(slot) - slot->last_overflow;
	return since < SHORTEST_PERIOD || since - slot->event_period + SHORTEST_PERIOD / 4 < 2 * SHORTEST_PERIOD;
}

static uint64_t timer_periods(struct thread_slot *slot, const ucontext_t *context)
{
	struct ticked_time now = ticked_time(slot);
	uint64_t user = excess(now.user, slot->last_tick.user), kernel = excess(now.kernel, slot->last_tick.kernel);
	slot->last_tick = now;
	// More user time than this can only have piled up while the signal was blocked.
	if (user > 3 * agent->tick)
		return 0;
	// A kernel that accounts exactly, and not by ticks, gives both kinds of time at once.
	if (!slot->has_event)
		slot->ticked_remainder += user + kernel;
	else if (kernel && (context_leaves_kernel(context) || (!user && !is_near_overflow(slot))))
		slot->ticked_remainder += kernel;
	uint64_t periods = slot->ticked_remainder / agent->settings.period;
	slot->ticked_remainder %= agent->settings.period;
	return periods;
}

// Under a hypervisor, perf's clock can make a thread that switches very often several times slower, which also
// bends its profile. The tick costs nothing there.
static void reconsider_clock(struct thread_slot *slot)
{
	struct rusage usage;
	usage.ru_nvcsw = usage.ru_nivcsw = 0;
	raw_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
	uint64_t switches = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw), now = cpu_time(slot);
	uint64_t new_switches = switches - slot->switches_reviewed;
	uint64_t percent = new_switches * agent->settings.switch_cost * 100 / (now - slot->time_reviewed + 1);
	slot->switches_reviewed = switches;
	slot->time_reviewed = now;
	slot->signals = 0;
	if (slot->has_event && percent >= COSTLY && new_switches >= FEWEST_COSTLY_SWITCHES && start_timer(slot)) {
		close_event(slot);
		agent->channel->has_spared_threads = true;
		agent->channel->threads_moved_to_tick += !slot->was_spared;
		slot->is_spared = slot->was_spared = true;
	} else if (slot->is_spared && percent < CHEAP_AGAIN) {
		slot->is_spared = false;
		slot->in_first_period = true;
		if (open_event(slot, random_phase(slot)) && agent->settings.clock == CLOCK_PERF_ALL)
			stop_timer(slot);
	}
}

uint64_t clocks_periods(struct thread_slot *slot, const siginfo_t *info, const ucontext_t *context)
{
	uint64_t periods =
	    info->si_code == SI_TIMER ? timer_periods(slot, context) : event_periods(slot, info, context);
	if (agent->settings.switch_cost && !agent->avoids_perf && (slot->has_event || slot->is_spared) &&
	    ++slot->signals >= (slot->is_spared ? SIGNALS_UNTIL_RETURN : SIGNALS_UNTIL_REVIEW))
		reconsider_clock(slot);
	return periods;
}
