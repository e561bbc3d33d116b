// Finds the functions behind the wrappers, and puts the wrappers in front of those that a program looks up.
#include <dlfcn.h>

#include "runtime-hooks/agent/dynamic_section.h"
#include "runtime-hooks/agent/preload/preload.h"

typedef void *lookup(void *library, const char *name);

static int find_musls_dlsym(struct dl_phdr_info *module, UNUSED size_t size, void *result)
{
	struct dynamic_section section = dynamic_section_of(module);
	*(void **)result =
	    dynamic_section_find(&section, "__dls3") ? dynamic_section_find(&section, "dlsym") : NULL;
	return *(void **)result != NULL;
}

static lookup *libc_dlsym(void)
{
	void *found = NULL;
	if (!libc_is_musl())
		return glibc_dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC_VERSION);
	dl_iterate_phdr(find_musls_dlsym, &found);
	return found;
}

void *next_named(const char *name)
{
	void *found = libc_dlsym()(RTLD_NEXT, name);
	// As a tail call, it would search from the caller's module.
	__asm__ volatile("" : : : "memory");
	return found;
}

// Before glibc 2.36, RTLD_NEXT gives a function's first version, not its default one.
static void *look_up_for_conditions(lookup *look_up, const char *name)
{
	void *found = look_up(RTLD_NEXT, name);
	return !libc_is_musl() && found == glibc_dlvsym(RTLD_NEXT, name, FIRST_GLIBC_VERSION)
	           ? glibc_dlvsym(RTLD_NEXT, name, CONDITION_GLIBC_VERSION)
	           : found;
}

// All are looked up at once, since dlsym is not safe in a handler or after vfork.
const struct next_functions *next(void)
{
	static struct next_functions functions;
	static _Atomic bool is_filled;
	if (!is_filled) {
		lookup *look_up = libc_dlsym();
#define LOOK_UP(type, name, ...) functions.name = look_up(RTLD_NEXT, #name);
		COMMON_FUNCTIONS(LOOK_UP)
		if (!IS_BUILT_FOR_MUSL) {
			GLIBC_FUNCTIONS(LOOK_UP)
			functions.pthread_cond_signal = look_up_for_conditions(look_up, "pthread_cond_signal");
			functions.pthread_cond_broadcast = look_up_for_conditions(look_up, "pthread_cond_broadcast");
			// musl and an older glibc lack some, and the program must not find an error of ours.
			if (!functions.epoll_pwait2 || libc_is_musl())
				dlerror();
		}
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
	return &heap_hooks && found ? heap_hooks.prefer_hook(name, found) : found;
}

// What these two handles find depends on the caller, which the tail call leaves as it is.
WRAPPER(void *, dlsym, void *library, const char *name)
{
	// musl's libraries do not call __gmon_start__, but most are asked for a symbol before they run.
	if (libc_is_musl())
		preload_report_modules();
	return (library == RTLD_DEFAULT || library == RTLD_NEXT ? next_dlsym() : look_up_in)(library, name);
}
