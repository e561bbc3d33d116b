// Finding things in the memory of a running program.
#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "sampler/target/target.h"
#include "unwind/symbols/symbols.h"

bool thread_read_memory(const struct thread *thread, uint64_t address, void *bytes, size_t size)
{
	return target_read_memory(thread->task, address, bytes, size) == size;
}

const char *process_symbol_of_frame(const struct process *process, const struct frame *frame)
{
	const struct code_range *range = space_find(&process->space, frame->address);
	if (!range || !range->code->image)
		return range && range->code->name ? range->code->name : "";
	const struct symbol *symbol = symbols_find(range->code->image, frame->address - range->bias);
	return symbol ? symbol->name : "";
}

struct module_search {
	const char *name;
	uint64_t address;
	const struct code_range *found;
};

static void match_name(const struct code_range *range, void *context)
{
	struct module_search *search = context;
	if (!search->found && range->code->image &&
	    text_starts_with(text_file_name(range->code->image->path), search->name))
		search->found = range;
}

const struct code_range *process_find_module(const struct process *process, const char *start_of_name)
{
	struct module_search search = {start_of_name};
	space_each_module(&process->space, match_name, &search);
	return search.found;
}

static void match_program(const struct code_range *range, void *context)
{
	struct module_search *search = context;
	if (!search->found && range->code->image && image_is_program(range->code->image))
		search->found = range;
}

const struct code_range *process_find_program(const struct process *process)
{
	struct module_search search = {0};
	space_each_module(&process->space, match_program, &search);
	return search.found;
}

// A module's data follows its code, and the modules come in order of address.
static void match_last_before(const struct code_range *range, void *context)
{
	struct module_search *search = context;
	if (range->code->image && range->start <= search->address)
		search->found = range;
}

const struct code_range *process_module_of_data(const struct process *process, uint64_t address)
{
	struct module_search search = {.address = address};
	space_each_module(&process->space, match_last_before, &search);
	struct image *image = search.found ? search.found->code->image : NULL;
	if (image && (image->opened || image_elf(image)))
		array_each (segment, &image->segments)
			if (segment->p_type == PT_LOAD &&
			    address - search.found->bias - segment->p_vaddr < segment->p_memsz)
				return search.found;
	return NULL;
}
