// CPython's perf trampoline gives each Python function an address of its own. Left to itself it has two faults:
// it keeps its map on a descriptor that a daemon may close and reuse, and it makes each call recurse in C,
// which ends in a RecursionError long before the program's own limit. It also takes the JIT's place, and hangs
// the forked child of a free-threaded build.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

// Some 200 calls. They use up less than half of the recursion that Python allows in C.
#define NAMED_DEPTH (128 * KIB)

typedef void *evaluator(void *thread, void *frame, int throws);

static struct {
	void *(*main_interpreter)(void);
	evaluator *(*get_evaluator)(void *interpreter);
	void (*set_evaluator)(void *interpreter, evaluator *);
	evaluator *plain, *with_trampoline;
	void *library;
	bool awaits_jit;
} python;

// Under the plain evaluator, calls between Python functions take no C stack. It serves all threads, so the
// others do without names meanwhile.
__attribute__((noinline)) static void *evaluate_without_names(void *thread, void *frame, int throws)
{
	static bool has_told;
	void *interpreter = python.main_interpreter();
	evaluator *before = python.get_evaluator(interpreter);
	if (!has_told)
		agent_notify_note("Python calls more than about 200 deep have no names, and count as their caller");
	has_told = true;
	python.set_evaluator(interpreter, python.plain);
	void *result = python.plain(thread, frame, throws);
	if (python.get_evaluator(interpreter) == python.plain)
		python.set_evaluator(interpreter, before);
	return result;
}

static void *evaluate(void *thread, void *frame, int throws)
{
	static THREAD_LOCAL uintptr_t outermost;
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	outermost = max_u64(outermost, here);
	return (outermost - here < NAMED_DEPTH ? python.with_trampoline : evaluate_without_names)(thread, frame,
	                                                                                          throws);
}

// Python starts a new map in the child only if it finds its own evaluator.
void python_after_fork(void)
{
	if (python.with_trampoline && python.get_evaluator(python.main_interpreter()) == evaluate)
		python.set_evaluator(python.main_interpreter(), python.with_trampoline);
}

// Call from within the trampoline's evaluator.
static void limit_depth(void)
{
	evaluator *current = python.get_evaluator(python.main_interpreter());
	if (current == evaluate || current == python.plain)
		return;
	python.with_trampoline = current;
	python.set_evaluator(python.main_interpreter(), evaluate);
}

// Python flushes each line: START SIZE NAME.
static ssize_t take_line(UNUSED void *cookie, const char *text, size_t size)
{
	char line[1024] = "", *rest;
	memcpy(line, text, min_u64(size, sizeof line - 1));
	line[strcspn(line, "\n")] = 0;
	struct generated_code code = {.start = parse_number(line, &rest, 16)};
	code.size = parse_number(rest, &rest, 16);
	code.name = rest + (*rest == ' ');
	bool is_trampoline = strncmp(code.name, "py::", strlen("py::")) == 0;
	if (is_trampoline)
		limit_depth();
	// An extension may name code too, which need not be readable.
	code.bytes = is_trampoline ? (const uint8_t *)code.start : NULL;
	if (code.size)
		agent_notify_code_loaded(&code);
	return (ssize_t)size;
}

WRAPPER(FILE *, fdopen, int descriptor, const char *mode)
{
	char link[32], path[48] = "", map[48];
	if (!python.plain || preload.is_sandboxed || *mode != 'a')
		return next()->fdopen(descriptor, mode);
	snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
	snprintf(map, sizeof map, "/tmp/perf-%d.map", getpid());
	raw_syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
	if (strcmp(path, map) != 0)
		return next()->fdopen(descriptor, mode);
	if (raw_syscall(SYS_lseek, descriptor, 0, SEEK_END) == 0)
		raw_syscall(SYS_unlinkat, AT_FDCWD, map, 0);
	raw_syscall(SYS_close, descriptor);
	return fopencookie(NULL, mode, (cookie_io_functions_t){.write = take_line});
}

static bool is_known_to_be_safe(void)
{
	enum { OLDEST = 0x030c, NEWEST = 0x030f };
	const unsigned long *version = dlsym(python.library, "Py_Version");
	if (!version || *version >> 16 < OLDEST)
		return false;
	if (*version >> 16 > NEWEST)
		agent_notify_note(
		    "Python functions have no names: sonde turns the perf trampoline on only in CPython 3.12 to 3.15");
	else if (dlsym(python.library, "_Py_DecRefShared"))
		agent_notify_note(
		    "Python functions have no names: the perf trampoline is not safe in a free-threaded build");
	else
		return true;
	return false;
}

bool python_prepare(const void *address)
{
	Dl_info library;
	void *handle = dladdr(address, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	python.library = handle = handle ? handle : RTLD_DEFAULT;
	python.main_interpreter = dlsym(handle, "PyInterpreterState_Main");
	python.get_evaluator = dlsym(handle, "_PyInterpreterState_GetEvalFrameFunc");
	python.set_evaluator = dlsym(handle, "_PyInterpreterState_SetEvalFrameFunc");
	if (is_known_to_be_safe() && python.main_interpreter && python.get_evaluator && python.set_evaluator)
		python.plain = dlsym(handle, "_PyEval_EvalFrameDefault");
	dlerror();
	// No function tells of the JIT before the interpreter has started, but only such a build names its
	// variable.
	python.awaits_jit = python.plain && find_text_in_module(address, "PYTHON_JIT");
	return python.plain && !python.awaits_jit;
}

// Calls a function of the interpreter's that takes and returns pointers. Gives NULL if there is none.
static void *call(const char *name, const void *first, const void *second, const void *third)
{
	void *(*function)(const void *, ...) = dlsym(python.library, name);
	return function ? function(first, second, third) : (dlerror(), NULL);
}

// From 3.14, activation itself refuses while the JIT is on. 3.13 has an optimizer then.
static int activate_unless_jit_is_on(UNUSED void *unused)
{
	void *optimizer = call("_Py_GetOptimizer", NULL, NULL, NULL);
	void *activate = optimizer ? NULL : call("PySys_GetObject", "activate_stack_trampoline", NULL, NULL);
	void *result = activate ? call("PyObject_CallFunction", activate, "s", "perf") : NULL;
	call("Py_DecRef", optimizer, NULL, NULL);
	call("Py_DecRef", result, NULL, NULL);
	call("PyErr_Clear", NULL, NULL, NULL);
	if (!result)
		agent_notify_note("Python functions have no names: the perf trampoline would turn off the JIT; run "
		                  "with PYTHON_JIT=0");
	return 0;
}

void python_settles_jit(void)
{
	if (python.awaits_jit)
		call("Py_AddPendingCall", (void *)activate_unless_jit_is_on, NULL, NULL);
	python.awaits_jit = false;
}
