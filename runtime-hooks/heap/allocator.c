// jemalloc, tcmalloc and mimalloc have their own `new` and more, which pass no wrapper of the malloc family.
//
// To export those names would change programs: some test whether one is there, and a library that is loaded
// later may bring its own. So the slots that lead to the allocator's are pointed at hooks.
#include "runtime-hooks/agent/preload/slots.h"
#include "runtime-hooks/heap/heap.h"
#include "writer/vocabulary.h"

// None has more than four arguments, and all are integers. The size is in terms of those and of the result.
#define NEW_AND_DELETE(ALLOCATES, FREES, suffix) \
	ALLOCATES(_Znwm##suffix, a) ALLOCATES(_Znam##suffix, a) FREES(_ZdlPv##suffix) FREES(_ZdaPv##suffix)
// clang-format off
#define ALLOCATOR_FUNCTIONS(ALLOCATES, RESIZES, FREES) \
	NEW_AND_DELETE(ALLOCATES, FREES, ) NEW_AND_DELETE(ALLOCATES, FREES, RKSt9nothrow_t) \
	NEW_AND_DELETE(ALLOCATES, FREES, St11align_val_t) NEW_AND_DELETE(ALLOCATES, FREES, St11align_val_tRKSt9nothrow_t) \
	FREES(_ZdlPvm) FREES(_ZdaPvm) FREES(_ZdlPvmSt11align_val_t) FREES(_ZdaPvmSt11align_val_t) \
	ALLOCATES(strdup, size_of_text(block)) ALLOCATES(strndup, size_of_text(block)) RESIZES(reallocarray, b * c) \
	FREES(cfree) FREES(free_sized) FREES(free_aligned_sized) \
	ALLOCATES(mallocx, a) RESIZES(rallocx, b) FREES(dallocx) FREES(sdallocx) \
	ALLOCATES(tc_malloc, a) ALLOCATES(tc_calloc, a * b) ALLOCATES(tc_memalign, b) RESIZES(tc_realloc, b) \
	FREES(tc_free) FREES(tc_free_sized) \
	ALLOCATES(mi_malloc, a) ALLOCATES(mi_zalloc, a) ALLOCATES(mi_calloc, a * b) ALLOCATES(mi_malloc_aligned, a) \
	ALLOCATES(mi_zalloc_aligned, a) RESIZES(mi_realloc, b) RESIZES(mi_realloc_aligned, b) \
	FREES(mi_free) FREES(mi_free_size) FREES(mi_free_aligned) FREES(mi_free_size_aligned)
// clang-format on

typedef void *allocator_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

static size_t size_of_text(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

#define HOOK(name) \
	static allocator_function *behind_##name; \
	static void *hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
#define HOOK_THAT_ALLOCATES(name, size) \
	HOOK(name) \
	{ \
		void *block = behind_##name(a, b, c, d); \
		return block_allocated(block, size, CALLER); \
	}
#define HOOK_THAT_RESIZES(name, size) \
	HOOK(name) \
	{ \
		uint64_t order = block_resizing((void *)a); \
		return block_resized((void *)a, order, behind_##name(a, b, c, d), size, CALLER); \
	}
#define HOOK_THAT_FREES(name) \
	HOOK(name) \
	{ \
		if (may_be_marked((void *)a)) \
			block_freeing((void *)a); \
		return behind_##name(a, b, c, d); \
	}
ALLOCATOR_FUNCTIONS(HOOK_THAT_ALLOCATES, HOOK_THAT_RESIZES, HOOK_THAT_FREES)

static const struct hook {
	const char *name;
	allocator_function *function, **behind; // that is NULL unless the program would call the allocator's
} hooks[] = {
#define AS_ROW(name, ...) {#name, hook_##name, &behind_##name},
    ALLOCATOR_FUNCTIONS(AS_ROW, AS_ROW, AS_ROW)};

static struct address_range own_code, allocator; // the second is empty for libc's

static int find_module(struct dl_phdr_info *module, UNUSED size_t size, void *context)
{
	struct address_range *range = context;
	if (!has_segment_at(module, range->start, PF_R | PF_X))
		return 0;
	for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		range->start = range->size ? range->start : module->dlpi_addr + segment->p_vaddr;
		range->size = module->dlpi_addr + segment->p_vaddr + segment->p_memsz - range->start;
	}
	return 1;
}

struct address_range module_around(const void *address)
{
	struct address_range range = {(uintptr_t)address};
	dl_iterate_phdr(find_module, &range);
	return range;
}

bool is_nested_call(const void *caller)
{
	return range_has(own_code, caller) || range_has(allocator, caller);
}

static const struct hook *hook_named(const char *name)
{
	for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++)
		if (*hook->behind && *hook->name == *name && strcmp(hook->name, name) == 0)
			return hook;
	return NULL;
}

// A lazy slot still leads into the module's own PLT.
static void redirect_all(const struct dl_phdr_info *module, const struct dynamic_section *section,
                         struct relocations relocations, bool takes_lazy)
{
	for (const Elf64_Rela *relocation = relocations.items; relocation < relocations.items + relocations.count;
	     relocation++) {
		const void **slot = slot_of(section, relocation);
		const struct hook *hook =
		    slot ? hook_named(section->names + section->symbols[ELF64_R_SYM(relocation->r_info)].st_name)
		         : NULL;
		if (hook &&
		    (*slot == (void *)*hook->behind || (takes_lazy && has_segment_at(module, (uintptr_t)*slot, PF_X))))
			write_slot(module, slot, (void *)hook->function);
	}
}

// Every module, or the one with this address.
static int redirect_module(struct dl_phdr_info *module, UNUSED size_t size, void *code)
{
	if ((code && !has_segment_at(module, (uintptr_t)code, PF_X)) || is_nested_call(module->dlpi_phdr))
		return 0;
	struct dynamic_section section = dynamic_section_of(module);
	redirect_all(module, &section, section.of_data, false);
	redirect_all(module, &section, section.of_calls, !finds_libc_first(&section));
	return 0;
}

void allocator_redirect_library(void *code)
{
	if (allocator.size)
		dl_iterate_phdr(redirect_module, code);
}

static int take_program(struct dl_phdr_info *module, UNUSED size_t size, void *section)
{
	*(struct dynamic_section *)section = dynamic_section_of(module);
	return 1;
}

// The collector tells of a program that has a malloc of its own.
static int note_malloc_in_front(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *unused)
{
	struct dynamic_section section = dynamic_section_of(module);
	const void *found = dynamic_section_find(&section, "malloc");
	if (found && *module->dlpi_name && !range_has(own_code, found))
		agent_notify_note(
		    HEAP_NOTE_PREFIX
		    "an allocator comes before sonde's hooks in LD_PRELOAD, so its blocks cannot be seen, "
		    "only what it takes from libc; add it at the end of that list");
	return found != NULL;
}

void allocator_begin(void)
{
	if (own_code.size)
		return;
	own_code = module_around(hooks);
	dl_iterate_phdr(note_malloc_in_front, NULL);
	struct address_range found = module_around(malloc_behind_hooks());
	if (!found.size || range_has(found, next_named("gnu_get_libc_version")))
		return;
	allocator = found;
	struct dynamic_section program, own = dynamic_section_at((const Elf64_Ehdr *)allocator.start);
	dl_iterate_phdr(take_program, &program);
	for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
		bool may_be_called =
		    dynamic_section_find(&own, hook->name) && !dynamic_section_find(&program, hook->name);
		void *function = may_be_called ? next_named(hook->name) : NULL;
		*hook->behind = range_has(allocator, function) ? function : NULL;
	}
	allocator_redirect_library(NULL);
}

void *allocator_prefer_hook(const char *name, void *found)
{
	const struct hook *hook = hook_named(name);
	return hook && found == (void *)*hook->behind ? (void *)hook->function : malloc_prefer_hook(name, found);
}
