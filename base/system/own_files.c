#include "base/system/own_files.h"

#include "base/alloc.h"
#include "base/text.h"

char *path_beside(const void *address, const char *relative)
{
	Dl_info self;
	const char *own = dladdr(address, &self) ? self.dli_fname : "";
	char *real = realpath(own, NULL);
	own = real ? real : own;
	char *path = must_format("%.*s%s", (int)(text_file_name(own) - own), own, relative);
	free(real);
	return path;
}

void *load_library_beside(const void *address, const char *file, struct error *error)
{
	char *path = path_beside(address, file);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	free(path);
	if (!library)
		fail(error, "%s; install all of sonde's lib folder together", dlerror());
	return library;
}
