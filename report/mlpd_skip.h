#pragma once

#include "base/cursor.h"

// Moves past the fields of an .mlpd event that profiles have no use for, after its code and time.
// Events carry no length, so an unknown one fails the cursor. `method` is the buffer's running method.
void mlpd_skip_event(struct cursor *cursor, unsigned code, unsigned version, uint64_t *method);
void mlpd_skip_metadata(struct cursor *cursor, unsigned code, unsigned kind, unsigned version);
