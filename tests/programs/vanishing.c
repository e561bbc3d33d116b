// Deletes itself, then loads each library given under one and the same name, deleting that at once too.
// With -DWORK=name it is such a library.
#include <dlfcn.h>
#include <unistd.h>

#include "work.h"

#ifdef WORK
NOINLINE static void WORK(void)
{
	burn(0.1);
}

__attribute__((constructor)) static void on_load(void)
{
	WORK();
	NO_TAIL_CALL();
}
#else
int main(int count, char **arguments)
{
	CHECK(unlink(arguments[0]) == 0);
	for (int i = 1; i < count; i++) {
		CHECK(rename(arguments[i], "plugin.so") == 0);
		void *library = dlopen("./plugin.so", RTLD_NOW);
		CHECK(library && unlink("plugin.so") == 0 && dlclose(library) == 0);
	}
}
#endif
