// The CPU timer of a thread, and how much time each of its signals stands for. Runs in the signal handler.
//
// The timer fires on the kernel's tick, so a signal stands for about one tick. Giving it the exact time since
// the last signal would favour whatever runs late in a burst of work. But the scheduler acts on the tick too,
// so ticks land on some threads far more often than their CPU time warrants, and miss others. An account holds
// that difference, and each sample settles a part of it.
#include "base/random.h"
#include "runtime-hooks/agent/state.h"

enum {
	TICKS_OF_BRIEF_THREAD = 4,
	SETTLED_IN_SAMPLES = 4,
	MOST_TICKS_OWED = 32,
};

static struct ticked_time ticked_time(const struct thread_slot *slot)
{
	uint64_t user = raw_clock_read(clock_of(slot, TICKED_USER_TIME));
	return (struct ticked_time){user, saturating_sub(raw_clock_read(clock_of(slot, TICKED_TIME)), user)};
}

static bool is_brief(const struct thread_slot *slot)
{
	return slot->cpu_time_accounted - slot->cpu_time_at_start < TICKS_OF_BRIEF_THREAD * agent->tick;
}

// Most brief threads get no tick, so those that were started with the same function share an account.
static _Atomic int64_t *account_of(const struct thread_slot *slot)
{
	uint64_t key = is_brief(slot) ? (uintptr_t)slot->function : (uint64_t)slot->tid;
	return &agent->tick_accounts[hash_bits(key, TICK_ACCOUNT_BITS)];
}

static int64_t take_cpu_time(struct thread_slot *slot, uint64_t now)
{
	int64_t time = (int64_t)(now - slot->cpu_time_accounted);
	slot->cpu_time_accounted = now;
	return time;
}

bool ticks_start(struct thread_slot *slot)
{
	if (slot->timer != NO_TIMER)
		return true;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = agent->settings.signal};
	event.sigev_value.sival_ptr = (void *)clocks_cookie(slot);
	event.sigev_notify_thread_id = slot->tid;
	if (raw_syscall(SYS_timer_create, clock_of(slot, TICKED_TIME), &event, &slot->timer))
		return false;
	slot->last_tick = ticked_time(slot);
	// The first tick comes after half an interval on average, and stands for a whole one.
	slot->cpu_time_at_start = slot->cpu_time_accounted = cpu_time_of(slot) - agent->tick / 2;
	slot->ticked_remainder = random_below(&slot->random, agent->settings.period);
	// Fires on every tick that lands on the thread, so that each signal is about one tick alone.
	struct timespec interval = ns_to_timespec(agent->tick / 4);
	struct itimerspec times = {interval, interval};
	return raw_syscall(SYS_timer_settime, slot->timer, 0, &times) == 0;
}

void ticks_stop(struct thread_slot *slot)
{
	if (slot->timer == NO_TIMER)
		return;
	raw_syscall(SYS_timer_delete, slot->timer);
	slot->timer = NO_TIMER;
	uint64_t now = cpu_time_of(slot);
	int64_t rest = take_cpu_time(slot, now - agent->tick / 2);
	if (now && !slot->has_event && is_brief(slot))
		*account_of(slot) += rest;
}

// Delivering perf's signal takes kernel time too, but that is already part of perf's period.
static bool is_near_overflow(const struct thread_slot *slot, uint64_t now)
{
	uint64_t since = now - slot->last_overflow;
	return since < SHORTEST_PERIOD || since - slot->event_period + SHORTEST_PERIOD / 4 < 2 * SHORTEST_PERIOD;
}

// Only brief threads are made up for in full. In a longer one the ticks may have missed other code than they
// now land on, and beside perf's clock, the time of interrupts in user code.
static uint64_t settle(struct thread_slot *slot, uint64_t ticked, int64_t used)
{
	_Atomic int64_t *account = account_of(slot);
	int64_t balance = *account, most = (int64_t)((is_brief(slot) ? MOST_TICKS_OWED : 1) * agent->tick);
	int64_t change = (balance < most ? balance : most) / SETTLED_IN_SAMPLES, least = -(int64_t)ticked * 7 / 8;
	change = change < least ? least : slot->has_event && change > 0 ? 0 : change;
	int64_t written_off = balance > most ? balance - most : 0;
	*account += used - (int64_t)ticked - change - written_off;
	return (uint64_t)((int64_t)ticked + change);
}

uint64_t ticks_weight(struct thread_slot *slot, const ucontext_t *context)
{
	struct ticked_time now = ticked_time(slot);
	uint64_t user = saturating_sub(now.user, slot->last_tick.user),
	         kernel = saturating_sub(now.kernel, slot->last_tick.kernel);
	uint64_t exact = cpu_time_of(slot), ticked = user + kernel;
	int64_t used = take_cpu_time(slot, exact);
	slot->last_tick = now;
	slot->user_ticks_since_overflow += user > 0;
	if (slot->ring.is_used)
		thread_ring_spend(slot, used);
	// More user time than this can only have piled up while the signal was blocked.
	if (user > 3 * agent->tick)
		return 0;
	// A kernel that accounts exactly, and not by ticks, gives both kinds of time at once.
	if (slot->has_event)
		ticked = context_leaves_kernel(context) || (!user && !is_near_overflow(slot, exact)) ? kernel : 0;
	uint64_t settled = settle(slot, ticked, used);
	// What a ring has sampled is not known here, so user time takes its part of the account with it.
	if (slot->ring.is_used && user)
		settled = context_leaves_kernel(context) ? min_u64(settled, kernel) : 0;
	slot->ticked_remainder += settled;
	uint64_t weight = slot->ticked_remainder - slot->ticked_remainder % agent->settings.period;
	slot->ticked_remainder -= weight;
	if (!slot->has_event && !slot->ring.is_used && !pause_clock_is_paused(&agent->channel->pause_clock))
		agent->channel->time_on_tick += weight;
	return weight;
}
