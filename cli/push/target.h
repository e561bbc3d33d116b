// Where `--push` sends profiles, and under which name.
#pragma once

#include "base/containers/array.h"

struct push_target {
	const char *url;            // NULL for nowhere
	ARRAY(const char *) labels; // as KEY=VALUE
	bool sends_commands;
};

// These two tell the user why they fail.
bool push_target_take_url(struct push_target *target, const char *url);
bool push_target_take_label(struct push_target *target, const char *label);

// The URL of a request, up to its times. The service is named after the program, unless a label names it. The
// caller frees it.
char *push_target_request(const struct push_target *target, const char *program);
