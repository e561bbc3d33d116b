// Runs in the signal handler. It only copies: the registers and the live part of the stack go into the buffer.
#include <errno.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"

enum {
	// From a stack whose top is unknown, and from any stack when the buffer is short of room.
	SMALL_COPY = 64 << 10,
	DROPS_BETWEEN_CHECKS = 256,
};

uint64_t agent_now(void)
{
	struct timespec time;
	if (!agent->read_clock || agent->read_clock(CLOCK_MONOTONIC, &time))
		return raw_clock_read(CLOCK_MONOTONIC);
	return timespec_to_ns(time);
}

static struct stack_part part_within(uintptr_t sp, uintptr_t low, uintptr_t top)
{
	// An epilogue's CFI still points at registers that were just popped.
	uintptr_t start = max_u64(sp - RED_ZONE, low);
	return (struct stack_part){start, min_u64(top - start, agent->largest_copy), false};
}

struct stack_part part_above(const struct thread_slot *slot, uintptr_t sp)
{
	if (sp >= slot->stack.low && sp < slot->stack.top) {
		struct stack_part part = part_within(sp, slot->stack.low, slot->stack.top);
		// The lower bound is only good to a page or so.
		part.may_fault = sp - slot->stack.low < 2 * agent->page_size;
		return part;
	}
	// glibc puts a thread's descriptor at the top of its stack. For a coroutine's there is no telling.
	uintptr_t descriptor = slot->adopted ? raw_thread_pointer() : 0;
	struct stack_part part = part_within(sp, sp & -agent->page_size,
	                                     descriptor - sp < agent->largest_copy ? descriptor : sp + SMALL_COPY);
	part.may_fault = true;
	return part;
}

// The stack pointer from before the thread moved to its alternate stack, or 0. The kernel saved it in the
// signal frame nearest the top, which is known by the description of that very stack inside it.
static uintptr_t sp_before_alternate_stack(const stack_t *alternate, uintptr_t sp)
{
	enum { ALIGNMENT = 16, KERNEL_CONTEXT = offsetof(ucontext_t, uc_sigmask) };
	uintptr_t low = (uintptr_t)alternate->ss_sp;
	for (uintptr_t at = (low + alternate->ss_size - KERNEL_CONTEXT) & -(uintptr_t)ALIGNMENT; at >= sp;
	     at -= ALIGNMENT) {
		const ucontext_t *saved = (const ucontext_t *)at;
		if (saved->uc_stack.ss_sp == alternate->ss_sp && saved->uc_stack.ss_size == alternate->ss_size &&
		    context_sp(saved) - low > alternate->ss_size)
			return context_sp(saved);
	}
	return 0;
}

static void choose_parts(const struct thread_slot *slot, const ucontext_t *context, struct stack_part parts[2])
{
	uintptr_t sp = context_sp(context), low = (uintptr_t)context->uc_stack.ss_sp;
	parts[1] = (struct stack_part){0};
	if (sp - low >= context->uc_stack.ss_size) {
		parts[0] = part_above(slot, sp);
		return;
	}
	parts[0] = part_within(sp, low, low + context->uc_stack.ss_size);
	uintptr_t interrupted = sp_before_alternate_stack(&context->uc_stack, sp);
	if (interrupted) {
		parts[1] = part_above(slot, interrupted);
		parts[1].may_fault = true;
	}
}

size_t copy_part(const struct thread_slot *slot, uint8_t *to, const struct stack_part *part)
{
	if (!part->size)
		return 0;
	if (!part->may_fault) {
		raw_copy(to, (const void *)part->start, part->size);
		return part->size;
	}
	return raw_read_own(slot->tid, to, part->start, part->size);
}

static struct sample_message *reserve_sample(size_t fixed_size, struct stack_part parts[2])
{
	struct channel *channel = agent->channel;
	size_t size = fixed_size + parts[0].size + parts[1].size;
	if (agent->settings.events.count)
		events_prepare_ring(size);
	struct message *message = channel_reserve(
	    channel, size, size > SMALL_COPY ? CHANNEL_SHARE_OF_SAMPLES - 2 * MIB : CHANNEL_SHARE_OF_SAMPLES);
	if (!message && parts[0].size + parts[1].size > SMALL_COPY) {
		parts[0].size = min_u64(parts[0].size, SMALL_COPY);
		parts[1].size = 0;
		message = channel_reserve(channel, fixed_size + parts[0].size, CHANNEL_SHARE_OF_SAMPLES);
	}
	return (struct sample_message *)message;
}

