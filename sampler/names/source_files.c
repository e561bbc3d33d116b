#include "sampler/names/source_files.h"

#include <md5.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/source_stamp.h"

// Hashing holds up the sources of samples, by about 2 ms for each megabyte.
enum { LARGEST_HASHED = 4 << 20 };

static bool has_md5(const char *path, const uint8_t *wanted)
{
	uint8_t bytes[4096], found[MD5_DIGEST_LENGTH];
	MD5_CTX state;
	int file = open_regular_file(path);
	if (file < 0)
		return false;
	MD5Init(&state);
	for (ssize_t got, all = 0; all <= LARGEST_HASHED && (got = read(file, bytes, sizeof bytes)) > 0; all += got)
		MD5Update(&state, bytes, (size_t)got);
	MD5Final(found, &state);
	close(file);
	return memcmp(found, wanted, sizeof found) == 0;
}

static uint64_t stamp_of(const char *path, uint64_t built, const uint8_t *md5)
{
	struct stat status;
	if (stat(path, &status))
		return 0;
	bool is_same = md5 && status.st_size && status.st_size <= LARGEST_HASHED
	                   ? has_md5(path, md5)
	                   : !built || timespec_to_ns(status.st_mtim) <= built;
	return is_same ? source_stamp_of(&status) : SOURCE_STAMP_OF_OTHER_VERSION;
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
