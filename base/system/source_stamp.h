// What a log keeps of a source file, in the place of a build id. It tells that the file at that path is still
// the one that was there during the recording, and cannot be guessed on another machine.
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/containers/map.h"
#include "base/system/clock.h"

#define SOURCE_STAMP_PREFIX "file:"

// Never 0.
static inline uint64_t source_stamp_of(const struct stat *status)
{
	char facts[96];
	snprintf(facts, sizeof facts, "%ju %jd %" PRIu64, (uintmax_t)status->st_ino, (intmax_t)status->st_size,
	         timespec_to_ns(status->st_mtim));
	return map_key_of_text(facts, 0).key | 1;
}

// No file has this stamp. It stands for a file that is known not to be what was run.
enum { SOURCE_STAMP_OF_OTHER_VERSION = 2 };

// For a path that has been seen twice. Either may be 0.
static inline uint64_t source_stamp_of_both(uint64_t a, uint64_t b)
{
	return a && b && a != b ? SOURCE_STAMP_OF_OTHER_VERSION : max_u64(a, b);
}
