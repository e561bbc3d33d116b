#include <dlfcn.h>

#include "runtime-hooks/preload/preload.h"

// All are looked up at once, since dlsym is not safe in a handler or after vfork.
const struct next_functions *next(void)
{
	static struct next_functions functions;
	static _Atomic bool is_filled;
	if (!is_filled) {
#define LOOK_UP(type, name, ...) functions.name = dlsym(RTLD_NEXT, #name);
		NEXT_FUNCTIONS(LOOK_UP)
		// An older libc lacks some, and the program must not find an error of ours.
		if (!functions.epoll_pwait2)
			dlerror();
		is_filled = true;
	}
	return &functions;
}
