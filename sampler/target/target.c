#include "sampler/target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "base/system/seccomp.h"
#include "base/text.h"

char *target_path(int pid, const char *path)
{
	return must_format("/proc/%d/root%s", living_thread(pid), path);
}

char *target_find_mapped(int pid, const char *name)
{
	struct maps maps;
	struct mapping mapping;
	char *path = NULL;
	for (maps_open(&maps, pid); !path && maps_next(&maps, &mapping);)
		if (strcmp(text_file_name(mapping.path), name) == 0)
			path = target_path(pid, mapping.path);
	maps_close(&maps);
	return path;
}

// map_files needs privileges. Any of these paths may lead to another file by now, so the inode is compared.
static int open_mapped(int pid, const struct mapping *mapping)
{
	pid = living_thread(pid);
	char *paths[] = {must_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end),
	                 target_path(pid, mapping->path), must_format("/proc/%d/exe", pid),
	                 must_strdup(mapping->path)};
	int descriptor = -1;
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct stat status;
		if (descriptor < 0 && stat(paths[i], &status) == 0 && status.st_ino == mapping->inode)
			descriptor = open_regular_file(paths[i]);
		free(paths[i]);
	}
	return descriptor;
}

// Not raw_vm_call: a sanitizer, and the test that damages what is read, have to see this call in libc.
static ssize_t gather(int tid, void *bytes, size_t size, const struct iovec *pieces, size_t count)
{
	if (!seccomp_kills_for_vm_calls())
		return process_vm_readv(tid, &(struct iovec){bytes, size}, 1, pieces, count, 0);
	errno = EPERM;
	return -1;
}

static size_t read_memory(int tid, uint64_t address, void *bytes, size_t size)
{
	ssize_t copied = gather(tid, bytes, size, &(struct iovec){(void *)address, size}, 1);
	if (copied < 0 && (errno == EPERM || errno == ENOSYS)) {
		// Some container policies refuse that call but leave the file.
		char path[64];
		snprintf(path, sizeof path, "/proc/%d/mem", tid);
		int memory = open(path, O_RDONLY | O_CLOEXEC);
		if (memory >= 0) {
			copied = pread(memory, bytes, size, (off_t)address);
			close(memory);
		}
	}
	return copied < 0 ? 0 : (size_t)copied;
}

static void each_mapping(int pid, mapping_visitor *visit, void *context)
{
	struct maps maps;
	struct mapping mapping;
	for (maps_open(&maps, pid); maps_next(&maps, &mapping);)
		visit(&mapping, context);
	maps_close(&maps);
}

static const struct target_operations of_process = {read_memory, open_mapped, each_mapping}, *of_core;

static const struct target_operations *operations_of(int id)
{
	return target_is_core(id) && of_core ? of_core : &of_process;
}

void target_set_core(const struct target_operations *operations)
{
	of_core = operations;
}

size_t target_read_memory(int tid, uint64_t address, void *bytes, size_t size)
{
	return operations_of(tid)->read_memory(tid, address, bytes, size);
}

int target_open_mapped(int pid, const struct mapping *mapping)
{
	return operations_of(pid)->open_mapped(pid, mapping);
}

void target_each_mapping(int pid, mapping_visitor *visit, void *context)
{
	operations_of(pid)->each_mapping(pid, visit, context);
}

bool target_read_saved_thread(int tid, struct system_call *call, struct registers *registers)
{
	const struct target_operations *operations = operations_of(tid);
	if (operations->read_thread)
		operations->read_thread(tid, call, registers);
	return operations->read_thread;
}

static bool is_same_as_own(int pid, const char *name)
{
	char theirs[64], ours[64];
	snprintf(theirs, sizeof theirs, "/proc/%d/%s", pid, name);
	snprintf(ours, sizeof ours, "/proc/thread-self/%s", name);
	return is_same_file(theirs, ours);
}

int target_open_root(int pid)
{
	char path[64];
	if (target_is_core(pid))
		return -1;
	pid = living_thread(pid);
	snprintf(path, sizeof path, "/proc/%d/root", pid);
	return is_same_as_own(pid, "root") && is_same_as_own(pid, "ns/mnt")
	           ? -1
	           : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool target_read_pieces(int tid, const uint64_t *addresses, size_t count, size_t size, void *bytes)
{
	struct iovec pieces[64] = {0};
	size_t done = 0;
	for (size_t i = 0; i < min_u64(count, COUNT_OF(pieces)); i++)
		pieces[i] = (struct iovec){(void *)addresses[i], size};
	if (count <= COUNT_OF(pieces) && !target_is_core(tid) &&
	    gather(tid, bytes, count * size, pieces, count) == (ssize_t)(count * size))
		return true;
	while (done < count &&
	       target_read_memory(tid, addresses[done], (uint8_t *)bytes + done * size, size) == size)
		done++;
	return done == count;
}
