#include "sampler/sources/perf_ring/record.h"

#include <time.h>

#include "base/alloc.h"
#include "pmu/events/event.h"
#include "sampler/pipeline/deep_stacks.h"

// Each record but a sample ends with its thread, its time and its event's two ids.
enum { TRAILER_SIZE = 4 * WORD };

// With a fixed period, asking for it would make a software event other than a clock sample each time.
static bool has_period(const struct event_group *group)
{
	return !group->period || event_is_clock(&group->codes[0]);
}

struct perf_event_attr ring_record_attributes(const struct event_group *group)
{
	bool has_counts = group->count > 1;
	return (struct perf_event_attr){
	    .sample_period = group->period + group->frequency,
	    .freq = !group->period,
	    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
	                   PERF_SAMPLE_STREAM_ID | (has_period(group) ? PERF_SAMPLE_PERIOD : 0) |
	                   (has_counts ? PERF_SAMPLE_READ : 0) | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
	                   PERF_SAMPLE_STACK_USER,
	    .read_format = GROUP_READ_FORMAT,
	    .mmap = 1,
	    .mmap2 = 1,
	    .comm = 1,
	    .comm_exec = 1,
	    .task = 1,
	    .sample_id_all = 1,
	    .exclude_callchain_kernel = group->codes[0].excludes_kernel != 0,
	    .exclude_callchain_user = HAS_LINK_REGISTER, // it is for Go on x86-64
	    .use_clockid = 1,
	    .clockid = CLOCK_MONOTONIC,
	    .sample_regs_user = ring_register_mask,
	    .sample_stack_user = LARGEST_KERNEL_COPY,
	};
}

static void copy_out(struct ring_position from, void *to, size_t size)
{
	size_t offset = from.at & (from.size - 1), first = min_u64(size, from.size - offset);
	memcpy(to, from.buffer + offset, first);
	memcpy((uint8_t *)to + first, from.buffer, size - first);
}

static struct ring_position skip(struct ring_position *position, uint64_t size)
{
	struct ring_position before = *position;
	position->at += size;
	return before;
}

static uint64_t next_word(struct ring_position *position)
{
	uint64_t word;
	copy_out(skip(position, WORD), &word, WORD);
	return word;
}

// Takes two 32-bit fields.
static void next_pair(struct ring_position *position, int *first, int *second)
{
	copy_out(skip(position, sizeof(int)), first, sizeof(int));
	copy_out(skip(position, sizeof(int)), second, sizeof(int));
}

struct perf_event_header ring_record_header(struct ring_position position)
{
	struct perf_event_header header;
	copy_out(position, &header, sizeof header);
	return header;
}

static struct ring_record *with_room(const struct ring_record *record, size_t size)
{
	struct ring_record *copy = must_realloc(NULL, sizeof *record + size, 1);
	memcpy(copy, record, sizeof *record);
	return copy;
}

static void decode_registers(struct ring_position *position, struct registers *registers)
{
	uint64_t abi = next_word(position);
	for (size_t i = 0; i < REGISTER_COUNT && abi != PERF_SAMPLE_REGS_ABI_NONE; i++)
		register_set(registers, ring_register_order[i], next_word(position));
}

static struct ring_record *decode_sample(struct ring_position position, unsigned misc,
                                         const struct event_group *group)
{
	struct ring_record record = {.type = PERF_RECORD_SAMPLE};
	skip(&position, WORD); // the PC, which is among the registers or the kernel's frames too
	next_pair(&position, &record.pid, &record.tid);
	record.time = next_word(&position);
	record.source = next_word(&position);
	record.sample.stream = next_word(&position);
	record.sample.period = has_period(group) ? next_word(&position) : group->period;
	if (group->count > 1) {
		skip(&position, offsetof(struct group_counts, values));
		copy_out(skip(&position, group->count * WORD), record.sample.counts, group->count * WORD);
	}
	uint64_t chain_length = next_word(&position);
	struct ring_position chain = skip(&position, chain_length * WORD);
	decode_registers(&position, &record.sample.registers);
	uint64_t room = next_word(&position);
	struct ring_position stack = skip(&position, room);
	record.sample.stack_size = room ? min_u64(next_word(&position), room) : 0;
	record.sample.stack_goes_on = room && record.sample.stack_size == room;
	// Unwinding that PC over the later stack could take a dead return address for the caller.
	if (ring_precise_pc_is_early && group->codes[0].precise_level && event_code_uses_pmu(&group->codes[0]) &&
	    (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER) {
		record.sample.has_only_pc = true;
		record.sample.stack_goes_on = false;
		record.sample.stack_size = chain_length = 0;
	}

	size_t offset = stack.at & (stack.size - 1);
	bool is_copied = !stack.stays || offset + record.sample.stack_size > stack.size;
	struct ring_record *whole =
	    with_room(&record, chain_length * WORD + (is_copied ? record.sample.stack_size : 0));
	size_t count = 0, *of_context = &whole->sample.kernel_frames;
	for (; chain_length; chain_length--) {
		uint64_t address = next_word(&chain);
		if (of_context == &whole->sample.user_frames || address < (uint64_t)PERF_CONTEXT_MAX) {
			whole->data[count++] = address;
			++*of_context;
		} else if (address == (uint64_t)PERF_CONTEXT_USER) {
			of_context = &whole->sample.user_frames;
		}
	}
	whole->sample.stack = is_copied ? (const uint8_t *)(whole->data + count) : stack.buffer + offset;
	if (is_copied)
		copy_out(stack, whole->data + count, whole->sample.stack_size);
	return whole;
}

struct ring_record *ring_record_decode(struct ring_position position, const struct event_group *group)
{
	struct perf_event_header header = ring_record_header(position);
	struct ring_position trailer = {position.buffer, position.size, position.at + header.size - TRAILER_SIZE};
	skip(&position, sizeof header);
	if (header.type == PERF_RECORD_SAMPLE)
		return decode_sample(position, header.misc, group);
	struct ring_record record = {.type = header.type};
	uint64_t end = trailer.at;
	int ignored;
	skip(&trailer, WORD);
	record.time = next_word(&trailer);
	record.source = next_word(&trailer);
	switch (header.type) {
	case PERF_RECORD_MMAP2:
		next_pair(&position, &record.pid, &record.tid);
		record.map.start = next_word(&position);
		record.map.size = next_word(&position);
		record.map.offset = next_word(&position);
		skip(&position, WORD); // the device
		record.map.inode = next_word(&position);
		skip(&position, 2 * (size_t)WORD); // the inode's generation, protection and flags
		break;
	case PERF_RECORD_COMM:
		next_pair(&position, &record.pid, &record.tid);
		record.is_exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		next_pair(&position, &record.pid, &record.parent);
		next_pair(&position, &record.tid, &ignored);
		break;
	case PERF_RECORD_LOST:
		skip(&position, WORD);
		record.lost = next_word(&position);
		break;
	case PERF_RECORD_THROTTLE: break;
	default: return NULL;
	}
	size_t length = saturating_sub(end, position.at);
	struct ring_record *whole = with_room(&record, length + 1);
	copy_out(position, whole->data, length);
	((char *)whole->data)[length] = 0;
	return whole;
}
