// For the code of a HotSpot that may keep no frame pointers, on x86-64. Its hook reports that code, or
// sampler/runtimes/jvm finds it.
#pragma once

#include "base/containers/bytes.h"
#include "unwind/runtime.h"

// R13, as the interpreter is entered.
enum { REGISTER_CALLERS_SP = 13 };

typedef ARRAY(struct unwind_row) unwind_rows_t;

// own_frames.c. The first leaves the address of each frame's method, unchecked, in place of the frame's own.
// The place stays.
extern const struct runtime_unwinder jvm_interpreter_unwinder;
// For stubs that keep a frame pointer, but have no fixed size of frame.
extern const struct runtime_unwinder jvm_stub_unwinder;

// adapters.c
extern const struct runtime_unwinder jvm_adapter_unwinder;
// Steps out of an adapter or the interpreter, if compiled code has called it and it has no whole frame yet.
bool jvm_step_to_compiled_caller(struct walker *walker);
// The code to which a word returns, or NULL if it is no return address into known code of the JVM's.
const struct code *jvm_caller_at(const struct walker *walker, uint64_t word);

// continuations.c. For the code to which a virtual thread's oldest frame on the stack returns.
bool jvm_enters_continuations(struct code *code, uint64_t return_offset);
bool jvm_step_to_carrier(struct walker *walker);

// frame_rows_x86_64.c. For code whose frame has a fixed size from the offset `complete` on.
unwind_rows_t jvm_frame_rows(const bytes_t *code, uint64_t frame_size, uint64_t complete);
