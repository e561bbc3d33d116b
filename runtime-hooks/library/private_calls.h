// What libsonde.so offers Mono's module beyond sonde.h. Both come from one build.
#pragma once

#include "runtime-hooks/library/sonde.h"
#include "sampler/protocol/notifier.h"

#define LIBRARY_FILE "libsonde.so.0"

struct private_calls {
	// That of `sonde record`, or NULL.
	const struct notifier *const *joined;
	const struct notifier *(*start)(struct start_request *request);
	// After a change to the trace settings.
	void (*follow_settings)(void);
};

extern const struct private_calls sonde_private_calls;
