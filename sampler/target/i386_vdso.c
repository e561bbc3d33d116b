#include "sampler/target/i386_vdso.h"

#include "base/system/proc.h"
#include "sampler/target/target.h"
#include "unwind/arch/i386.h"

enum { LARGEST_VDSO = 256 << 10 };

static void read_copy(struct code **latest, int pid, uint64_t address, size_t size)
{
	struct image *image = image_from_file(VDSO_NAME, -1, &(struct file_identity){.size = size});
	const struct image *before = *latest ? (*latest)->image : NULL;
	image->memory = must_calloc(size, 1);
	bool is_new =
	    target_read_memory(living_thread(pid), address, image->memory, size) == size &&
	    !(before && before->identity.size == size && memcmp(before->memory, image->memory, size) == 0);
	if (is_new && image_elf(image) && image->is_i386) {
		code_release(*latest);
		*latest = code_from_image(image);
	} else {
		image_free(image);
	}
}

void i386_vdso_map(struct code **latest, struct space *space, int pid, const struct mapping *mapping)
{
	uint64_t size = mapping->end - mapping->start;
	if (!RUNS_I386 || mapping->start > UINT32_MAX || size > LARGEST_VDSO ||
	    strcmp(mapping->path, VDSO_NAME) != 0)
		return;
	read_copy(latest, pid, mapping->start, size);
	if (*latest && (*latest)->image->identity.size == size)
		space_add(space, &(struct code_range){mapping->start, mapping->end, mapping->start, *latest});
}
