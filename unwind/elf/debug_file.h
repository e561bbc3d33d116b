// Finds the files that go with an ELF file, on this machine's disks. `root` is that of the process that maps
// it, as in a container, or -1 if that is sonde's own.
#pragma once

#include <gelf.h>

// The separate debug file, by build id or debug link, or -1. One that does not match is never given.
int debug_file_open(Elf *elf, const char *path, int root);

// The file that dwz shares among several debug files, or -1.
int debug_file_open_shared(const char *name, const void *build_id, size_t size, int root);

// A regular file by the path that sonde knows, within `root`. Gives -1 on failure.
int open_file_in_root(int root, const char *path);

// What lies at the paths that libdwfl tries by name, for the file at `path` with that debug link, or NULL.
enum debug_candidates { CANDIDATES_NONE, CANDIDATES_REGULAR, CANDIDATES_SPECIAL };
enum debug_candidates debug_file_candidates(const char *path, const char *link);
