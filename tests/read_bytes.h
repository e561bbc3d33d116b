#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/model/profile.h"

// The profile in these bytes, or NULL.
static inline struct profile *read_bytes_as(const void *bytes, size_t size, const struct reading *reading)
{
	char path[64];
	struct error error;
	int file = memfd_create("log", 0);
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	struct profile *profile =
	    write(file, bytes, size) == (ssize_t)size ? profile_read(path, reading, &error) : NULL;
	close(file);
	return profile;
}

static inline struct profile *read_bytes(const void *bytes, size_t size)
{
	return read_bytes_as(bytes, size, &(struct reading){.keeps_samples = true});
}
