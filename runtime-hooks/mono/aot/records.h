// The AOT profile, version 1.0. A method is turned into records as soon as it is compiled, so that writing
// needs nothing of Mono, and a domain that is unloaded takes nothing with it.
#pragma once

#include <mono/metadata/class.h>

#include "base/containers/bytes.h"

// Gives the method's id, or NO_RECORD if it has one already or the format cannot express it.
enum { NO_RECORD = -1 };
int32_t records_add_method(MonoMethod *method);
// A whole profile of the methods so far. The caller frees it.
bytes_t records_snapshot(void);
