// The system calls of 32-bit x86, which have numbers and names of their own. The functions are defined only if
// RUNS_I386.
#pragma once

#include "sampler/target/task_state.h"
#include "unwind/arch/i386.h"

bool i386_is_call(int tid, const struct system_call *call);
// NULL if it has none. socketcall and ipc are named by the call that they stand for.
const char *i386_call_name(const struct system_call *call);
// The name of the 64-bit call that waits on the same things, and is told of them by the same arguments.
const char *i386_call_twin(const char *name);
// The arguments are all the registers that a walk can need besides PC and SP.
void i386_call_registers(const struct system_call *call, struct registers *registers);
