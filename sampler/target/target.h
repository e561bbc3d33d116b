// Reaches the files and memory of a process, whatever its namespaces or root, or those of a core file.
#pragma once

#include "base/system/maps.h"
#include "sampler/target/task_state.h"
#include "unwind/arch/machine.h"

// A core's process goes by this pid, and its threads by the ids that follow. The kernel's end at 1 << 22, so
// whatever is asked about these cannot reach a process of this machine.
enum { CORE_PID = 1 << 23 };

typedef void mapping_visitor(const struct mapping *mapping, void *context);

struct target_operations {
	size_t (*read_memory)(int tid, uint64_t address, void *bytes, size_t size);
	int (*open_mapped)(int pid, const struct mapping *mapping);
	void (*each_mapping)(int pid, mapping_visitor *visit, void *context);
	// NULL for a living process, of whose threads /proc tells.
	void (*read_thread)(int tid, struct system_call *call, struct registers *registers);
};

static inline bool target_is_core(int id)
{
	return id >= CORE_PID;
}

// They serve the ids from CORE_PID on, until they are set to NULL.
void target_set_core(const struct target_operations *operations);
// Fails for a living thread, and then changes nothing.
bool target_read_saved_thread(int tid, struct system_call *call, struct registers *registers);
// In order of address.
void target_each_mapping(int pid, mapping_visitor *visit, void *context);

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
// So many pieces of one size, one after the other, as quickly as can be. Fails unless all could be read.
bool target_read_pieces(int tid, const uint64_t *addresses, size_t count, size_t size, void *bytes);
