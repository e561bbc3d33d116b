// A core's memory, mappings and threads, as the target's operations give them.
#include <fcntl.h>
#include <unistd.h>

#include "sampler/target/core/parts.h"
#include "sampler/target/loaded_elf.h"
#include "unwind/elf/file_identity.h"

#define LARGEST_OVERFLOW (16 * MIB)
#define IN_NO_FILE UINT64_MAX

static struct core *served;

static size_t read_at(int descriptor, void *bytes, size_t size, uint64_t offset)
{
	ssize_t got = descriptor < 0 || offset > INT64_MAX ? 0 : pread(descriptor, bytes, size, (off_t)offset);
	return got < 0 ? 0 : (size_t)got;
}

// Code and constants are left out of a core, since their files have them.
static size_t read_piece(uint64_t address, void *bytes, size_t size)
{
	const struct core_segment *segment = core_segment_at(served, address);
	uint64_t into = segment ? address - segment->start : 0;
	if (segment && into < segment->dumped) {
		size = min_u64(size, segment->dumped - into);
		if (segment->offset != IN_NO_FILE)
			return read_at(served->descriptor, bytes, size, segment->offset + into);
		memset(bytes, 0, size);
		return size;
	}
	const struct core_mapping *mapping = core_mapping_at(served, address);
	if (!mapping || (segment && (segment->flags & PF_W)))
		return 0;
	return read_at(core_file_descriptor(served, &served->files.items[mapping->file]), bytes,
	               min_u64(size, mapping->end - address), mapping->offset + address - mapping->start);
}

static size_t read_memory(UNUSED int tid, uint64_t address, void *bytes, size_t size)
{
	size_t done = 0;
	for (size_t got = 1; got && done < size; done += got)
		got = read_piece(address + done, (uint8_t *)bytes + done, size - done);
	return done;
}

static int open_mapped(UNUSED int pid, const struct mapping *wanted)
{
	const struct core_mapping *mapping = core_mapping_at(served, wanted->start);
	int descriptor = mapping ? core_file_descriptor(served, &served->files.items[mapping->file]) : -1;
	return descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

// gcore has no segment for what it leaves out. The file's own headers then say how that was mapped.
static uint32_t flags_of(const struct core_mapping *mapping)
{
	const struct core_segment *segment = core_segment_at(served, mapping->start);
	uint64_t header = served->files.items[mapping->file].header;
	struct loaded_elf elf;
	if (segment)
		return segment->flags;
	// Then it may be code.
	if (!header || !loaded_elf_read(&elf, CORE_PID, header))
		return PF_R | PF_X;
	uint32_t flags = PF_R;
	for (const GElf_Phdr *each = elf.segments; each < elf.segments + elf.count; each++)
		if (each->p_type == PT_LOAD && elf.bias + each->p_vaddr < mapping->end &&
		    elf.bias + each->p_vaddr + each->p_memsz > mapping->start)
			flags |= each->p_flags;
	return flags;
}

static void visit_with_flags(struct mapping mapping, uint32_t flags, mapping_visitor *visit, void *context)
{
	snprintf(mapping.access, sizeof mapping.access, "%c%c%cp", flags & PF_R ? 'r' : '-',
	         flags & PF_W ? 'w' : '-', flags & PF_X ? 'x' : '-');
	visit(&mapping, context);
}

static void each_mapping(UNUSED int pid, mapping_visitor *visit, void *context)
{
	for (size_t segments = 0, files = 0; segments < served->segments.count || files < served->mappings.count;) {
		if (segments == served->segments.count ||
		    (files < served->mappings.count &&
		     served->mappings.items[files].start <= served->segments.items[segments].start)) {
			const struct core_mapping *of_file = &served->mappings.items[files++];
			// A core has no inodes, so the file's number stands in.
			visit_with_flags((struct mapping){of_file->start, of_file->end, of_file->offset, of_file->file + 1,
			                                  served->files.items[of_file->file].path},
			                 flags_of(of_file), visit, context);
			continue;
		}
		const struct core_segment *segment = &served->segments.items[segments++];
		if (!core_mapping_at(served, segment->start))
			visit_with_flags((struct mapping){segment->start, segment->end,
			                                  .path = segment->start == served->vdso ? VDSO_NAME : ""},
			                 segment->flags, visit, context);
	}
}

static void read_thread(int tid, struct system_call *call, struct registers *registers)
{
	size_t index = (size_t)(tid - CORE_PID - 1);
	const struct core_thread *thread = &served->threads.items[index < served->threads.count ? index : 0];
	*call = thread->call;
	*registers = thread->registers;
}

// After an overflow, SP lies below the stack. Nothing can have been stored there, so zeros may fill the gap,
// and the stack can be read from SP like any other.
static void fill_gap_below_stack(struct core *core, uint64_t sp)
{
	const struct core_segment *around = core_segment_at(core, sp);
	size_t next = array_count_up_to(&core->segments, sp);
	if ((around && (around->flags || around->dumped)) || next == core->segments.count)
		return;
	const struct core_segment *stack = &core->segments.items[next];
	// A large frame can reach past a guard page.
	if (!stack->flags && next + 1 < core->segments.count)
		stack++;
	if (!(stack->flags & PF_W) || stack->start - sp > LARGEST_OVERFLOW)
		return;
	struct core_segment gap = {sp, stack->start, IN_NO_FILE, stack->start - sp, PF_R | PF_W};
	if (stack != &core->segments.items[next])
		core->segments.items[next] = gap;
	else
		array_insert(&core->segments, next, gap);
}

void core_serve(struct core *core)
{
	static const struct target_operations operations = {read_memory, open_mapped, each_mapping, read_thread};
	served = core;
	target_set_core(core ? &operations : NULL);
	if (!core)
		return;
	fill_gap_below_stack(core, core->threads.items[0].call.sp);
	array_each (thread, &core->threads)
		core_thread_find_call(thread);
}
