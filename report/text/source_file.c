#include "report/text/source_file.h"

#include <unistd.h>

#include "base/system/files.h"
#include "base/system/source_stamp.h"
#include "base/text.h"

enum { LARGEST_FILE = 32 << 20, MOST_LINES = 1 << 20, LONGEST_LINE = 400, TAB_WIDTH = 4 };

static bool has_name_of_source(const char *path)
{
	static const char endings[] = "c h cc cpp cxx c++ C hh hpp hxx h++ H inc inl ipp tcc tpp def y l S s asm "
	                              "m mm cu cuh rs go zig d nim swift "
	                              "f for f90 f95 f03 f08 F F90 adb ads pas pp cob cbl ml hs jl cr v vala cs fs "
	                              "vb java kt scala groovy clj "
	                              "js mjs cjs jsx ts mts cts tsx py pyx pxd rb php lua";
	const char *dot = strrchr(text_file_name(path), '.');
	// The headers of C++'s library have no ending.
	return dot ? text_is_in_list(dot + 1, endings, ' ') : strstr(path, "/include/c++/") && !strstr(path, "..");
}

static char *printable_line(const char *raw)
{
	char text[LONGEST_LINE + TAB_WIDTH];
	size_t length = 0;
	for (; *raw && !strchr("\r\n", *raw) && length < LONGEST_LINE; raw++) {
		size_t count = *raw == '\t' ? TAB_WIDTH - length % TAB_WIDTH : 1;
		memset(text + length, *raw == '\t' ? ' ' : *raw, count);
		length += count;
	}
	text[length] = 0;
	text_make_printable(text);
	return must_strdup(text);
}

static struct source_file read_lines(FILE *stream)
{
	struct source_file file = {SOURCE_SAME};
	char *text = NULL;
	size_t size = 0;
	while (file.lines.count < MOST_LINES && getline(&text, &size, stream) > 0)
		array_push(&file.lines, printable_line(text));
	free(text);
	return file;
}

static struct source_file read_if_same(FILE *stream, uint64_t stamp)
{
	struct stat status;
	if (!stamp)
		return (struct source_file){SOURCE_MISSING, "is not known to be the file that was recorded"};
	if (stamp == SOURCE_STAMP_OF_OTHER_VERSION)
		return (struct source_file){SOURCE_CHANGED, "has changed since the code that ran was built or loaded"};
	if (fstat(fileno(stream), &status) || source_stamp_of(&status) != stamp)
		return (struct source_file){SOURCE_CHANGED, "has changed since the recording"};
	return status.st_size < LARGEST_FILE ? read_lines(stream)
	                                     : (struct source_file){SOURCE_MISSING, "is larger than 32 MB"};
}

struct source_file source_file_read(const char *path, uint64_t stamp)
{
	if (!has_name_of_source(path))
		return (struct source_file){SOURCE_MISSING, "does not have the name of a source file"};
	int descriptor = open_regular_file(path);
	FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
	if (!stream) {
		if (descriptor >= 0)
			close(descriptor);
		return (struct source_file){SOURCE_MISSING, "cannot be opened here"};
	}
	struct source_file file = read_if_same(stream, stamp);
	fclose(stream);
	return file;
}

void source_file_free(struct source_file *file)
{
	array_each (line, &file->lines)
		free(*line);
	array_free(&file->lines);
}

uint64_t source_stamp_of_path(const struct profile *profile, const char *path)
{
	uint64_t stamp = 0;
	array_each (module, &profile->modules)
		if (module->path && strcmp(module->path, path) == 0)
			stamp = source_stamp_of_both(stamp, module->source_stamp);
	return stamp;
}
