// Maps memory between a failed dlopen and its dlerror, and then through libc's handle, as ctypes does.
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

enum { SIZE = 4096000, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS };

static void *volatile kept;

__attribute__((noinline)) static void unmapped_by_handle(void *libc)
{
	__typeof__(munmap) *unmap = dlsym(libc, "munmap");
	unmap(mmap(NULL, SIZE, PROT_WRITE, FLAGS, -1, 0), SIZE);
	kept = NULL;
}

__attribute__((noinline)) static void mapped_by_handle(void *libc)
{
	__typeof__(mmap) *map = dlsym(libc, "mmap");
	kept = map(NULL, SIZE, PROT_WRITE, FLAGS, -1, 0);
}

int main(void)
{
	kept = dlopen("libmissing.so", RTLD_NOW);
	munmap(mremap(mmap(NULL, 1, PROT_WRITE, FLAGS, -1, 0), 1, SIZE, MREMAP_MAYMOVE), SIZE);
	const char *error = dlerror();
	puts(error ? error : "no error");
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	unmapped_by_handle(libc);
	mapped_by_handle(libc);
	return 0;
}
