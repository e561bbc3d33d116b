// Finds the functions behind the wrappers, and puts the wrappers in front of those that a program looks up.
#include <dlfcn.h>

#include "runtime-hooks/agent/preload/preload.h"

typedef void *lookup(void *library, const char *name);

static lookup *libc_dlsym(void)
{
	return dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC_VERSION);
}

// All are looked up at once, since dlsym is not safe in a handler or after vfork.
const struct next_functions *next(void)
{
	static struct next_functions functions;
	static _Atomic bool is_filled;
	if (!is_filled) {
		lookup *look_up = libc_dlsym();
#define LOOK_UP(type, name, ...) functions.name = look_up(RTLD_NEXT, #name);
		NEXT_FUNCTIONS(LOOK_UP)
		// An older libc lacks some, and the program must not find an error of ours.
		if (!functions.epoll_pwait2)
			dlerror();
		is_filled = true;
	}
	return &functions;
}

// That may be another library's hook, which has no version.
static lookup *next_dlsym(void)
{
	static lookup *_Atomic function;
	if (!function)
		function = libc_dlsym()(RTLD_NEXT, "dlsym");
	return function;
}

#define DECLARE_OWN(type, name, ...) __attribute__((visibility("hidden"))) extern char own_##name[];
NEXT_FUNCTIONS(DECLARE_OWN)

// ctypes, P/Invoke and their like call libc through its handle. They get what a linked call would, unless
// another library stands between the wrapper and libc: that one may be asking for the function behind its own.
__attribute__((noinline)) static void *look_up_in(void *library, const char *name)
{
	void *found = next_dlsym()(library, name);
#define PREFER_WRAPPER(type, function, ...) \
	if (found == (void *)next()->function && strcmp(name, #function) == 0) \
		return own_##function;
	if (found && preload.signal) {
		NEXT_FUNCTIONS(PREFER_WRAPPER)
	}
	return found;
}

// What these two handles find depends on the caller, which the tail call leaves as it is.
WRAPPER(void *, dlsym, void *library, const char *name)
{
	return (library == RTLD_DEFAULT || library == RTLD_NEXT ? next_dlsym() : look_up_in)(library, name);
}
