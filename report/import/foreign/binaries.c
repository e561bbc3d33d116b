#include "report/import/foreign/binaries.h"

#include <unistd.h>

#include "base/system/files.h"
#include "base/system/source_stamp.h"
#include "base/text.h"
#include "report/import/foreign/definitions.h"
#include "unwind/flow/flow.h"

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

// A source file counts as the one that was compiled if it is no newer than the binary. A copy in perf's cache
// does not say when it was built.
static uint32_t define_source(struct builder *builder, const char *path, const struct image *image)
{
	size_t known = builder->profile->modules.count;
	uint32_t module = define_module(builder, path, "");
	struct stat source, binary;
	if (module >= known && stat(path, &source) == 0 && stat(image->path, &binary) == 0 &&
	    binary.st_ino == image->identity.inode && timespec_to_ns(source.st_mtim) <= image->identity.modified)
		builder->profile->modules.items[module].source_stamp = source_stamp_of(&source);
	return module;
}

uint32_t define_frame_in_code(struct builder *builder, uint32_t module, struct code *code, uint64_t offset)
{
	struct code_name name = code_name(code, offset);
	enum function_kind kind = name.is_managed ? FUNCTION_MANAGED
	                          : name.is_stub  ? FUNCTION_STUB
	                                          : FUNCTION_NATIVE;
	struct debug_info *info = code_debug_info(code, true);
	struct debug_answer answer =
	    info ? debug_info_find(info, offset, name.lacks_symbol) : (struct debug_answer){0};
	bool has_symbol =
	    answer.symbol && (!answer.sizeless_start ||
	                      flow_end_of_function(code->image, answer.sizeless_start, offset + 1) > offset);
	ARRAY(struct raw_place) places = {0};
	array_push(&places, {define_function(builder, has_symbol ? answer.symbol : name.text, module, kind)});
	for (size_t i = answer.places.count; i > 0; i--) {
		const struct source_place *place = &answer.places.items[i - 1];
		if (i < answer.places.count)
			array_push(&places, {define_function(builder, place->function, module, FUNCTION_NATIVE)});
		places.items[places.count - 1].line =
		    (struct source_line){define_source(builder, place->file, code->image), place->line};
	}
	uint32_t frame = define_frame(builder, module, offset, places.items, places.count);
	array_free(&places);
	debug_answer_free(&answer);
	free(name.text);
	return frame;
}
