// How V8, .NET, Mono and HotSpot spell the names in their files.
#include "base/text.h"
#include "unwind/jit/jit_readers.h"

static const char *after_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (text_starts_with(text, *prefixes))
			return text + strlen(*prefixes);
	return NULL;
}

// Optimized code has an "o" in front if it is entered in a loop, and a "'" behind if it is for one closure.
static const char *after_v8_tier(const char *name)
{
	const char *mark = name + (*name == 'o');
	if (*mark == '+' || *mark == '*')
		return mark + 1 + (mark[1] == '\'');
	return name + (*name == '~' || *name == '^');
}

// TAG:[TIER]NAME FILE:LINE:COLUMN, or NULL if it is not V8's.
static char *v8_name(const char *spelt, struct generated_code *code)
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
	              : name && name[*name == 'o'] == '+' ? FRAMES_OF_MAGLEV
	                                                  : FRAMES_FP_AT_CALLS;
	if (!name)
		return must_strdup(spelt);
	name = after_v8_tier(name);
	const char *compiler = strrchr(name, '-');
	bool is_wasm = compiler && (strcmp(compiler, "-liftoff") == 0 || strcmp(compiler, "-turbofan") == 0);
	return must_format("%s%.*s", !*name || *name == ' ' ? "(anonymous)" : "",
	                   (int)(is_wasm ? (size_t)(compiler - name) : strlen(name)), name);
}

// As in "void [app] Program::Main()[OptimizedTier1]".
static size_t length_without_tier(const char *spelt)
{
	const char *tier = strrchr(spelt, '[');
	bool has_tier = tier && tier > spelt && tier[-1] == ')' && text_ends_with(tier, "]") && strstr(spelt, "::");
	return has_tier ? (size_t)(tier - spelt) : strlen(spelt);
}

char *jit_interpret_name(const char *spelt, struct generated_code *code)
{
	static const char *const stubs[] = {
	    "stub<", "stub ", "GenerateResolveStub", "GenerateDispatchStub", "GenerateLookupStub", "(null)", NULL};
	char *name = v8_name(spelt, code);
	if (!name) {
		code->is_stub = after_any(spelt, stubs) != NULL;
		code->style = strcmp(spelt, "Interpreter") == 0 ? FRAMES_FP_ALWAYS
		              : text_ends_with(spelt, "OSR]")   ? FRAMES_OF_DOTNET_OSR
		                                                : FRAMES_UNKNOWN;
		name = must_strndup(spelt, length_without_tier(spelt));
	}
	code->name = name;
	return name;
}
