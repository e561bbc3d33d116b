// .NET. A method that is recompiled in a loop (on-stack replacement, OSR) continues on top of the frame of its
// original version.
#include "base/text.h"
#include "unwind/runtime.h"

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
	return must_strndup(spelt, has_tier ? (size_t)(tier - spelt) : strlen(spelt));
}

// The two versions are one call, so the original's frame stands for both. Its FP was not saved.
static bool step_out_of_osr(struct walker *walker)
{
	struct registers *registers = &walker->registers;
	if (!walker_step_by_fp(walker))
		return false;
	int64_t distance = space_sp_to_fp(walker->space, registers->value[REGISTER_PC], true);
	walker->walk->end = WALK_NO_RULE;
	if (distance == UNKNOWN_DISTANCE)
		return false;
	register_set(registers, REGISTER_FP, registers->value[REGISTER_SP] + (uint64_t)distance);
	walker->walk->count--;
	return true;
}

const struct runtime_unwinder dotnet_unwinder = {.parse_name = parse_name, .step = step_out_of_osr};
