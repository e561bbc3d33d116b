// Writes heap events into the channel. When that is full, the thread waits for the collector.
#include "runtime-hooks/agent/state.h"
#include "runtime-hooks/heap/heap.h"

// A collector that reads nothing for so long ends the recording of this heap.
enum { MOST_NAPS = 20000, NAP = 100 * MICROSECOND };

uint64_t heap_interval(void)
{
	return agent_is_running() && agent->channel->heap_hooks == HEAP_HOOKS_ON ? agent->settings.heap_interval
	                                                                         : 0;
}

void events_begin(void)
{
	if (agent->settings.heap_interval)
		agent->channel->heap_hooks = HEAP_HOOKS_ON;
}

uint64_t events_next_order(void)
{
	static _Atomic uint64_t order;
	return ++order;
}

// Signals have to be blocked, since the collector cannot read past a message that a handler has jumped away
// from.
static struct message *reserve(size_t size)
{
	struct channel *channel = agent->channel;
	uint64_t drained_at = 0;
	for (int naps = 0; heap_interval(); naps++) {
		struct message *message = channel_reserve(channel, size, CHANNEL_SHARE_OF_HEAP);
		if (message)
			return message;
		naps = drained_at == channel->drained_at ? naps : 0;
		drained_at = channel->drained_at;
		if (naps == MOST_NAPS)
			channel->heap_hooks = HEAP_HOOKS_STOPPED;
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP}, NULL);
	}
	return NULL;
}

static void commit(struct message *message, enum message_type type, int tid)
{
	message->type = type;
	message->tid = (uint32_t)tid;
	message->time = agent_now();
	channel_commit(message);
}

void events_post(const struct heap_event *event)
{
	if (!heap_interval())
		return;
	uint64_t mask = raw_block_signals();
	struct notice_message *message = (struct notice_message *)reserve(sizeof *message + 1);
	if (message) {
		message->notice.heap = *event;
		*message->text = 0;
		commit(&message->header, NOTICE_HEAP_EVENT, agent->pid);
	}
	raw_restore_signals(mask);
}

// Script frames tell only as they are copied how much room they need.
static struct sample_message *begin_sample(struct thread_slot *slot, uintptr_t sp, size_t stack_size)
{
	for (bool is_first = true;; is_first = false) {
		size_t room = slot ? scripts_room(slot) : 0;
		struct sample_message *sample = (struct sample_message *)reserve(
		    sizeof *sample + sizeof(struct heap_sample) + room * sizeof(struct captured_frame) + stack_size);
		if (!sample)
			return NULL;
		sample->script_room = (uint32_t)room;
		sample->script_end = CAPTURE_NONE;
		if (!room ||
		    scripts_capture(slot, sp, sample,
		                    (struct captured_frame *)(sample->data + sizeof(struct heap_sample))) ||
		    !is_first)
			return sample;
		commit(&sample->header, MESSAGE_PADDING, 0);
	}
}

bool events_post_sample(const struct heap_event *event, const char *class_name)
{
	if (!heap_interval() || pause_clock_is_paused(&agent->channel->pause_clock))
		return false;
	uint64_t registers[REGISTER_COUNT] = {0}, mask = raw_block_signals();
	capture_registers(registers);
	// A thread that libc has started for itself has no slot.
	struct thread_slot *slot = own_slot(), stranger = {slot ? 0 : (int)raw_syscall(SYS_gettid)};
	const struct thread_slot *thread = slot ? slot : &stranger;
	struct stack_part part = part_above(thread, registers[REGISTER_SP]);
	struct sample_message *sample = begin_sample(slot, registers[REGISTER_SP], part.size);
	if (sample) {
		struct heap_sample *told = (struct heap_sample *)sample->data;
		size_t length = strnlen(class_name, sizeof told->class_name - 1);
		told->event = *event;
		raw_copy(told->class_name, class_name, length);
		told->class_name[length] = 0;
		sample->region = slot ? *region_of_slot(slot) : 0;
		raw_copy(sample->registers, registers, sizeof registers);
		sample->parts[0].address = part.start;
		sample->parts[0].size = copy_part(
		    thread, (uint8_t *)(told + 1) + sample->script_room * sizeof(struct captured_frame), &part);
		sample->parts[1].size = 0;
		commit(&sample->header, MESSAGE_HEAP_SAMPLE, thread->tid);
	}
	raw_restore_signals(mask);
	return sample;
}
