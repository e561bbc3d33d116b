// An empty heap profile must not look like a clean one.
#include "base/text.h"
#include "sampler/sources/heap/heap.h"
#include "unwind/symbols/symbols.h"

// A stripped program still has its allocator's messages. Each is in two parts, or sonde itself would have it.
static const struct {
	const char *name, *symbols[2], *message[2];
} allocators[] = {
    {"jemalloc", {"_rjem_malloc", "je_malloc"}, {"<jemalloc>", ": Error in "}},
    {"mimalloc", {"mi_malloc", "mi_malloc_aligned"}, {"mimalloc", ": warning: "}},
    {"tcmalloc", {"tc_malloc", "TCMallocInternalMalloc"}, {"TCMALLOC", "_RELEASE_RATE"}},
    {"Go's allocator", {"runtime.mallocgc"}, {"runtime: ", "mallocgc called"}},
    {"a malloc of its own", {"malloc"}},
};

static bool defines(struct image *image, const char *name)
{
	array_each (symbol, symbols_of_image(image))
		if (name && !symbol->is_plt && strcmp(symbol->name, name) == 0)
			return true;
	return false;
}

static const char *find_by_message(struct image *image)
{
	enum { CHUNK = 1 << 20, OVERLAP = 64 };
	GElf_Shdr header;
	const char *found = NULL;
	uint8_t *bytes = must_calloc(CHUNK + OVERLAP, 1);
	for (uint64_t at = 0, size = image_section(image, ".rodata", &header) ? header.sh_size : 0;
	     at < size && !found; at += CHUNK) {
		size_t length = image_read(image, header.sh_addr + at, bytes, min_u64(size - at, CHUNK + OVERLAP));
		for (size_t i = 0; i < COUNT_OF(allocators) && allocators[i].message[0]; i++) {
			char *message = must_format("%s%s", allocators[i].message[0], allocators[i].message[1]);
			found = memmem(bytes, length, message, strlen(message)) ? allocators[i].name : found;
			free(message);
		}
		size = length ? size : 0;
	}
	free(bytes);
	return found;
}

static void find_allocator(struct image *image, void *table)
{
	const char **name = table;
	*name = image_elf(image) ? find_by_message(image) : NULL;
	for (size_t i = 0; i < COUNT_OF(allocators) && !*name; i++)
		if (defines(image, allocators[i].symbols[0]) || defines(image, allocators[i].symbols[1]))
			*name = allocators[i].name;
}

static void note(const struct process *process, char *text)
{
	log_note(process->collector->log, text);
	free(text);
}

void unseen_check_program(struct heap *heap)
{
	static const struct image_table_type allocator_type = {sizeof(const char *), find_allocator};
	const struct process *process = heap->process;
	const struct code_range *program =
	    heap->has_checked_program || !process->channel ? NULL : process_find_program(process);
	const char *name = program ? *(const char **)image_table(program->code->image, &allocator_type) : NULL;
	heap->has_checked_program |= program != NULL;
	if (name)
		note(process, must_format(HEAP_NOTE_PREFIX
		                          "%s has %s linked in, whose blocks cannot be seen, only what it takes from "
		                          "libc; link that as a shared library, or use libc's malloc",
		                          process->name, name));
}

void unseen_check_hooks(const struct heap *heap)
{
	const struct process *process = heap->process;
	uint32_t state = heap->hooks;
	if (state == HEAP_HOOKS_STOPPED)
		note(process,
		     must_format(HEAP_NOTE_PREFIX
		                 "the heap of %s ends early, where it entered a sandbox or the collector stalled",
		                 process->name));
	else if (state != HEAP_HOOKS_ON)
		note(process, must_format(HEAP_NOTE_PREFIX
		                          "the heap of %s was not recorded, since it ran without sonde's hooks, which "
		                          "need the agent and a program that is linked dynamically with glibc",
		                          process->name));
}
