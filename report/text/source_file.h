// The text of a source file, if it is the very one that was run.
#pragma once

#include "report/model/profile.h"

struct source_file {
	enum { SOURCE_SAME, SOURCE_CHANGED, SOURCE_MISSING } state;
	const char *reason;  // unless it is the same, as in "has changed since the recording"
	ARRAY(char *) lines; // safe to print, and with spaces for tabs; none unless it is the same
};

// A log can name any file, and so can a program's debug information, so only source is read.
struct source_file source_file_read(const char *path, uint64_t stamp);
void source_file_free(struct source_file *file);
// One that holds for every module with that path.
uint64_t source_stamp_of_path(const struct profile *profile, const char *path);
