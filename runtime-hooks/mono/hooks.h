// Passes Mono's profiler events on to a notifier.
#pragma once

#include "sampler/notifier.h"

// Safe before the runtime has begun to start.
void mono_hooks_install(const struct notifier *to);
bool mono_hooks_would_profile_aot_compiler(void);

// Reports the stubs that Mono generates before it loads profilers, for which it raises no event.
void mono_report_early_stubs(const struct notifier *notifier);
