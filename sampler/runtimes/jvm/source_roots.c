#include "sampler/runtimes/jvm/source_roots.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "unwind/jit/source_map.h"

// The search holds up the sources of samples, and the current folder may be anything.
enum { MOST_FOLDERS = 1000, DEEPEST_MODULE = 3 };

#define WITHOUT_SOURCES "build,target,out,node_modules"

// Each ends with a slash, but for the current one, which is "".
typedef ARRAY(char *) folders_t;

static bool is_folder(DIR *listing, const struct dirent *entry)
{
	struct stat status;
	return entry->d_type == DT_DIR ||
	       (entry->d_type == DT_UNKNOWN &&
	        fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	        S_ISDIR(status.st_mode));
}

// As in "src/" or "core/src/".
static bool is_src(const char *folder)
{
	return strcmp(folder, "src/") == 0 || text_ends_with(folder, "/src/");
}

// `set` is such as "main" or "test".
static void add_roots(struct source_roots *roots, const char *folder, const char *set)
{
	static const char *const languages[] = {"java", "kotlin", "scala", "groovy"};
	for (size_t i = 0; i < COUNT_OF(languages); i++) {
		char *root = must_format("%s%s/%s/", folder, set, languages[i]);
		if (access(root, X_OK) == 0)
			array_push(&roots->folders, root);
		else
			free(root);
	}
}

static size_t depth_of(const char *folder)
{
	size_t depth = 0;
	for (; *folder; folder++)
		depth += *folder == '/';
	return depth;
}

static void visit(struct source_roots *roots, const char *folder, folders_t *queue)
{
	DIR *listing = opendir(*folder ? folder : ".");
	if (!listing)
		return;
	bool has_sets = is_src(folder);
	if (has_sets)
		array_push(&roots->folders, must_strdup(folder));
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *name = entry->d_name;
		if (*name == '.' || text_is_in_list(name, WITHOUT_SOURCES, ',') || !is_folder(listing, entry))
			continue;
		if (has_sets)
			add_roots(roots, folder, name);
		else if (strcmp(name, "src") == 0 || (depth_of(folder) < DEEPEST_MODULE && queue->count < MOST_FOLDERS))
			array_push(queue, must_format("%s%s/", folder, name));
	}
	closedir(listing);
}

static void list_roots(struct source_roots *roots)
{
	folders_t queue = {0};
	array_push(&queue, must_strdup(""));
	for (size_t i = 0; i < queue.count; i++)
		visit(roots, queue.items[i], &queue);
	array_each (folder, &queue)
		free(*folder);
	array_free(&queue);
	roots->are_listed = true;
}

// Of two files, nothing tells which was compiled. A name without a package, such as Main.java, says too little
// to be looked for in other projects than the current folder's own.
static char *search(struct source_roots *roots, const char *file)
{
	char *found = NULL;
	size_t count = 0;
	if (access(file, F_OK) == 0)
		return must_strdup("");
	if (!roots->are_listed)
		list_roots(roots);
	array_each (root, &roots->folders) {
		char *path = must_format("%s%s", *root, file);
		if ((strchr(file, '/') || text_starts_with(*root, "src/")) && access(path, F_OK) == 0 && !count++)
			found = path;
		else
			free(path);
	}
	if (count == 1)
		return found;
	free(found);
	return must_strdup("");
}

static const char *path_of(struct source_roots *roots, const char *file)
{
	const char *dot = strrchr(file, '.');
	if (*file == '/' || !dot || !text_is_in_list(dot + 1, "java,kt,scala,groovy", ','))
		return file;
	struct text_key key = map_key_of_text(file, 0);
	char *path = map_get_pointer(&roots->paths, key.key, key.subkey);
	if (!path)
		map_put_pointer(&roots->paths, key.key, key.subkey, path = search(roots, file));
	return *path ? path : file;
}

// Says whether any file has changed. `builder` may be NULL.
static bool rewrite(struct source_roots *roots, const struct code *code, struct source_map_builder *builder)
{
	struct source_map_reader reader = source_map_read(cursor_over(code->source_map, code->source_map_size));
	source_places_t places = {0};
	bool has_changed = false;
	while (reader.next_offset != UINT64_MAX && (builder || !has_changed)) {
		uint64_t offset = reader.next_offset;
		source_map_next(&reader, &places);
		array_each (place, &places) {
			const char *path = path_of(roots, place->file);
			has_changed |= path != place->file;
			place->file = path;
		}
		if (builder)
			source_map_add(builder, offset, places.items, places.count);
	}
	array_free(&places);
	return has_changed;
}

void source_roots_apply(struct source_roots *roots, struct code *code)
{
	struct source_map_builder builder = {0};
	if (!rewrite(roots, code, NULL))
		return;
	rewrite(roots, code, &builder);
	bytes_t map = source_map_finish(&builder);
	free(code->source_map);
	code->source_map = map.items;
	code->source_map_size = map.count;
}

void source_roots_free(struct source_roots *roots)
{
	array_each (folder, &roots->folders)
		free(*folder);
	array_free(&roots->folders);
	map_free_with_values(&roots->paths);
}
