// Python's greenlets share one stack, and each copies only its own part in and out. So the frames beyond a
// greenlet's first call are another greenlet's, or are stale.
#include "base/text.h"
#include "unwind/runtime.h"
#include "unwind/symbols/symbols.h"

// The module is often stripped. Nothing else in it calls these.
static bool starts_fiber(struct code *code, uint64_t offset)
{
	const char *file = text_file_name(code->image->path);
	int64_t displacement;
	if ((!text_starts_with(file, "_greenlet.") && !text_starts_with(file, "greenlet.")) ||
	    code_call_before(code, offset, &displacement) != CALL_DIRECT)
		return false;
	const struct symbol *callee = symbols_find(code->image, offset + (uint64_t)displacement);
	return callee && callee->is_plt &&
	       (strcmp(callee->name, "PyObject_Call") == 0 ||
	        strcmp(callee->name, "PyEval_CallObjectWithKeywords") == 0);
}

const struct runtime_unwinder greenlet_unwinder = {.starts_fiber = starts_fiber};
