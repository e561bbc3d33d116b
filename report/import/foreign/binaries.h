// Finds on this machine the binaries that another profiler's file speaks of.
#pragma once

#include "unwind/code.h"

// The file at that path or in perf's cache that has the build id, or NULL.
struct code *binary_with_build_id(const char *path, const char *build_id);
// Whatever ELF file is at the path now, or NULL.
struct code *binary_at(const char *path);
// Stands for one that was not found. Its addresses are offsets in the file.
struct code *binary_missing(const char *path);
// A file in the build id's folder of perf's cache, or -1.
int open_in_perf_cache(const char *build_id, const char *name);
// `recorded` may be padded with zeros, as older versions of perf do.
bool build_ids_match(const char *recorded, const char *actual);
