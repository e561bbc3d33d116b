#include "sampler/names/source_files.h"

#include "base/system/source_stamp.h"

static uint64_t stamp_of(const char *path, uint64_t built, UNUSED const uint8_t *md5)
{
	struct stat status;
	if (stat(path, &status))
		return 0;
	return built && timespec_to_ns(status.st_mtim) > built ? SOURCE_STAMP_OF_OTHER_VERSION
	                                                       : source_stamp_of(&status);
}

uint32_t source_files_log(struct source_files *files, const char *path, uint64_t built, const uint8_t *md5)
{
	struct text_key key = map_key_of_text(path, built);
	uint32_t module = (uint32_t)map_get(&files->modules, key.key, key.subkey);
	if (module || !*path)
		return module;
	char text[32] = "";
	uint64_t stamp = stamp_of(path, built, md5);
	if (stamp)
		snprintf(text, sizeof text, SOURCE_STAMP_PREFIX "%" PRIx64, stamp);
	map_put(&files->modules, key.key, key.subkey, module = log_module(files->log, path, text));
	return module;
}

void source_files_forget(struct source_files *files)
{
	map_free(&files->modules);
}
