// V8, as in Node.js.
#include "base/text.h"
#include "unwind/runtime.h"
#include "unwind/symbols/symbols.h"

// Builtins were generated when V8 was built, and have no CFI.
static bool is_builtin(struct image *image, uint64_t address)
{
	const struct symbol *symbol = symbols_find(image, address);
	return symbol && text_starts_with(symbol->name, "Builtins_");
}

// V8 maps its builtins again near its generated code, or copies them there if they are not in a file.
static uint64_t first_builtin(struct image *image)
{
	array_each (symbol, symbols_of_image(image))
		if (text_starts_with(symbol->name, "Builtins_"))
			return symbol->start;
	return 0;
}

static const char *after_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (text_starts_with(text, *prefixes))
			return text + strlen(*prefixes);
	return NULL;
}

// Optimized code has an "o" in front if it is entered in a loop, and a "'" behind if it is for one closure.
static const char *after_tier(const char *name)
{
	const char *mark = name + (*name == 'o');
	if (*mark == '+' || *mark == '*')
		return mark + 1 + (mark[1] == '\'');
	return name + (*name == '~' || *name == '^');
}

// TAG:[TIER]NAME FILE:LINE:COLUMN
static char *parse_name(const char *spelt, struct generated_code *code)
{
	static const char *const functions[] = {
	    "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Eval:", "Script:", NULL};
	static const char *const stubs[] = {"Builtin:", "BytecodeHandler:", "Handler:", "Stub:", NULL};
	const char *name = after_any(spelt, functions);
	bool is_stub = after_any(spelt, stubs) != NULL;
	if (!name && !is_stub && !text_starts_with(spelt, "RegExp"))
		return NULL;
	code->is_stub = is_stub;
	// Baseline code has a builtin set up its frame, and a regular expression does so at its far end.
	code->style = (name ? *name == '^' : !is_stub)    ? FRAMES_FP_ALWAYS
	              : name && name[*name == 'o'] == '+' ? FRAMES_OF_RUNTIME
	                                                  : FRAMES_FP_AT_CALLS;
	if (!name)
		return must_strdup(spelt);
	name = after_tier(name);
	const char *compiler = strrchr(name, '-');
	bool is_wasm = compiler && (strcmp(compiler, "-liftoff") == 0 || strcmp(compiler, "-turbofan") == 0);
	return must_format("%s%.*s", !*name || *name == ' ' ? "(anonymous)" : "",
	                   (int)(is_wasm ? (size_t)(compiler - name) : strlen(name)), name);
}

// The FILE of V8's "NAME FILE:LINE:COLUMN". The caller frees it.
static char *file_in_name(const char *name)
{
	const char *space = strstr(name, " /") ? strstr(name, " /") : strrchr(name, ' ');
	char *file = must_strdup(space ? space + 1 : "");
	for (int i = 0; i < 2 && strrchr(file, ':'); i++)
		*strrchr(file, ':') = 0;
	return file;
}

static void correct_line(const char *name, uint64_t *offset, const char **file, char **own_file)
{
	// V8 gives the addresses that the code will have in the ELF file that `perf inject` makes.
	enum { ELF_HEADER_SIZE = 64 };
	*offset -= ELF_HEADER_SIZE;
	// Node 20 writes freed memory in place of some files' names.
	if (**file != '/' && !text_starts_with(*file, "node:") && !text_starts_with(*file, "file:"))
		*file = *own_file = *own_file ? *own_file : file_in_name(name);
}

// For builtins and Maglev's code. Maglev's code that is entered in a loop has no prologue, and keeps the
// interpreter's frame.
static struct rule rule_at(struct code *code, uint64_t offset, bool is_return_address)
{
	enum { LONGEST_PROLOGUE = 256 };
	if (!code->image) {
		code_fetch_bytes(code);
		if (!memmem(code->bytes, min_u64(code->known_size, LONGEST_PROLOGUE), FRAME_POINTER_SETUP,
		            sizeof FRAME_POINTER_SETUP - 1))
			return frame_record_rule;
	}
	return code_rule_by_style(code, FRAMES_FP_AT_CALLS, offset, is_return_address);
}

static struct frame_shape shape_at(const uint8_t *code, size_t size, size_t offset, bool is_return_address,
                                   UNUSED unsigned pushed)
{
	return shape_of_generated(code, size, offset, is_return_address);
}

const struct runtime_unwinder v8_unwinder = {.owns = is_builtin,
                                             .copied_code = first_builtin,
                                             .parse_name = parse_name,
                                             .correct_line = correct_line,
                                             .rule = rule_at,
                                             .shape = shape_at};
