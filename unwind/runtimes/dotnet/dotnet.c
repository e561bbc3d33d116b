// .NET. A method that is recompiled in a loop (on-stack replacement, OSR) continues on top of the frame of its
// original version.
#include "base/text.h"
#include "unwind/runtime.h"

// The bracket that opens the one at `last`, or NULL.
static char *opening_bracket(char *name, const char *last, char open)
{
	int depth = 0;
	for (size_t i = (size_t)(last - name) + 1; i--;)
		if (!(depth += (name[i] == *last) - (name[i] == open)))
			return name + i;
	return NULL;
}

// Leaves out what a name from memory lacks, so that a method has one name: the arguments of its generic type,
// and the signature of a dynamic method, which has addresses in it.
static void shorten(char *name)
{
	char *class_end = strstr(name, "::"), *dynamic = strstr(name, "] dynamicClass::"), *cut;
	if (dynamic) {
		if ((cut = opening_bracket(name, name + strlen(name) - 1, '(')) && cut > dynamic)
			*cut = 0;
		if ((cut = opening_bracket(name, dynamic, '[')))
			memmove(name, cut, strlen(cut) + 1);
	} else if (class_end && class_end > name && class_end[-1] == ']' &&
	           (cut = opening_bracket(name, class_end - 1, '[')) && !strchr(",]*", cut[1])) {
		// Other brackets are those of an array type.
		memmove(cut, class_end, strlen(class_end) + 1);
	}
}

// As in "void [app] Program::Main()[OptimizedTier1]".
static char *parse_name(const char *spelt, struct generated_code *code)
{
	static const char *const stubs[] = {"stub<", "stub ", "GenerateResolveStub", "GenerateDispatchStub",
	                                    "GenerateLookupStub"};
	for (size_t i = 0; i < COUNT_OF(stubs); i++)
		code->is_stub |= text_starts_with(spelt, stubs[i]);
	const char *tier = strrchr(spelt, '[');
	bool has_tier = tier && tier > spelt && tier[-1] == ')' && text_ends_with(tier, "]") && strstr(spelt, "::");
	if (text_ends_with(spelt, "OSR]"))
		code->style = FRAMES_OF_RUNTIME;
	else if (!has_tier && !code->is_stub)
		return NULL;
	char *name = must_strndup(spelt, has_tier ? (size_t)(tier - spelt) : strlen(spelt));
	if (has_tier)
		shorten(name);
	return name;
}

// The two versions are one call, so the original's frame stands for both. Its FP was not saved.
static bool step_out_of_osr(struct walker *walker)
{
	struct registers *registers = &walker->registers;
	if (!walker_step_by_fp(walker))
		return false;
	// A walk that ends at the original lets a reader of the code heaps add it.
	if (!space_find(walker->space, registers->value[REGISTER_PC] - 1))
		return true;
	int64_t distance = space_sp_to_fp(walker->space, registers->value[REGISTER_PC], true);
	walker->walk->end = WALK_NO_RULE;
	if (distance == UNKNOWN_DISTANCE)
		return false;
	register_set(registers, REGISTER_FP, registers->value[REGISTER_SP] + (uint64_t)distance);
	walker->walk->count--;
	return true;
}

const struct runtime_unwinder dotnet_unwinder = {.parse_name = parse_name, .step = step_out_of_osr};
