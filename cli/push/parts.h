// A log as the pprof profiles that Pyroscope takes, within its default limits.
#pragma once

#include "base/containers/bytes.h"

enum delivery { DELIVERED, TOO_LARGE, NOT_DELIVERED };

// The dates are in ns since 1970.
typedef enum delivery part_sender(void *context, const bytes_t *gzipped, uint64_t from, uint64_t until);

// Stops at the first part that is not delivered, and says whether all were.
bool send_in_parts(const char *log, bool sends_commands, part_sender *send, void *context);
