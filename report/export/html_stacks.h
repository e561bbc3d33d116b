// The nodes, rows and samples of a page, which report/page/model/profile.js unpacks.
#pragma once

#include "report/model/profile.h"
#include "report/text/json.h"

// Adds "stateFrames" and "numbers" to the object that is open.
void stream_packed_stacks(struct json_stream *json, const struct profile *profile);
