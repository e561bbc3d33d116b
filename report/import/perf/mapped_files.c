// Decides whether a file on this machine is the one that was mapped. A build id settles it. perf writes none to
// a pipe, with -z, or for a file that had no sample of its own, and then the inode and its dates have to.
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/text.h"
#include "report/import/foreign/binaries.h"
#include "report/import/foreign/definitions.h"
#include "report/import/foreign/symbolize.h"
#include "report/import/perf/state.h"

struct inode {
	uint64_t number, generation;
	bool has_other; // at the same path
};

// perf does not know the generation for a process that it attached to.
static bool is_same_inode(const struct perf_mapping *mapping, uint64_t number, uint64_t generation)
{
	return mapping->inode == number &&
	       (!generation || !mapping->generation || (uint32_t)mapping->generation == (uint32_t)generation);
}

void perf_note_mapping(struct perf_state *state, const struct perf_mapping *mapping)
{
	if (!mapping->inode)
		return;
	struct text_key key = map_key_of_text(mapping->path, 0);
	struct inode *first = map_get_pointer(&state->inodes, key.key, key.subkey);
	if (first)
		first->has_other |= !is_same_inode(mapping, first->number, first->generation);
	else
		map_put_pointer(&state->inodes, key.key, key.subkey,
		                must_memdup(&(struct inode){mapping->inode, mapping->generation}, sizeof *first));
}

// perf reads the build ids as it ends, so that of a file which was replaced meanwhile is only the last one's.
static const char *build_id_by_path(const struct perf_state *state, const char *path)
{
	struct text_key key = map_key_of_text(path, 0);
	const struct inode *first = map_get_pointer(&state->inodes, key.key, key.subkey);
	return first && first->has_other ? NULL : perf_build_id(&state->file, path);
}

static bool is_unchanged(const struct perf_state *state, const struct perf_mapping *mapping,
                         const struct image *image)
{
	struct stat status;
	long generation = 0;
	if (image->memory)
		return mapping->start > UINT32_MAX && perf_kernel_is_running(state);
	// Not every file system has generations.
	ioctl(image->descriptor, FS_IOC_GETVERSION, &generation);
	// Its ctime says nothing, since perf changes that whenever it links a file into its cache.
	return fstat(image->descriptor, &status) == 0 &&
	       is_same_inode(mapping, status.st_ino, (uint64_t)generation) &&
	       timespec_to_ns(status.st_mtim) <= state->written;
}

static struct code *find_binary(struct perf_state *state, const struct perf_mapping *mapping,
                                const char *build_id)
{
	struct profile *profile = state->builder->profile;
	const char *doubt = NULL;
	struct code *code = build_id ? binary_with_build_id(mapping->path, build_id) : binary_at(mapping->path);
	if (code && !build_id && !is_unchanged(state, mapping, code->image)) {
		code_release(code);
		code = NULL;
	}
	if (!code && build_id)
		doubt =
		    profile_format(profile,
		                   "%s has no names: neither that file nor perf's cache has the build id %s; add the "
		                   "right file with 'perf buildid-cache --add FILE'",
		                   mapping->path, build_id);
	else if (!code)
		doubt = profile_format(profile,
		                       "%s has no names: the recording has no build id for it, and it is gone or has "
		                       "changed since; record with --buildid-mmap",
		                       mapping->path);
	else if (!build_id && !state->file.build_ids.count)
		doubt =
		    "the recording has no build ids, so files were matched by inode and date; --buildid-mmap adds them";
	code = code ? code : binary_missing(mapping->path);
	uint32_t module =
	    define_module(state->builder, mapping->path, build_id ? build_id : image_build_id(code->image));
	describe_module(state->builder, module, code->image);
	map_put(&state->modules, code->serial, 0, module);
	if (doubt)
		map_put_pointer(&state->doubts, code->serial, 0, (void *)doubt);
	return code;
}

struct code *perf_binary(struct perf_state *state, const struct perf_mapping *mapping)
{
	char *own_id = hexadecimal(mapping->build_id);
	const char *build_id = *own_id ? own_id : build_id_by_path(state, mapping->path);
	// The vDSO of a 32-bit process has the same name as the other.
	if (strcmp(mapping->path, VDSO_NAME) == 0 && mapping->start <= UINT32_MAX)
		build_id = perf_build_id(&state->file, "[vdso32]");
	uint64_t identity =
	    build_id ? map_key_of_text(build_id, 0).key
	             : mapping->inode ^ mapping->generation << 32 ^ (uint64_t)(mapping->start <= UINT32_MAX) << 63;
	struct text_key key = map_key_of_text(mapping->path, identity);
	struct code *code = map_get_pointer(&state->binaries, key.key, key.subkey);
	if (!code)
		map_put_pointer(&state->binaries, key.key, key.subkey, code = find_binary(state, mapping, build_id));
	free(own_id);
	return code;
}

void perf_free_binaries(struct perf_state *state)
{
	map_each (entry, &state->binaries)
		code_release((struct code *)entry->value);
	map_free(&state->binaries);
	map_free_with_values(&state->inodes);
	map_free(&state->modules);
	map_free(&state->doubts);
}
