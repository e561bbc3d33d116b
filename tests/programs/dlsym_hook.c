// With HOOK, a library that stands in front of dlsym, as GPU limiters do. Without, a program that asks for a
// function that only the hook has.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef HOOK
void *dlsym(void *library, const char *name)
{
	return library && strcmp(name, "only_in_hook") == 0 ? library : NULL;
}
#else
int main(void)
{
	puts(dlsym(dlopen("libc.so.6", RTLD_NOW), "only_in_hook") ? "hooked" : "not hooked");
}
#endif
