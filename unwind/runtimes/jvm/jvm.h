// For the code of a HotSpot that may keep no frame pointers. sampler/runtimes/jvm finds that code, on x86-64.
#pragma once

#include "unwind/runtime.h"

// It leaves the address of each frame's method, unchecked, in place of the frame's own. The place stays.
extern const struct runtime_unwinder jvm_interpreter_unwinder;
// For stubs that keep a frame pointer, but have no fixed size of frame.
extern const struct runtime_unwinder jvm_stub_unwinder;
