#include "cli/common/output.h"

#include <errno.h>
#include <string.h>

#include "base/system/files.h"
#include "base/text.h"

bool format_is_meant(const struct format_name *format, const char *asked, const char *output)
{
	bool is_meant = asked && strcmp(asked, format->name) == 0;
	for (const char *const *ending = format->endings; *ending; ending++)
		is_meant |= asked ? strcmp(asked, *ending + 1) == 0 : output && text_ends_with(output, *ending);
	return is_meant;
}

FILE *result_open(const char *path, const char *const *inputs, size_t count)
{
	for (size_t i = 0; path && i < count; i++) {
		if (is_same_file(path, inputs[i])) {
			say("'%s' is the input itself; name another output", path);
			return NULL;
		}
	}
	struct error error;
	FILE *out = path ? open_output_stream(path, false, &error) : stdout;
	if (!out)
		say("cannot write to '%s': %s; name another output with -o", path, error.text);
	return out;
}

int result_close(FILE *out, const char *name)
{
	bool failed = ferror(out);
	if (!fclose(out) && !failed)
		return 0;
	say("cannot write to %s: %s; free some space or write elsewhere", name, strerror(errno));
	return EXIT_ERROR;
}
