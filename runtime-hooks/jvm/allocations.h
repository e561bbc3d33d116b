// Under `--heap`, HotSpot samples its own allocations, and says when one of those objects has been collected.
#pragma once

#include <jvmti.h>

#include "sampler/protocol/notifier.h"

// Adds its callbacks, if this JVM can. It turns their events on, so they have to be set before any Java code
// runs.
void allocations_start(jvmtiEnv *jvmti, const struct notifier *notifier, jvmtiEventCallbacks *callbacks);
