// docs/waits.md lists the keys.
#pragma once

#include "report/text/json.h"
#include "report/waits/ranking.h"

// Causes with less than this part of their wait are left out.
json_t *json_of_waits(const struct profile *profile, const struct wait_entry *all, size_t most,
                      uint64_t smallest_part);
json_t *json_of_deadlocks(const struct profile *profile);
