#pragma once

#include <sys/stat.h>

#include "base/system/clock.h"

// Stands for a path where there is no file.
#define VDSO_NAME "[vdso]"

// Tells a file from whatever later takes its path or its inode.
struct file_identity {
	uint64_t device, inode, size, modified;
};

static inline struct file_identity file_identity_of(const struct stat *status)
{
	return (struct file_identity){status->st_dev, status->st_ino, (uint64_t)status->st_size,
	                              timespec_to_ns(status->st_mtim)};
}

static inline bool file_identity_equal(const struct file_identity *a, const struct file_identity *b)
{
	return a->device == b->device && a->inode == b->inode && a->size == b->size && a->modified == b->modified;
}

// Whether an open file is as it was.
static inline bool file_is_still(int descriptor, const struct file_identity *identity)
{
	struct stat status;
	if (descriptor < 0 || fstat(descriptor, &status))
		return false;
	struct file_identity now = file_identity_of(&status);
	return file_identity_equal(&now, identity);
}
