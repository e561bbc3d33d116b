// What the files of the agent share.
#pragma once

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/agent.h"

enum { NO_TIMER = -1, TICK_ACCOUNT_BITS = 6, MOST_SCRIPT_FIELDS = 12 };

// What the last capture of script frames read. The next asks for all of that in one system call.
struct script_reads {
	uint64_t depth, first_page; // of the frames
	uint64_t fields[MOST_SCRIPT_FIELDS];
	size_t field_count;
};

struct ticked_time {
	uint64_t user, kernel;
};

// A thread's side of its struct thread_ring.
struct ring_use {
	bool has_asked, is_used;
	uint32_t copy_size;
	uint32_t misfits; // earlier rings that it left for its stack
	// Since it was last decided whether to ask: the largest stack, the samples, and the time of the first.
	uint32_t deepest;
	uint64_t watched, watched_since;
};

// Once `armed` is set, only the thread itself touches its slot.
struct thread_slot {
	_Atomic int tid; // 0 for a free slot
	_Atomic bool armed;
	_Atomic bool in_handler;
	bool adopted;
	uint64_t handle;           // its pthread_t, or 0 if unknown
	struct stack_bounds stack; // zero if unknown
	const void *function;      // that it was started with, or NULL
	uint64_t random;
	struct script_reads script_reads;

	void *event_page; // keeps the perf event alive without a descriptor; the address outlasts the event
	struct thread_events *events; // in place of the clocks, when events are sampled
	bool has_event;
	bool in_first_period;
	uint64_t event_period;
	uint64_t last_overflow; // in the thread's CPU time
	uint64_t last_signal;   // by the wall clock
	uint64_t overflows, next_redraw;
	uint64_t period_draws; // for evenly_below
	uint64_t user_ticks_since_overflow;
	struct ring_use ring; // while it is used, there is no event

	uint64_t signals;
	struct {
		uint64_t waits, preemptions, cpu_time, time;
	} reviewed;                 // the thread's totals when its clock was last reconsidered
	bool is_spared, was_spared; // it has been taken off perf for switching so often

	int timer;
	struct ticked_time last_tick;
	uint64_t cpu_time_at_start;
	uint64_t cpu_time_accounted; // by samples and in the tick accounts
	uint64_t ticked_remainder;   // that has not yet made a whole period
};

// Lives in memory that a forked child finds zeroed.
struct agent {
	struct channel *channel;
	struct agent_settings settings;
	int pid;
	uint32_t generation; // differs for each profile, also from those of a parent
	uint64_t tick, page_size, largest_copy;
	int (*read_clock)(clockid_t, struct timespec *); // the vDSO's own, or NULL
	void (*wake_collector)(void);                    // or NULL
	_Atomic bool stopped, avoids_perf;
	_Atomic bool adopting, is_changing_clocks;
	_Atomic uint32_t beginning;  // threads that are taking or giving up their slot
	_Atomic uint64_t stalled_at; // one past the tail that a notice last gave up waiting on
	_Atomic uint32_t posting;    // threads that are writing a notice
	_Atomic uint32_t naps_for_welcome;
	_Atomic uint16_t region_index[2 * MOST_REGIONS];       // a hash table
	_Atomic int64_t tick_accounts[1 << TICK_ACCOUNT_BITS]; // see ticks.c
	_Atomic uint32_t slots_used;
	struct thread_slot slots[MOST_THREADS];
};

extern struct agent *agent;

static inline void wake_sleeping_collector(void)
{
	if (agent->channel->collector_sleeps && atomic_exchange(&agent->channel->collector_sleeps, false) &&
	    agent->wake_collector)
		agent->wake_collector();
}

static inline struct thread_slot *find_slot(int tid)
{
	for (uint32_t i = 0; i < agent->slots_used; i++)
		if (agent->slots[i].tid == tid)
			return &agent->slots[i];
	return NULL;
}

// The calling thread's, or NULL.
struct thread_slot *own_slot(void);

static inline _Atomic uint32_t *region_of_slot(const struct thread_slot *slot)
{
	return &agent->channel->threads[slot - agent->slots].region;
}

