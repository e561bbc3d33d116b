#include "sampler/target/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "sampler/target/i386_vdso.h"
#include "sampler/target/moved_text.h"
#include "sampler/target/target.h"

#define DELETED_SUFFIX " (deleted)"
// A build starts the same compiler again and again.
#define KEPT_UNUSED_FOR (10 * SECOND)
enum { MOST_KEPT_UNUSED = 256 };

struct file {
	struct code *code;
	uint64_t last_used;
};

static struct text_key key_of(const struct file_identity *identity)
{
	return (struct text_key){identity->inode ^ identity->device << 44,
	                         identity->modified * 31 + identity->size};
}

static struct code *find(struct files *files, const struct file_identity *identity)
{
	struct text_key key = key_of(identity);
	struct file *file = map_get_pointer(&files->by_identity, key.key, key.subkey);
	if (!file || !file_identity_equal(&file->code->image->identity, identity))
		return NULL;
	file->last_used = clock_now();
	return file->code;
}

static void drop_deleted_suffix(char *path)
{
	if (text_ends_with(path, DELETED_SUFFIX))
		path[strlen(path) - strlen(DELETED_SUFFIX)] = 0;
}

struct code *files_add(struct files *files, int descriptor)
{
	struct stat status;
	if (descriptor < 0)
		return NULL;
	if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) {
		close(descriptor);
		return NULL;
	}
	struct file_identity identity = file_identity_of(&status);
	struct text_key key = key_of(&identity);
	if (map_get(&files->by_identity, key.key, key.subkey)) {
		close(descriptor);
		return find(files, &identity);
	}
	char link[64], path[PATH_MAX] = "";
	snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
	if (readlink(link, path, sizeof path - 1) > 0)
		drop_deleted_suffix(path);
	struct file *file = must_new(struct file);
	*file = (struct file){code_from_image(image_from_file(path, descriptor, &identity)), clock_now()};
	map_put_pointer(&files->by_identity, key.key, key.subkey, file);
	return file->code;
}

static struct code *add_path(struct files *files, const char *path)
{
	return files_add(files, open_regular_file(path));
}

// Debug files are looked for later, when the process may be gone.
static struct code *with_root(struct code *code, int pid)
{
	if (code && !code->image->has_asked_root && pid != getpid()) {
		code->image->root = target_open_root(pid);
		code->image->has_asked_root = true;
	}
	return code;
}

static struct code *add_mapped_file(struct files *files, int pid, const struct mapping *mapping)
{
	return with_root(files_add(files, target_open_mapped(pid, mapping)), pid);
}

static struct code *add_file_at(struct files *files, int pid, uint64_t address, struct mapping *mapping)
{
	struct maps maps;
	bool is_found = false;
	for (maps_open(&maps, pid); !is_found && maps_next(&maps, mapping);)
		is_found = address >= mapping->start && address < mapping->end && mapping->inode;
	struct code *code = is_found ? add_mapped_file(files, pid, mapping) : NULL;
	mapping->path = NULL;
	maps_close(&maps);
	return code;
}

static struct code *vdso(struct files *files)
{
	return files->vdso ? files->vdso : (files->vdso = code_from_image(image_from_vdso()));
}

static bool matches(struct code *code, const union notice *notice)
{
	return code && image_fingerprint(code->image) == notice->module.fingerprint;
}

static struct code *find_module(struct files *files, int pid, const union notice *notice, const char *path)
{
	struct mapping mapping;
	if (strcmp(path, VDSO_NAME) == 0)
		return vdso(files);
	struct code *code = find(files, &notice->module.file);
	if (!code && files->fetch) {
		files->fetch(files->fetch_context);
		code = find(files, &notice->module.file);
	}
	if (!code)
		code = add_path(files, path);
	if (!matches(code, notice))
		code = add_file_at(files, pid, notice->module.start, &mapping);
	return matches(code, notice) ? with_root(code, pid) : NULL;
}

void files_map_module(struct files *files, struct space *space, int pid, const union notice *notice,
                      const char *path)
{
	struct code *code = find_module(files, pid, notice, path);
	code = code ? code_retain(code) : code_from_image(image_from_file(path, -1, &notice->module.file));
	space_add(space, &(struct code_range){notice->module.start, notice->module.end, notice->module.bias, code});
	code_release(code);
}

static bool map_file_code(struct files *files, struct space *space, int pid, const struct mapping *mapping)
{
	uint64_t in_file;
	struct code *code = mapping->inode ? add_mapped_file(files, pid, mapping) : NULL;
	if (!code || !image_address_of_offset(code->image, mapping->offset, &in_file))
		return false;
	space_add(space, &(struct code_range){mapping->start, mapping->end, mapping->start - in_file, code});
	return true;
}

