// Logs source files, each with a stamp by which a report tells that it is still the one that was run.
#pragma once

#include "base/containers/map.h"
#include "writer/log.h"

// Zero all but `log`.
struct source_files {
	struct log *log;
	struct map modules; // by path and time of the build
};

// Gives its module, or 0 for the path "". `built` is the binary's time of modification, or 0. `md5` may be
// NULL.
uint32_t source_files_log(struct source_files *files, const char *path, uint64_t built, const uint8_t *md5);
void source_files_forget(struct source_files *files);
