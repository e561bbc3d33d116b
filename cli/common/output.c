#include "cli/common/output.h"

#include <errno.h>
#include <string.h>

#include "base/system/files.h"
#include "base/text.h"

const void *format_find(const void *formats, size_t count, size_t size, const char *asked, const char *output)
{
	for (size_t i = 0; i < count; i++) {
		const struct format_name *format = (const void *)((const char *)formats + i * size);
		bool is_meant = asked && strcmp(asked, format->name) == 0;
		for (const char *const *ending = format->endings; *ending; ending++)
			is_meant |= asked ? strcmp(asked, *ending + 1) == 0 : output && text_ends_with(output, *ending);
		if (is_meant)
			return format;
	}
	return NULL;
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

int result_close(FILE *out, const char *path)
{
	bool failed = ferror(out);
	if (!fclose(out) && !failed)
		return 0;
	say("cannot write to %s: %s; free some space or write elsewhere", path ? path : "stdout", strerror(errno));
	return EXIT_ERROR;
}
