#include "cli/common/installation.h"

#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

char *installed_library(const char *file)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
		return must_strdup("/proc/self/exe");
	char *expected =
	    must_format("%.*s" SONDE_LIBRARIES_FROM_BIN "/%s", (int)(text_file_name(self) - self), self, file);
	char *real = realpath(expected, NULL);
	if (!real)
		return expected;
	free(expected);
	return real;
}
