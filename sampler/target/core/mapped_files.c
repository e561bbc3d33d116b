// Finds the files that a core's process had mapped. One that cannot be shown to be the same is not used, since
// it would give wrong names. The first page of each ELF file is in the core for that purpose.
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "sampler/target/core/parts.h"
#include "sampler/target/loaded_elf.h"
#include "unwind/elf/image.h"

#define DELETED_SUFFIX " (deleted)"
#define REMEDY "put the file that ran beside the core"

enum { PAGE = 4096 };

// Without a build id, the first page at least has the size of every part.
static bool looks_unchanged(const struct core *core, const struct core_file *file, const struct image *image)
{
	uint8_t in_core[PAGE], in_file[PAGE];
	ssize_t size = pread(image->descriptor, in_file, PAGE, 0);
	return size > 0 && target_read_memory(CORE_PID, file->header, in_core, PAGE) == PAGE &&
	       memcmp(in_core, in_file, (size_t)size) == 0 && image->identity.modified <= core->modified;
}

// Gives the problem, or NULL and sets the file's descriptor.
static char *try_path(const struct core *core, struct core_file *file, const char *path, const char *build_id)
{
	struct stat status = {0};
	// Such a path names a process of this machine, and reading some files there has effects.
	int failure = text_starts_with(path, "/proc/") ? ENOENT : stat(path, &status) ? errno : 0;
	if (failure && failure != EACCES)
		return must_strdup("the file is missing; " REMEDY);
	int descriptor = !failure && status.st_size > 0 ? open_regular_file(path) : -1;
	if (descriptor < 0)
		return must_strdup("this user cannot read the file; " REMEDY);
	struct file_identity identity = file_identity_of(&status);
	struct image *image = image_from_file(path, descriptor, &identity);
	char *problem = NULL;
	if (strcmp(image_build_id(image), build_id) != 0)
		problem =
		    must_format("the file there is another build (its build id is %s, and the core has %s); " REMEDY,
		                *image_build_id(image) ? image_build_id(image) : "none", *build_id ? build_id : "none");
	else if (!image_elf(image) || (!*build_id && !looks_unchanged(core, file, image)))
		problem = must_strdup("the file has no build id, and has changed since; " REMEDY ", with 'cp -p'");
	else
		file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
	image_free(image);
	return problem;
}

static void find_file(const struct core *core, struct core_file *file)
{
	struct loaded_elf elf;
	if (!file->header || !loaded_elf_read(&elf, CORE_PID, file->header)) {
		file->problem =
		    must_strdup("the core lacks the file's first page, by which to tell that it is the same; "
		                "make a whole core, with bit 4 of /proc/PID/coredump_filter set");
		return;
	}
	char *build_id = loaded_elf_build_id(&elf, CORE_PID), *path = must_strdup(file->path);
	if (text_ends_with(path, DELETED_SUFFIX))
		path[strlen(path) - strlen(DELETED_SUFFIX)] = 0;
	char *beside = must_format("%s%s", core->folder, text_file_name(path));
	if ((file->problem = try_path(core, file, path, build_id)))
		free(try_path(core, file, beside, build_id));
	free(beside);
	free(path);
	free(build_id);
}

int core_file_descriptor(struct core *core, struct core_file *file)
{
	if (!file->has_tried && !core->is_checking_file) {
		file->has_tried = core->is_checking_file = true;
		find_file(core, file);
		core->is_checking_file = false;
	}
	return file->descriptor;
}

const char *core_explain_file(const struct core *core, uint64_t address)
{
	const struct core_mapping *mapping = core_mapping_at(core, address);
	const char *problem = mapping ? core->files.items[mapping->file].problem : NULL;
	return problem ? problem : "the core lacks its bytes; make a whole core";
}
