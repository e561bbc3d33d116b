#include "sampler/target/moved_text.h"

#include <unistd.h>

#include "base/system/proc.h"
#include "sampler/target/target.h"
#include "unwind/runtime.h"

// A debugger or the program itself may have patched a few places.
enum { PROBES = 16, MOST_DIFFERING = 2, PROBE_SIZE = 256 };

static bool has_same_bytes(struct image *image, uint64_t bias, int tid, uint64_t start, uint64_t end)
{
	int differing = 0;
	for (uint64_t i = 0; i < PROBES && differing <= MOST_DIFFERING; i++) {
		uint8_t in_file[PROBE_SIZE], in_memory[PROBE_SIZE];
		uint64_t at = start + (end - start) / PROBES * i;
		size_t size = image_read(image, at, in_file, min_u64(PROBE_SIZE, end - at));
		differing += !size || target_read_memory(tid, at + bias, in_memory, size) != size ||
		             memcmp(in_file, in_memory, size) != 0;
	}
	return differing <= MOST_DIFFERING;
}

// A program is never unloaded, so unlike a library it cannot have made room for other code.
static bool is_program(struct image *image)
{
	GElf_Ehdr header;
	bool has_loader = false;
	array_each (segment, &image->segments)
		has_loader |= segment->p_type == PT_INTERP;
	return has_loader || (gelf_getehdr(image_elf(image), &header) && header.e_type == ET_EXEC);
}

bool moved_text_matches(struct image *image, uint64_t bias, int pid, const struct mapping *mapping)
{
	array_each (segment, &image->segments) {
		uint64_t start = max_u64(mapping->start - bias, segment->p_vaddr);
		uint64_t end = min_u64(mapping->end - bias, segment->p_vaddr + segment->p_filesz);
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && start < end)
			return has_same_bytes(image, bias, living_thread(pid), start, end) ||
			       (!process_has_memory(pid) && is_program(image));
	}
	return false;
}

bool moved_text_find_bias(struct image *image, const struct mapping *beside, int pid,
                          const struct mapping *mapping, uint64_t *bias)
{
	uint64_t page = (uint64_t)getpagesize();
	if (!image_elf(image))
		return false;
	// Two segments can share a page of the file.
	array_each (segment, &image->segments) {
		*bias = beside->start - (segment->p_vaddr + beside->offset - segment->p_offset);
		if (segment->p_type == PT_LOAD && beside->offset >= (segment->p_offset & -page) &&
		    beside->offset < segment->p_offset + segment->p_filesz &&
		    moved_text_matches(image, *bias, pid, mapping))
			return true;
	}
	return false;
}

struct copy_search {
	int pid;
	struct code_range copy; // its code is NULL until it is found
};

static void try_as_original(const struct code_range *module, void *context)
{
	struct copy_search *search = context;
	struct code_range *copy = &search->copy;
	struct image *image = module->code->image;
	uint64_t size = copy->end - copy->start;
	uint64_t start = !copy->code && image->identity.size > size ? runtime_copied_code(image) : 0;
	if (start && has_same_bytes(image, copy->start - start, search->pid, start, start + size)) {
		copy->bias = copy->start - start;
		copy->code = module->code;
	}
}

bool moved_text_map_copy(struct space *space, int pid, const struct mapping *mapping)
{
	// Asking a module loads its symbols.
	enum { SMALLEST_COPY = 512 << 10 };
	if (mapping->inode || strcmp(mapping->access, "r-xp") != 0 || mapping->end - mapping->start < SMALLEST_COPY)
		return false;
	struct copy_search search = {living_thread(pid), {mapping->start, mapping->end}};
	space_each_module(space, try_as_original, &search);
	if (search.copy.code)
		space_add(space, &search.copy);
	return search.copy.code != NULL;
}
