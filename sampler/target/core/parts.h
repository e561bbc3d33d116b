// What the files of this folder share.
#pragma once

#include "base/containers/cursor.h"
#include "sampler/target/core/core.h"

// notes.c. Fails if they are damaged, after taking those before the damage.
bool core_take_notes(struct core *core, struct cursor notes);

// thread_*.c. Fails unless all the registers are there.
bool core_thread_take_registers(struct core_thread *thread, struct cursor registers, bool is_32_bit);
// For any other note that follows the thread's status.
void core_thread_take_note(struct core_thread *thread, uint32_t type, struct cursor contents);
// Once the core's memory can be read.
void core_thread_find_call(struct core_thread *thread);

// mapped_files.c. The file stays open with the core. Gives -1 unless it is the very one that was mapped.
int core_file_descriptor(struct core *core, struct core_file *file);

static inline const struct core_mapping *core_mapping_at(const struct core *core, uint64_t address)
{
	size_t count = array_count_up_to(&core->mappings, address);
	return count && address < core->mappings.items[count - 1].end ? &core->mappings.items[count - 1] : NULL;
}

static inline const struct core_segment *core_segment_at(const struct core *core, uint64_t address)
{
	size_t count = array_count_up_to(&core->segments, address);
	return count && address < core->segments.items[count - 1].end ? &core->segments.items[count - 1] : NULL;
}
