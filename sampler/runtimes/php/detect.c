// Finds PHP in a module, and the layout of its version.
#include "base/text.h"
#include "sampler/runtimes/php/php.h"
#include "unwind/symbols/data_symbols.h"

static const struct php_layout layouts[] = {
#include "sampler/runtimes/php/layouts.inc"
};

struct php_file {
	bool is_php;
	uint64_t globals;
	const struct php_layout *layout;
};

// The build id, such as API20220829,NTS, is one of the file's strings.
static const struct php_layout *find_layout(struct image *image)
{
	enum { STEP = 1 << 15 };
	char text[STEP + sizeof layouts->build_id];
	GElf_Shdr header;
	if (!image_section(image, ".rodata", &header))
		return NULL;
	for (uint64_t at = 0, got = 1; got && at < header.sh_size; at += STEP) {
		got = image_read(image, header.sh_addr + at, text, sizeof text);
		for (size_t i = 0; i < COUNT_OF(layouts) && memmem(text, got, ",NTS", 4); i++)
			if (memmem(text, got, layouts[i].build_id, strlen(layouts[i].build_id) + 1))
				return &layouts[i];
	}
	return NULL;
}

static void load_file(struct image *image, void *table)
{
	struct php_file *file = table;
	file->is_php = image_may_export(image, "zend_execute_ex") && data_symbols_named(image, "zend_execute_ex");
	const struct symbol *globals = file->is_php ? data_symbols_named(image, "executor_globals") : NULL;
	if (globals)
		*file = (struct php_file){true, globals->start, find_layout(image)};
}

static const struct image_table_type file_type = {sizeof(struct php_file), load_file};

static void note_unknown(struct process *process)
{
	char versions[8 * COUNT_OF(layouts)];
	for (size_t i = 0, used = 0; i < COUNT_OF(layouts); i++)
		used += (size_t)snprintf(versions + used, sizeof versions - used, "8.%u, ", layouts[i].minor % 100);
	char *note = must_format("PHP functions have no names: sonde does not know the layout of this build; it "
	                         "reads %swithout thread safety",
	                         versions);
	log_note(process->collector->log, note);
	free(note);
}

bool php_detect(void **state, struct process *process, const struct code_range *module,
                struct script_recipe *recipe)
{
	struct image *image = module->code->image;
	if (!text_starts_with(text_file_name(image->path), "libphp") && !image_is_program(image))
		return false;
	const struct php_file *file = image_table(image, &file_type);
	const struct php_layout *layout = file->layout;
	if (file->is_php && !layout)
		note_unknown(process);
	if (!layout)
		return false;
	struct php *php = *state = must_new(struct php);
	*php = (struct php){layout, module->code->serial};
	*recipe = (struct script_recipe){
	    module->bias + file->globals,
	    .to_top_frame = {1, {(int32_t)layout->top_frame}},
	    .previous = (int32_t)layout->previous,
	    .words = {(int32_t)layout->function, (int32_t)layout->instruction, (int32_t)layout->call_flags},
	    .identity_offset = (int32_t)layout->file,
	    .identity_size = php_identity_size(layout),
	    .most_frames = recipe->most_frames};
	return true;
}
