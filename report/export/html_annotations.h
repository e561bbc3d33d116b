// The source and instructions that a page holds.
#pragma once

#include "report/model/profile.h"
#include "report/text/json.h"

// Those of the hottest functions, each with its index as "function", and a few megabytes at most. `roles` are
// those of profile_frame_roles, or NULL.
json_t *json_of_hottest_annotations(const struct profile *profile, const uint8_t *roles);
