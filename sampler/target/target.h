// Reaches the files and memory of a process, whatever its namespaces or root. base/system/maps.h lists its
// mappings.
#pragma once

#include "base/system/maps.h"

// The path by which sonde reaches what the process knows as `path`. The caller frees it.
char *target_path(int pid, const char *path);
// The same for a file of this name that the process has mapped, or NULL.
char *target_find_mapped(int pid, const char *name);
// A descriptor of the very file that is mapped, or -1.
int target_open_mapped(int pid, const struct mapping *mapping);
// A descriptor of the process's root, or -1 if it sees the same files as sonde.
int target_open_root(int pid);
// `tid` is any living thread of the process. Returns how many bytes could be read.
size_t target_read_memory(int tid, uint64_t address, void *bytes, size_t size);
