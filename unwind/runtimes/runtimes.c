#include "unwind/runtime.h"

// The first runtime that recognises a name or an address takes it.
#define EACH_RUNTIME(X) \
	X(go_unwinder) \
	X(mono_unwinder) \
	X(v8_unwinder) \
	X(dotnet_unwinder) \
	X(jvm_unwinder) \
	X(jvm_interpreter_unwinder) \
	X(jvm_stub_unwinder) \
	X(jvm_compiled_unwinder) \
	X(jvm_adapter_unwinder) \
	X(greenlet_unwinder)

#define DECLARE(name) extern const struct runtime_unwinder name;
#define LIST(name) &(name),
EACH_RUNTIME(DECLARE)
const struct runtime_unwinder *const runtime_unwinders[] = {EACH_RUNTIME(LIST)};

static const struct runtime_unwinder no_runtime;

const struct runtime_unwinder *runtime_of_address(struct image *image, uint64_t address)
{
	for (size_t i = 0; i < COUNT_OF(runtime_unwinders); i++)
		if (runtime_unwinders[i]->owns && runtime_unwinders[i]->owns(image, address))
			return runtime_unwinders[i];
	return &no_runtime;
}

const struct runtime_unwinder *runtime_of_generated(const struct generated_code *code)
{
	for (size_t i = 0; code->style != FRAMES_UNKNOWN && i < COUNT_OF(runtime_unwinders); i++)
		if (runtime_unwinders[i]->style == code->style)
			return runtime_unwinders[i];
	return code->style == FRAMES_OF_RUNTIME && code->runtime ? code->runtime : &no_runtime;
}

uint64_t runtime_copied_code(struct image *image)
{
	uint64_t start = 0;
	for (size_t i = 0; !start && i < COUNT_OF(runtime_unwinders); i++)
		start = runtime_unwinders[i]->copied_code ? runtime_unwinders[i]->copied_code(image) : 0;
	return start;
}

bool runtime_starts_fiber(struct code *code, uint64_t offset)
{
	for (size_t i = 0; i < COUNT_OF(runtime_unwinders); i++)
		if (runtime_unwinders[i]->starts_fiber && runtime_unwinders[i]->starts_fiber(code, offset))
			return true;
	return false;
}

char *runtime_parse_name(const char *spelt, struct generated_code *code)
{
	char *name = NULL;
	for (size_t i = 0; !name && i < COUNT_OF(runtime_unwinders); i++) {
		name = runtime_unwinders[i]->parse_name ? runtime_unwinders[i]->parse_name(spelt, code) : NULL;
		code->runtime = name ? runtime_unwinders[i] : &no_runtime;
	}
	code->name = name = name ? name : must_strdup(spelt);
	return name;
}
