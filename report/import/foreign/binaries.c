#include "report/import/foreign/binaries.h"

#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"

bool build_ids_match(const char *recorded, const char *actual)
{
	const char *padding = text_after(recorded, actual);
	return *actual && padding && !padding[strspn(padding, "0")];
}

int open_in_perf_cache(const char *build_id, const char *name)
{
	const char *folder = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	size_t length = strspn(build_id, "0123456789abcdef");
	if (length < 3 || build_id[length] || (!folder && !home))
		return -1;
	char *path = must_format("%s%s/.build-id/%.2s/%s/%s", folder ? folder : home, folder ? "" : "/.debug",
	                         build_id, build_id + 2, name);
	int descriptor = open_regular_file(path);
	free(path);
	return descriptor;
}

// Takes over the image. A NULL build id accepts any.
static struct code *if_it_matches(struct image *image, const char *build_id)
{
	if (image_elf(image) && (!build_id || build_ids_match(build_id, image_build_id(image))))
		return code_from_image(image);
	image_free(image);
	return NULL;
}

static struct image *image_of(const char *path, int descriptor)
{
	struct stat status;
	struct file_identity identity = descriptor >= 0 && fstat(descriptor, &status) == 0
	                                    ? file_identity_of(&status)
	                                    : (struct file_identity){0};
	return image_from_file(path, descriptor, &identity);
}

static struct image *image_at(const char *path)
{
	return strcmp(path, VDSO_NAME) == 0 ? image_from_vdso() : image_of(path, open_regular_file(path));
}

struct code *binary_with_build_id(const char *path, const char *build_id)
{
	const char *in_cache = strcmp(path, VDSO_NAME) == 0 ? "vdso" : "elf";
	struct code *code = if_it_matches(image_at(path), build_id);
	return code ? code : if_it_matches(image_of(path, open_in_perf_cache(build_id, in_cache)), build_id);
}

struct code *binary_at(const char *path)
{
	return if_it_matches(image_at(path), NULL);
}

struct code *binary_missing(const char *path)
{
	return code_from_image(image_of(path, -1));
}
