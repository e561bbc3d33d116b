// The ELF files of all profiled processes. Each is opened and decoded once, however many map it, and stays
// readable after it is deleted.
#pragma once

#include "base/system/maps.h"
#include "sampler/protocol/channel.h"
#include "unwind/space.h"

struct files {
	struct map by_identity;
	struct code *vdso, *i386_vdso;
	void (*fetch)(void *context);
	void *fetch_context;
};

// Takes over the descriptor. Gives NULL unless it is a regular file.
struct code *files_add(struct files *files, int descriptor);

// Adds a module that an agent reported. One whose file cannot be had still gets its name and offsets.
void files_map_module(struct files *files, struct space *space, int pid, const union notice *notice,
                      const char *path);
// Adds the module at an address that nothing reported, going by /proc. Says whether there was one.
bool files_map_address(struct files *files, struct space *space, int pid, uint64_t address);

// Adds code as the kernel reports it.
void files_map(struct files *files, struct space *space, int pid, const struct mapping *mapping);
// Adds all that a process has mapped now.
void files_map_process(struct files *files, struct space *space, int pid);

// Closes files that nothing has mapped for a while.
void files_sweep(struct files *files, uint64_t now);
void files_free(struct files *files);