static void count_drop(_Atomic uint64_t *drops)
{
	int collector = agent->settings.collector_pid;
	atomic_fetch_sub(&agent->channel->samples_waiting, 1);
	if (++*drops % DROPS_BETWEEN_CHECKS == 0 && collector && raw_syscall(SYS_kill, collector, 0) == -ESRCH)
		agent->stopped = true;
}

// With the script frames, which tell only as they are copied how much room they need.
static struct sample_message *begin_sample(struct thread_slot *slot, const ucontext_t *context,
                                           size_t reading_size, struct stack_part parts[2])
{
	for (bool is_first = true;; is_first = false) {
		size_t room = scripts_room(slot);
		struct sample_message *sample =
		    reserve_sample(sizeof *sample + reading_size + room * sizeof(struct captured_frame), parts);
		if (!sample)
			return NULL;
		sample->script_room = (uint32_t)room;
		sample->script_end = CAPTURE_NONE;
		if (!room ||
		    scripts_capture(slot, context_sp(context), sample,
		                    (struct captured_frame *)(sample->data + reading_size)) ||
		    !is_first)
			return sample;
		sample->header.type = MESSAGE_PADDING;
		channel_commit(&sample->header);
	}
}

static void take_sample(struct thread_slot *slot, const ucontext_t *context, uint64_t weight,
                        const struct event_reading *reading)
{
	struct channel *channel = agent->channel;
	if (pause_clock_is_paused(&channel->pause_clock)) {
		channel->cpu_time_paused += weight;
		return;
	}
	if (atomic_fetch_add(&channel->samples_waiting, 1) >= agent->settings.max_samples &&
	    agent->settings.max_samples) {
		count_drop(&channel->dropped_by_limit);
		return;
	}
	struct stack_part parts[2];
	choose_parts(slot, context, parts);
	size_t reading_size = reading ? sizeof *reading : 0;
	struct sample_message *sample = begin_sample(slot, context, reading_size, parts);
	if (!sample) {
		count_drop(&channel->dropped_when_full);
		return;
	}
	sample->header.type = MESSAGE_SAMPLE;
	sample->header.tid = (uint32_t)slot->tid;
	sample->header.time = agent_now();
	sample->weight = weight;
	sample->region = atomic_load_explicit(region_of_slot(slot), memory_order_relaxed);
	context_copy_registers(context, sample->registers);
	if (reading)
		raw_copy(sample->data, reading, reading_size);
	uint8_t *to = sample->data + reading_size + sample->script_room * sizeof(struct captured_frame);
	for (int i = 0; i < 2; i++) {
		sample->parts[i].address = parts[i].start;
		to += sample->parts[i].size = copy_part(slot, to, &parts[i]);
	}
	channel_commit(&sample->header);
	uint64_t ends = channel->ends;
	if (channel_head(ends) - channel_tail(ends) > CHANNEL_WORTH_WAKING_FOR ||
	    (agent->settings.max_samples && channel->samples_waiting > agent->settings.max_samples / 4))
		wake_sleeping_collector();
}

static void sample_event(struct thread_slot *slot, const ucontext_t *context)
{
	struct event_reading reading;
	if (!events_read(slot, &reading))
		return;
	take_sample(slot, context, 0, &reading);
	// Overflows meanwhile were the handler's own, such as its page faults.
	events_read(slot, &reading);
}

bool agent_handle_signal(const siginfo_t *info, ucontext_t *context)
{
	struct thread_slot *slot;
	if (!agent || !clocks_sent(info, &slot))
		return false;
	// First, before another thread can take the signal that this looks for.
	restart_as_program_would(context);
	if (!slot)
		return true;
	slot->in_handler = true;
	bool is_armed = !agent->is_changing_clocks && slot->armed;
	if (is_armed && (agent->stopped || agent->channel->closed)) {
		clocks_disarm(slot);
	} else if (is_armed && agent->settings.events.count) {
		sample_event(slot, context);
	} else if (is_armed) {
		uint64_t weight = clocks_weight(slot, info, context);
		if (weight)
			take_sample(slot, context, weight, NULL);
	}
	atomic_store_explicit(&slot->in_handler, false, memory_order_release);
	return true;
}