static bool map_moved_text(struct files *files, struct space *space, int pid, const struct mapping *mapping,
                           const struct mapping *beside)
{
	enum { LARGEST_GAP = 2 << 20 };
	uint64_t bias,
	    gap = beside->start < mapping->start ? mapping->start - beside->end : beside->start - mapping->end;
	bool may_be = mapping->access[2] == 'x' && beside->inode && beside->access[3] == 'p' && gap <= LARGEST_GAP;
	struct code *code = may_be ? add_mapped_file(files, pid, beside) : NULL;
	if (!code || !moved_text_find_bias(code->image, beside, pid, mapping, &bias))
		return false;
	space_add(space, &(struct code_range){mapping->start, mapping->end, bias, code});
	return true;
}

bool files_map_address(struct files *files, struct space *space, int pid, uint64_t address)
{
	struct maps maps;
	struct mapping mapping, before = {0}, after;
	char path_before[PATH_MAX];
	bool is_found = false;
	for (maps_open(&maps, pid); !is_found && maps_next(&maps, &mapping) && address >= mapping.start;) {
		is_found = address < mapping.end;
		if (!is_found && mapping.inode) {
			snprintf(path_before, sizeof path_before, "%s", mapping.path);
			before = mapping;
			before.path = path_before;
		}
	}
	bool is_added =
	    is_found && (map_file_code(files, space, pid, &mapping) || moved_text_map_copy(space, pid, &mapping) ||
	                 map_moved_text(files, space, pid, &mapping, &before) ||
	                 (maps_next(&maps, &after) && map_moved_text(files, space, pid, &mapping, &after)));
	maps_close(&maps);
	return is_added;
}

// Huge pages come from anonymous memory, or from a file that has no name.
static bool replaces_text(const struct space *space, int pid, const struct mapping *mapping)
{
	const struct code_range *range = !mapping->inode || text_starts_with(mapping->path, "/anon_hugepage") ||
	                                         text_starts_with(mapping->path, "/memfd:")
	                                     ? space_find(space, mapping->start)
	                                     : NULL;
	return range && range->code->image && mapping->end <= range->end && range->code->image->descriptor >= 0 &&
	       !text_starts_with(range->code->image->path, "/memfd:") &&
	       moved_text_matches(range->code->image, range->bias, pid, mapping);
}

void files_map(struct files *files, struct space *space, int pid, const struct mapping *mapping)
{
	// That of a 32-bit process lies below 4 GB, and is not ours.
	bool is_vdso = strcmp(mapping->path, VDSO_NAME) == 0 && mapping->start > UINT32_MAX;
	if (replaces_text(space, pid, mapping))
		return;
	space_remove(space, LAYER_MODULES, mapping->start, mapping->end);
	i386_vdso_map(&files->i386_vdso, space, pid, mapping);
	// .NET's generated code is in a file that often cannot be opened. As a module, it would replace that code.
	if (!is_vdso && (!mapping->inode || text_starts_with(mapping->path, "/memfd:doublemapper")))
		return;
	struct code *code = is_vdso ? vdso(files) : add_mapped_file(files, pid, mapping);
	uint64_t in_file = is_vdso ? 0 : mapping->offset;
	// A runtime may keep the code that it generates in a file.
	if (code && !is_vdso && !image_address_of_offset(code->image, mapping->offset, &in_file))
		return;
	code = code ? code_retain(code)
	            : code_from_image(image_from_file(mapping->path, -1, &(struct file_identity){0}));
	space_add(space, &(struct code_range){mapping->start, mapping->end, mapping->start - in_file, code});
	code_release(code);
}

void files_map_process(struct files *files, struct space *space, int pid)
{
	struct maps maps;
	struct mapping mapping;
	for (maps_open(&maps, pid); maps_next(&maps, &mapping);)
		if (strchr(mapping.access, 'x'))
			files_map(files, space, pid, &mapping);
	maps_close(&maps);
}

static void forget(struct files *files, const struct map_entry *entry)
{
	struct file *file = (struct file *)entry->value;
	map_remove(&files->by_identity, entry->key, entry->subkey);
	code_release(file->code);
	free(file);
}

void files_sweep(struct files *files, uint64_t now)
{
	ARRAY(struct map_entry) unused = {0};
	map_each (entry, &files->by_identity) {
		struct file *file = (struct file *)entry->value;
		if (file->code->references > 1)
			file->last_used = now;
		else
			array_push(&unused, *entry);
	}
	uint64_t patience = unused.count > MOST_KEPT_UNUSED ? 50 * MILLISECOND : KEPT_UNUSED_FOR;
	array_each (entry, &unused)
		if (saturating_sub(now, ((struct file *)entry->value)->last_used) > patience)
			forget(files, entry);
	array_free(&unused);
}

void files_free(struct files *files)
{
	map_each (entry, &files->by_identity)
		code_release(((struct file *)entry->value)->code);
	map_free_with_values(&files->by_identity);
	code_release(files->vdso);
	code_release(files->i386_vdso);
}
