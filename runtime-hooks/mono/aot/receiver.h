// `send-to-method`: hands the profile to a method of the program.
#pragma once

#include "base/containers/bytes.h"

// On a thread that may call Mono. `argument` may be NULL. If it fails, it has said why.
bool receiver_send(const char *description, const bytes_t *profile, const char *argument);
