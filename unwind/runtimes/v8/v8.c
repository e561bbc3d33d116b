// V8, as in Node.js.
#include "base/text.h"
#include "unwind/runtime.h"
#include "unwind/symbols/symbols.h"

static void find_first_builtin(struct image *image, void *start)
{
	array_each (symbol, symbols_of_image(image)) {
		if (text_starts_with(symbol->name, "Builtins_")) {
			*(uint64_t *)start = symbol->start;
			return;
		}
	}
}

// V8 maps its builtins again near its generated code, or copies them there if they are not in a file.
static uint64_t first_builtin(struct image *image)
{
	static const struct image_table_type type = {sizeof(uint64_t), find_first_builtin};
	return *(uint64_t *)image_table(image, &type);
}

// Builtins were generated when V8 was built, and have no CFI.
static bool is_builtin(struct image *image, uint64_t address)
{
	const struct symbol *symbol = first_builtin(image) ? symbols_find(image, address) : NULL;
	return symbol && text_starts_with(symbol->name, "Builtins_");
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
	bool is_baseline = name && *name == '^', is_maglev = name && name[*name == 'o'] == '+';
	code->style = (name ? is_baseline && HAS_LINK_REGISTER : !is_stub) ? FRAMES_FP_ALWAYS
	              : is_baseline || is_maglev                           ? FRAMES_OF_RUNTIME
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

static const struct rule entry_rule = {WORD, 0, -WORD, RULE_FROM_SP};

// On x86-64 it begins with `mov $size,%ebx; movabs $bytecode,%r12; call prologue`.
enum { CALL_OF_PROLOGUE = 15 };

static bool is_baseline_code(const struct code *code)
{
	return !HAS_LINK_REGISTER && code->known_size > CALL_OF_PROLOGUE && code->bytes[0] == 0xbb &&
	       memcmp(code->bytes + 5, "\x49\xbc", 2) == 0;
}

// The prologue pops its return address, builds its caller's frame, and pushes that address again.
static bool rule_in_prologue(const uint8_t *start, const uint8_t *end, const uint8_t *at, struct rule *rule)
{
	enum { RETURN = 0xc3, PUSH_TO_POP = 8 };
	const uint8_t *push =
	    memmem(start, (size_t)(end - start), FRAME_POINTER_SETUP, sizeof FRAME_POINTER_SETUP - 1);
	if (!push || push - start < 2 || push[-2] != 0x41)
		return false;
	const uint8_t *last =
	    memmem(push, (size_t)(end - push), (const uint8_t[]){0x41, (uint8_t)(push[-1] - PUSH_TO_POP)}, 2);
	last = last ? memchr(last, RETURN, (size_t)(end - last)) : NULL;
	*rule = at < push        ? (struct rule){2 * WORD, 0, -WORD, RULE_FROM_SP}
	        : at == push     ? entry_rule
	        : at == push + 1 ? (struct rule){2 * WORD, -2 * WORD, -WORD, RULE_FROM_SP}
	                         : frame_record_rule;
	return last && at <= last;
}

// After `mov %rbp,%rsp; pop %rbp` it pops the return address, drops the arguments, and pushes that again.
static bool rule_in_epilogue(const uint8_t *start, const uint8_t *end, const uint8_t *at, struct rule *rule)
{
	const uint8_t *leave = memmem(start, (size_t)(end - start), "\x48\x8b\xe5\x5d", 4);
	if (leave)
		*rule = at < leave + 4                   ? frame_record_rule
		        : at == leave + 4 || *at == 0xc3 ? entry_rule
		                                         : (struct rule){.kind = RULE_NONE};
	return leave;
}

// Two builtins work in the frame of the baseline function that they serve, and stand in for that in a stack.
static bool rule_in_shared_frame(struct image *image, uint64_t address, struct rule *rule)
{
	uint8_t bytes[256];
	const struct symbol *symbol = HAS_LINK_REGISTER ? NULL : symbols_find(image, address);
	const char *name = symbol ? text_after(symbol->name, "Builtins_Baseline") : NULL;
	size_t size = name ? image_read(image, symbol->start, bytes, min_u64(symbol->size, sizeof bytes)) : 0;
	if (!name || address - symbol->start >= size)
		return false;
	const uint8_t *at = bytes + (address - symbol->start);
	return (strcmp(name, "OutOfLinePrologue") == 0 && rule_in_prologue(bytes, bytes + size, at, rule)) ||
	       (strcmp(name, "LeaveFrame") == 0 && rule_in_epilogue(bytes, bytes + size, at, rule));
}

// For builtins, baseline code and Maglev's. Maglev's code that is entered in a loop has no prologue, and keeps
// the interpreter's frame.
static struct rule rule_at(struct code *code, uint64_t offset, bool is_return_address)
{
	enum { LONGEST_PROLOGUE = 256 };
	struct rule rule;
	if (is_return_address)
		return frame_record_rule;
	if (code->image && rule_in_shared_frame(code->image, offset, &rule))
		return rule;
	if (!code->image) {
		code_fetch_bytes(code);
		if (is_baseline_code(code))
			return offset <= CALL_OF_PROLOGUE ? entry_rule : frame_record_rule;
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
