// What a Java thread waits on, and for whom.
#pragma once

#include "sampler/runtimes/jvm/vm/jvm.h"

// reader.c. For a process whose wait this reader has dealt with.
struct jvm *jvm_of(const struct process *process);

// identities.c
// Names a wait as CLASS#NUMBER. `monitor` may be 0. Returns the number, or 0 if it has none.
uint32_t jvm_name_object(struct jvm *jvm, struct wait_cause *cause, uint64_t object, uint64_t monitor);
// For an object that a wait has followed to a new address.
void jvm_object_moved(struct jvm *jvm, uint64_t object, uint32_t number);

// Each of these returns true if the wait is of its kind.
bool jvm_explain_monitor(struct jvm *jvm, const struct blocked_thread *blocked, const struct jvm_record *thread,
                         struct wait_cause *cause);
bool jvm_explain_parking(struct jvm *jvm, const struct jvm_record *thread, struct wait_cause *cause);
void jvm_safepoints_start(struct jvm *jvm, const struct code_range *library);
bool jvm_explain_safepoint(struct jvm *jvm, const struct blocked_thread *blocked, struct wait_cause *cause);
