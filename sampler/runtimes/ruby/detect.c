// Finds CRuby in a module, and the layout of its version.
//
// The big structures change in patch releases, so the recipe needs only their first few fields, and takes a
// thread only if its execution context points back at it.
#include "base/text.h"
#include "sampler/runtimes/ruby/ruby.h"
#include "unwind/symbols/data_symbols.h"

static const struct ruby_layout layouts[] = {
#include "sampler/runtimes/ruby/layouts.inc"
};

// What a file says of itself. Addresses are its own.
struct ruby_file {
	char version[16];
	int32_t patch_level; // negative before a release
	uint64_t vm_pointer, exec;
};

static const struct symbol *function_named(struct image *image, const char *name)
{
	array_each (symbol, symbols_of_image(image))
		if (!symbol->is_plt && strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}

// For x86-64: the first variable in .bss that a function loads, or 0.
static uint64_t first_variable_of(struct image *image, const struct symbol *function)
{
	enum { LOAD_SIZE = 7, REX_W = 0x48, REX_R = 4, MOV = 0x8b, ADDRESS_MODE = 0xc7, FROM_RIP = 5 };
	uint8_t code[128];
	GElf_Ehdr file;
	GElf_Shdr bss;
	if (!image_section(image, ".bss", &bss) || !gelf_getehdr(image_elf(image), &file) ||
	    file.e_machine != EM_X86_64)
		return 0;
	size_t size = image_read(image, function->start, code, min_u64(function->size, sizeof code));
	for (size_t at = 0; at + LOAD_SIZE <= size; at++) {
		int32_t distance;
		memcpy(&distance, code + at + 3, sizeof distance);
		uint64_t address = function->start + at + LOAD_SIZE + (uint64_t)distance;
		if ((code[at] & ~REX_R) == REX_W && code[at + 1] == MOV && (code[at + 2] & ADDRESS_MODE) == FROM_RIP &&
		    address - bss.sh_addr < bss.sh_size)
			return address;
	}
	return 0;
}

static void read_variable(struct image *image, const char *name, void *bytes, size_t size)
{
	const struct symbol *symbol = data_symbols_named(image, name);
	if (symbol)
		image_read(image, symbol->start, bytes, min_u64(symbol->size, size));
}

static void load_file(struct image *image, void *table)
{
	struct ruby_file *file = table;
	const struct symbol *at_exit =
	    image_may_export(image, "ruby_vm_at_exit") ? function_named(image, "ruby_vm_at_exit") : NULL;
	if (!at_exit)
		return;
	read_variable(image, "ruby_version", file->version, sizeof file->version - 1);
	read_variable(image, "ruby_patchlevel", &file->patch_level, sizeof file->patch_level);
	text_make_printable(file->version);
	// From 3.3 a stripped file names neither. But ruby_vm_at_exit uses no other variable than the VM's.
	const struct symbol *vm_pointer = data_symbols_named(image, "ruby_current_vm_ptr"),
	                    *exec = function_named(image, "rb_vm_exec");
	file->vm_pointer = vm_pointer ? vm_pointer->start : first_variable_of(image, at_exit);
	file->exec = exec ? exec->start : 0;
}

static const struct image_table_type file_type = {sizeof(struct ruby_file), load_file};

static const struct ruby_layout *find_layout(const struct ruby_file *file)
{
	for (size_t i = 0; i < COUNT_OF(layouts) && file->vm_pointer && file->patch_level >= 0; i++)
		if (text_starts_with(file->version, layouts[i].series))
			return &layouts[i];
	return NULL;
}

static void note_unknown(struct process *process, const char *version)
{
	char *note = must_format("Ruby methods have no names: sonde does not know the layout of this build of Ruby "
	                         "%s; it reads the releases of %sx to %sx",
	                         version, layouts[0].series, layouts[COUNT_OF(layouts) - 1].series);
	log_note(process->collector->log, note);
	free(note);
}

// The threads of the main Ractor form a ring, in which the newest come before the main thread.
static struct script_recipe recipe_of(const struct ruby_layout *layout, uint64_t vm_pointer,
                                      uint32_t most_frames)
{
	return (struct script_recipe){.root = vm_pointer,
	                              .to_first_thread = {2, {0, layout->main_thread}},
	                              .next_thread = layout->previous_thread,
	                              .thread_handle = layout->thread_handle,
	                              .words = {layout->iseq, layout->pc, layout->environment},
	                              .identity_offset = layout->body,
	                              .identity_size = sizeof(uint64_t),
	                              .most_frames = most_frames,
	                              .handle_holder = layout->native_thread,
	                              .array = {layout->frame_size, layout->context, layout->context_owner,
	                                        layout->top_frame, layout->stack_start, layout->stack_words,
	                                        layout->jump_tag}};
}

bool ruby_is_in(struct image *image)
{
	return (text_starts_with(text_file_name(image->path), "libruby") || image_is_program(image)) &&
	       *((const struct ruby_file *)image_table(image, &file_type))->version;
}

bool ruby_detect(void **state, struct process *process, const struct code_range *module,
                 struct script_recipe *recipe)
{
	struct image *image = module->code->image;
	if (!ruby_is_in(image))
		return false;
	const struct ruby_file *file = image_table(image, &file_type);
	const struct ruby_layout *layout = find_layout(file);
	if (!layout) {
		note_unknown(process, file->version);
		return false;
	}
	struct ruby *ruby = *state = must_new(struct ruby);
	*ruby = (struct ruby){layout, module->code->serial, .exec = file->exec ? module->bias + file->exec : 0};
	*recipe = recipe_of(layout, module->bias + file->vm_pointer, recipe->most_frames);
	return true;
}
