// What the kernel puts in a perf buffer, taken apart.
#pragma once

#include "pmu/event_group.h"
#include "unwind/arch/machine.h"

struct ring_record {
	uint32_t type; // PERF_RECORD_*
	int pid, tid, cpu;
	uint64_t time;
	uint64_t source; // the id of the event, or of the one that it was inherited from
	union {
		struct {
			uint64_t stream; // the id of the event itself
			uint64_t period;
			uint64_t counts[MOST_GROUPED_EVENTS];
			struct registers registers; // of user code; none is known if there is none
			size_t kernel_frames, user_frames, stack_size;
			const uint8_t *stack;
			bool stack_goes_on; // beyond the copy
			bool has_only_pc;   // see ring_precise_pc_is_early
		} sample;
		struct {
			uint64_t start, size, offset, inode;
		} map;
		int parent;   // of a fork
		bool is_exec; // of a new name
		uint64_t lost;
	};
	// A sample's kernel frames and those by frame pointers, innermost first, and then its stack if that was
	// copied; or a path; or a name.
	uint64_t data[];
};

// Where a record lies. It may wrap around the end of the buffer, whose size is a power of two.
struct ring_position {
	const uint8_t *buffer;
	uint64_t size, at;
	bool stays; // the record is not overwritten while its decoded form is in use, so its stack need not be
	            // copied
};

// The attributes with which an event has to be opened for decoding.
struct perf_event_attr ring_record_attributes(const struct event_group *group);
struct perf_event_header ring_record_header(struct ring_position position);
// Gives NULL for a record of no interest. The caller frees the result.
struct ring_record *ring_record_decode(struct ring_position position, const struct event_group *group);

// registers_*.c
// Whether a precise event's PC is that of the event, while the stack is copied at the later interrupt.
extern const bool ring_precise_pc_is_early;
extern const uint64_t ring_register_mask;
// The unwinder's numbers of those registers, in the order in which they come.
extern const uint8_t ring_register_order[REGISTER_COUNT];
