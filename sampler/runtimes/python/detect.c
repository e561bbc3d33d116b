// Finds CPython in a module, and the layout of its version.
#include "base/text.h"
#include "sampler/runtimes/python/python.h"
#include "unwind/symbols/data_symbols.h"

static const struct python_layout layouts[] = {
#include "sampler/runtimes/python/layouts.inc"
};

// What a file says of itself. Addresses are its own.
struct python_file {
	uint64_t runtime, code_type, text_type;
	uint32_t version; // as PY_VERSION_HEX
	bool is_free_threaded;
};

static bool has_function(struct image *image, const char *name)
{
	array_each (symbol, symbols_of_image(image))
		if (!symbol->is_plt && strcmp(symbol->name, name) == 0)
			return true;
	return false;
}

static uint64_t address_of(struct image *image, const char *name)
{
	const struct symbol *symbol = data_symbols_named(image, name);
	return symbol ? symbol->start : 0;
}

static void load_file(struct image *image, void *table)
{
	enum { FINAL = 0xf0 };
	struct python_file *file = table;
	if (!image_may_export(image, "_PyEval_EvalFrameDefault") ||
	    !has_function(image, "_PyEval_EvalFrameDefault"))
		return;
	*file = (struct python_file){address_of(image, "_PyRuntime"), address_of(image, "PyCode_Type"),
	                             address_of(image, "PyUnicode_Type"),
	                             .is_free_threaded = has_function(image, "_Py_DecRefShared")};
	// Only from 3.11 is there a variable. Before, each of these functions came with a version.
	uint64_t version = address_of(image, "Py_Version");
	if (version)
		image_read(image, version, &file->version, sizeof file->version);
	else
		file->version = 3u << 24 |
		                (has_function(image, "Py_NewRef")                ? 10u
		                 : has_function(image, "PyThreadState_GetFrame") ? 9u
		                                                                 : 0u)
		                    << 16 |
		                FINAL;
}

static const struct image_table_type file_type = {sizeof(struct python_file), load_file};

// In a patch release, the interpreter's state may move and a thread's may grow. Anything else that has moved is
// an unknown layout.
static bool take_listed_offsets(struct python_layout *layout, struct image *image, uint64_t runtime)
{
	uint64_t words[256] = {0};
	image_read(image, runtime, words, sizeof words);
#define LISTED(field) words[layout->listed.field / sizeof *words % COUNT_OF(words)]
	layout->interpreters = (uint16_t)LISTED(interpreters);
	layout->threads = (uint16_t)LISTED(threads);
	layout->modules = (uint16_t)LISTED(modules);
	layout->gil.place = (uint16_t)LISTED(gil);
	layout->thread_size = (uint16_t)LISTED(thread_size);
	return memcmp(words, "xdebugpy", sizeof *words) == 0 && LISTED(interpreters) <= UINT16_MAX &&
	       LISTED(threads) <= UINT16_MAX && LISTED(thread_handle) == layout->thread_handle &&
	       LISTED(top_frame) == layout->top_frame && LISTED(instruction) == layout->instruction &&
	       LISTED(bytecode) == layout->bytecode;
#undef LISTED
}

static bool find_layout(const struct python_file *file, struct image *image, struct python_layout *layout)
{
	enum { FIRST_STABLE_LEVEL = 0xc };
	const struct python_layout *each = layouts, *end = layouts + COUNT_OF(layouts);
	while (each < end &&
	       (file->version >> 16 != (3u << 8 | each->minor) || each->is_free_threaded != file->is_free_threaded))
		each++;
	if (each == end || (file->version >> 4 & 15) < FIRST_STABLE_LEVEL || !file->runtime || !file->code_type ||
	    !file->text_type)
		return false;
	*layout = *each;
	return !layout->listed.threads || take_listed_offsets(layout, image, file->runtime);
}

static void note_unknown(struct process *process, uint32_t version)
{
	char *name = version >> 16 & 0xff ? must_format("this build of CPython 3.%u", version >> 16 & 0xff)
	                                  : must_strdup("CPython before 3.9");
	char *note = must_format("Python functions have no names: sonde does not know the layout of %s; it reads "
	                         "the releases of 3.9 to 3.%u",
	                         name, layouts[COUNT_OF(layouts) - 1].minor);
	log_note(process->collector->log, note);
	free(note);
	free(name);
}

static struct script_recipe recipe_of(const struct python *python, uint32_t most_frames)
{
	const struct python_layout *layout = &python->layout;
	return (struct script_recipe){
	    python->runtime,
	    {2, {layout->interpreters + layout->main_after_interpreters, layout->threads}},
	    layout->next_thread,
	    layout->thread_handle,
	    {layout->minor == 11 || layout->minor == 12 ? 2 : 1, {layout->top_frame, layout->top_frame_in_cframe}},
	    layout->previous,
	    {layout->code, layout->instruction & ~7, layout->entry_mark & ~7},
	    layout->file,
	    (uint32_t)(layout->lines + sizeof(uint64_t) - layout->file),
	    most_frames};
}

// A program that links libpython can have its own copy of a variable, which is then the one in use.
static uint64_t find_variable(const struct process *process, const struct code_range *module, const char *name,
                              uint64_t in_module)
{
	const struct code_range *program = process_find_program(process);
	uint64_t copy = program && program->code != module->code && image_may_export(program->code->image, name)
	                    ? address_of(program->code->image, name)
	                    : 0;
	return copy ? program->bias + copy : module->bias + in_module;
}

bool python_detect(void **state, struct process *process, const struct code_range *module,
                   struct script_recipe *recipe)
{
	struct image *image = module->code->image;
	struct python_layout layout;
	if (!text_starts_with(text_file_name(image->path), "libpython") && !image_is_program(image))
		return false;
	const struct python_file *file = image_table(image, &file_type);
	if (!file->version)
		return false;
	if (!find_layout(file, image, &layout)) {
		note_unknown(process, file->version);
		return false;
	}
	struct python *python = *state = must_new(struct python);
	*python = (struct python){layout, find_variable(process, module, "_PyRuntime", file->runtime),
	                          find_variable(process, module, "PyCode_Type", file->code_type),
	                          find_variable(process, module, "PyUnicode_Type", file->text_type),
	                          module->code->serial};
	*recipe = recipe_of(python, recipe->most_frames);
	return true;
}