// A failure, as at the limit on locked memory, leaves a hole. The program may take that at once, so the caller
// must never touch those addresses again.
static inline bool map_event(void *address, size_t size, int event)
{
	return raw_syscall(SYS_mmap, address, size, PROT_READ, MAP_SHARED | MAP_FIXED, event, 0) >= 0;
}

// handler.c
struct stack_part {
	uintptr_t start;
	size_t size;
	bool may_fault;
};

// What to copy of the stack that has this stack pointer.
struct stack_part part_above(const struct thread_slot *slot, uintptr_t sp);
// Returns how much could be read.
size_t copy_part(const struct thread_slot *slot, uint8_t *to, const struct stack_part *part);

// clocks.c: when to interrupt a thread, and what an interrupt stands for.
enum thread_clock clocks_arm(struct thread_slot *slot);
void clocks_disarm(struct thread_slot *slot);
// Whether one of our clocks sent the signal. If so, *slot is its thread's, or NULL for a stale signal.
bool clocks_sent(const siginfo_t *info, struct thread_slot **slot);
// How much CPU time this interrupt stands for, which may be none.
uint64_t clocks_weight(struct thread_slot *slot, const siginfo_t *info, const ucontext_t *context);
// Has signals sample the calling thread from now on. For outside the handler.
void clocks_leave_ring(struct thread_slot *slot);

// What a signal carries to say whose it is.
uint64_t clocks_cookie(const struct thread_slot *slot);

// The kernel's clocks of a thread. The TICKED ones advance only by the timer ticks that land on it.
enum cpu_clock { TICKED_TIME, TICKED_USER_TIME, EXACT_TIME };

static inline long clock_of(const struct thread_slot *slot, enum cpu_clock which)
{
	enum { PER_THREAD = 4 };
	return ~(long)slot->tid * 8 + PER_THREAD + which;
}

static inline uint64_t cpu_time_of(const struct thread_slot *slot)
{
	return raw_clock_read(clock_of(slot, EXACT_TIME));
}

// Interrupts much closer together than this leave the thread no time to run.
#define SHORTEST_PERIOD (40 * MICROSECOND)

// ticks.c: the CPU timer, which fires on the kernel's tick.
bool ticks_start(struct thread_slot *slot);
void ticks_stop(struct thread_slot *slot);
uint64_t ticks_weight(struct thread_slot *slot, const ucontext_t *context);

// thread_ring.c
// For each overflow. Says whether a ring samples the thread from now on.
bool thread_ring_take(struct thread_slot *slot, const ucontext_t *context);
// For each tick meanwhile.
void thread_ring_spend(struct thread_slot *slot, int64_t cpu_time);
bool thread_ring_serves(struct thread_slot *slot, const ucontext_t *context);
// Also withdraws a request.
void thread_ring_leave(struct thread_slot *slot);

// events.c
bool events_arm(struct thread_slot *slot);
void events_disarm(struct thread_slot *slot);
// Takes what has overflowed since the last call, and says whether anything has.
bool events_read(struct thread_slot *slot, struct event_reading *reading);
// Keeps the writing of a message from causing page faults that would be counted as the program's.
void events_prepare_ring(size_t message_size);

// scripts.c
// For how many script frames a sample should have room; 0 without an interpreter.
size_t scripts_room(const struct thread_slot *slot);
// Returns false if the room was too small. There is more the next time.
bool scripts_capture(struct thread_slot *slot, uintptr_t sp, struct sample_message *sample,
                     struct captured_frame *frames);

// restart.c
void restart_as_program_would(ucontext_t *context);

// context_*.c
void context_copy_registers(const ucontext_t *context, uint64_t registers[REGISTER_COUNT]);

// Whether the thread was coming back from a system call or a fault, as opposed to an interrupt of user code.
bool context_leaves_kernel(const ucontext_t *context);
// Whether the kernel is about to make a call again that it would have failed for a handler without SA_RESTART.
bool context_is_restarting(const ucontext_t *context);
// Makes that call fail with EINTR.
void context_interrupt_call(ucontext_t *context);
