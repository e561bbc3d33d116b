#include "sampler/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

#define DELETED_SUFFIX " (deleted)"
// A build starts the same compiler again and again.
#define KEPT_UNUSED_FOR (10 * SECOND)
enum { MOST_KEPT_UNUSED = 256 };

struct file {
	struct code *code;
	uint64_t last_used;
};

struct mapping {
	uint64_t start, end, offset, inode;
	char path[PATH_MAX];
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
	struct stat status;
	// Merely opening a device can have effects.
	return stat(path, &status) || !S_ISREG(status.st_mode) ? NULL
	                                                       : files_add(files, open(path, O_RDONLY | O_CLOEXEC));
}

static bool find_mapping(int pid, uint64_t address, struct mapping *mapping)
{
	char line[PATH_MAX + 128];
	snprintf(line, sizeof line, "/proc/%d/maps", pid);
	FILE *maps = fopen(line, "re");
	bool found = false;
	while (maps && !found && fgets(line, sizeof line, maps)) {
		int path_at = 0;
		// NOLINTNEXTLINE(cert-err34-c): the kernel's own numbers
		found = sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %n", &mapping->start,
		               &mapping->end, &mapping->offset, &mapping->inode, &path_at) == 4 &&
		        address >= mapping->start && address < mapping->end && mapping->inode;
		if (found)
			snprintf(mapping->path, sizeof mapping->path, "%.*s", (int)strcspn(line + path_at, "\n"),
			         line + path_at);
	}
	if (maps)
		fclose(maps);
	return found;
}

static struct code *add_mapped_file(struct files *files, int pid, const struct mapping *mapping)
{
	char path[PATH_MAX + 64];
	snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
	struct code *code = add_path(files, path);
	if (code)
		return code;
	// That needs privileges. A path may by now lead to another file.
	snprintf(path, sizeof path, "/proc/%d/root%s", pid, mapping->path);
	code = add_path(files, path);
	return code && code->image->identity.inode == mapping->inode ? code : NULL;
}

static bool matches(struct code *code, const union notice *notice)
{
	return code && image_fingerprint(code->image) == notice->module.fingerprint;
}

static struct code *find_module(struct files *files, int pid, const union notice *notice, const char *path)
{
	struct mapping mapping;
	if (strcmp(path, VDSO_NAME) == 0)
		return files->vdso ? files->vdso : (files->vdso = code_from_image(image_from_vdso()));
	struct code *code = find(files, &notice->module.file);
	if (!code && files->fetch) {
		files->fetch(files->fetch_context);
		code = find(files, &notice->module.file);
	}
	if (!code)
		code = add_path(files, path);
	if (!matches(code, notice))
		code = find_mapping(pid, notice->module.start, &mapping) ? add_mapped_file(files, pid, &mapping) : NULL;
	return matches(code, notice) ? code : NULL;
}

void files_map_module(struct files *files, struct space *space, int pid, const union notice *notice,
                      const char *path)
{
	struct code *code = find_module(files, pid, notice, path);
	code = code ? code_retain(code) : code_from_image(image_from_file(path, -1, &notice->module.file));
	space_add(space, &(struct region){notice->module.start, notice->module.end, notice->module.bias, code});
	code_release(code);
}

bool files_map_address(struct files *files, struct space *space, int pid, uint64_t address)
{
	struct mapping mapping;
	uint64_t in_file;
	struct code *code = find_mapping(pid, address, &mapping) ? add_mapped_file(files, pid, &mapping) : NULL;
	if (!code || !image_address_of_offset(code->image, mapping.offset, &in_file))
		return false;
	space_add(space, &(struct region){mapping.start, mapping.end, mapping.start - in_file, code});
	return true;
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
		if (excess(now, ((struct file *)entry->value)->last_used) > patience)
			forget(files, entry);
	array_free(&unused);
}

void files_free(struct files *files)
{
	map_each (entry, &files->by_identity)
		code_release(((struct file *)entry->value)->code);
	map_free_with_values(&files->by_identity);
	code_release(files->vdso);
}
