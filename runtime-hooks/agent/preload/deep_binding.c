// A library that is loaded with RTLD_DEEPBIND finds libc's functions ahead of the wrappers. Before its
// constructors run, its slots for those functions are pointed at the wrappers. No other library is written to.
#include "runtime-hooks/agent/preload/preload.h"
#include "runtime-hooks/agent/preload/slots.h"

// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the linker's name for this library's own header
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

// The modules that the program started with come first in the loader's list, and stay.
static struct {
	size_t count;
	unsigned long long loads;
} initial;

// What the modules define under one name, leaving out the program and the agent.
struct definitions {
	const char *name;
	const void *wrapper;
	size_t visited;
	bool is_past_wrapper;
	const void *behind_wrapper, *last_seen;
	bool differ;
};

// Every library's start-up code refers to this, and the loader binds that at once. So that slot tells whether
// the library finds libc or the agent first.
WRAPPER(void, __cxa_finalize, void *library)
{
	next()->__cxa_finalize(library);
}

static int count_module(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *unused)
{
	initial.count++;
	initial.loads = module->dlpi_adds;
	return 0;
}

void deep_binding_start(void)
{
	dl_iterate_phdr(count_module, NULL);
}

static int add_definition(struct dl_phdr_info *module, UNUSED size_t size, void *context)
{
	struct definitions *all = context;
	struct dynamic_section section = dynamic_section_of(module);
	const void *found = all->visited++ ? dynamic_section_find(&section, all->name) : NULL;
	if (found == all->wrapper) {
		all->is_past_wrapper = true;
	} else if (found) {
		if (all->is_past_wrapper && !all->behind_wrapper && all->visited <= initial.count)
			all->behind_wrapper = found;
		all->differ |= all->last_seen && all->last_seen != found;
		all->last_seen = found;
	}
	return 0;
}

// A lazy slot still leads into the library's own PLT. Which modules the loader would search for it is private
// to the loader, so the slot is taken only if no module has another function of that name.
static void redirect(const struct dl_phdr_info *module, const void **slot, bool may_be_lazy, const char *name,
                     const void *wrapper)
{
	struct definitions all = {name, wrapper};
	dl_iterate_phdr(add_definition, &all);
	bool is_lazy = may_be_lazy && has_segment_at(module, (uintptr_t)*slot, PF_X);
	bool is_due = all.behind_wrapper && (is_lazy ? !all.differ : *slot == all.behind_wrapper);
	if (is_due)
		write_slot(module, slot, wrapper);
}

static void redirect_all(const struct dl_phdr_info *module, const struct dynamic_section *section,
                         struct relocations relocations)
{
	struct dynamic_section wrappers = dynamic_section_at(&__ehdr_start);
	for (size_t i = 0; i < relocations.count; i++) {
		const Elf64_Rela *relocation = &relocations.items[i];
		const void **slot = slot_of(section, relocation);
		const char *name = section->names + section->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
		const void *wrapper = slot ? dynamic_section_find(&wrappers, name) : NULL;
		if (wrapper && *slot != wrapper)
			redirect(module, slot, ELF64_R_TYPE(relocation->r_info) == RELOCATION_OF_CALL, name, wrapper);
	}
}

static int visit_module(struct dl_phdr_info *module, UNUSED size_t size, void *code)
{
	if (module->dlpi_adds == initial.loads)
		return 1;
	if (!has_segment_at(module, (uintptr_t)code, PF_X))
		return 0;
	struct dynamic_section section = dynamic_section_of(module);
	if (finds_libc_first(&section)) {
		redirect_all(module, &section, section.of_data);
		redirect_all(module, &section, section.of_calls);
	}
	return 1;
}

void deep_binding_redirect(void *code)
{
	dl_iterate_phdr(visit_module, code);
}
