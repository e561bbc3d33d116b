// Waits for the VM thread: at a safepoint, or for an operation that a thread has asked of it. HotSpot's tables
// say only whether it is collecting, so the rest comes from libjvm's symbols where it has them. A cause's
// detail is the type of the operation, which is an aligned address, plus the waiter's role.
#include <stdio.h>

#include "base/text.h"
#include "sampler/runtimes/jvm/waits/waits.h"
#include "unwind/symbols/data_symbols.h"

enum { FRAMES_SEARCHED = 10 };

enum role { ROLE_NONE, ROLE_TAKES_VM_LOCK, ROLE_AT_SAFEPOINT, ROLE_ASKS, ROLE_COUNT };

static uint64_t address_of(const struct code_range *library, const char *name)
{
	const struct symbol *symbol = data_symbols_named(library->code->image, name);
	return symbol ? symbol->start + library->bias : 0;
}

void jvm_safepoints_start(struct jvm *jvm, const struct code_range *library)
{
	jvm->vm_thread = address_of(library, "_ZN8VMThread10_vm_threadE");
	jvm->current_operation = address_of(library, "_ZN8VMThread17_cur_vm_operationE");
	jvm->next_operation = address_of(library, "_ZN8VMThread18_next_vm_operationE");
	jvm->safepoint_state = address_of(library, "_ZN20SafepointSynchronize6_stateE");
}

static struct thread *find_vm_thread(struct jvm *jvm)
{
	struct thread *found = map_get_pointer(&jvm->process->threads, jvm->vm_thread_id, 0);
	if (!found && jvm->vm_thread)
		found = jvm_thread_at(jvm, jvm_static(jvm, jvm->vm_thread, WORD));
	else if (!found)
		map_each (entry, &jvm->process->threads) {
			struct thread *thread = (struct thread *)entry->value;
			if (!thread->named_by_runtime && thread->logged.name &&
			    strcmp(thread->logged.name, "VM Thread") == 0)
				found = thread;
		}
	jvm->vm_thread_id = found ? found->logged.tid : 0;
	return found;
}

static enum role role_of_symbol(const char *symbol)
{
	if (text_starts_with(symbol, "_ZN8VMThread7execute") ||
	    text_starts_with(symbol, "_ZN8VMThread19wait_until"))
		return ROLE_ASKS;
	if (text_starts_with(symbol, "_ZN20SafepointSynchronize5block"))
		return ROLE_AT_SAFEPOINT;
	bool takes_lock = text_starts_with(symbol, "_ZN5Mutex4lock") ||
	                  text_starts_with(symbol, "_ZN7Monitor4lock") ||
	                  text_starts_with(symbol, "_ZN5Mutex14lock_contended");
	return takes_lock ? ROLE_TAKES_VM_LOCK : ROLE_NONE;
}

static bool is_in_library(const struct jvm *jvm, const struct frame *frame)
{
	return frame->address - jvm->code_start < jvm->code_size;
}

// From JDK 13 on, the barrier of safepoints is the one futex for which libjvm makes the system call itself.
static bool is_at_barrier(const struct jvm *jvm, const struct walk *walk)
{
	return walk->count > 1 && is_in_library(jvm, &walk->frames[1]) &&
	       strcmp(process_symbol_of_frame(jvm->process, &walk->frames[0]), "syscall") == 0;
}

static enum role role_of_wait(struct jvm *jvm, const struct blocked_thread *blocked)
{
	enum role role = !jvm->vm_thread && is_at_barrier(jvm, blocked->walk) ? ROLE_AT_SAFEPOINT : ROLE_NONE;
	for (size_t i = 0; i < min_u64(blocked->walk->count, FRAMES_SEARCHED); i++) {
		const struct frame *frame = &blocked->walk->frames[i];
		uint64_t known = map_get(&jvm->roles, frame->place, 0);
		if (!known && is_in_library(jvm, frame))
			map_put(&jvm->roles, frame->place, 0,
			        known = 1 + role_of_symbol(process_symbol_of_frame(jvm->process, frame)));
		role = known > role + 1 ? (enum role)(known - 1) : role;
	}
	return role;
}

// An operation's first word points into the virtual table of its class.
static uint64_t type_of_operation(const struct jvm *jvm)
{
	uint64_t operation = jvm_static(jvm, jvm->current_operation, WORD);
	uint64_t type = jvm_static(jvm, operation ? operation : jvm_static(jvm, jvm->next_operation, WORD), WORD);
	return type % WORD ? 0 : type;
}

static const char *name_of_type(const struct jvm *jvm, uint64_t type)
{
	const struct code_range *module = type ? process_module_of_data(jvm->process, type) : NULL;
	const struct symbol *symbol = module ? data_symbols_find(module->code->image, type - module->bias) : NULL;
	const char *name = symbol ? text_after(symbol->name, "_ZTV") : NULL;
	name = name ? text_after(name + strspn(name, "0123456789"), "VM_") : NULL;
	return name ? name : "";
}

static bool is_collection(const char *operation)
{
	static const char *const starts[] = {"G1",        "CGC_",       "CMS_",       "GenCollect", "SerialC",
	                                     "SerialGC",  "ParallelC",  "ParallelGC", "CollectFor", "ZMark",
	                                     "ZRelocate", "ZOperation", "XMark",      "XRelocate",  "Shenandoah"};
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (text_starts_with(operation, starts[i]))
			return true;
	return false;
}

// The operation may have ended a moment ago, or not have begun. Whoever wants one of the VM's locks, such as
// that of the heap, can go on only after a safepoint, but otherwise waits for someone else.
static enum wait_object object_of_wait(const struct jvm *jvm, enum role role, uint64_t type)
{
	if (jvm_is_collecting(jvm))
		return OBJECT_GC_PAUSE;
	bool is_for_vm_thread = jvm_static(jvm, jvm->safepoint_state, sizeof(int32_t)) ||
	                        (role != ROLE_TAKES_VM_LOCK && (type || !jvm->vm_thread));
	return !is_for_vm_thread                        ? OBJECT_UNKNOWN
	       : is_collection(name_of_type(jvm, type)) ? OBJECT_GC_PAUSE
	                                                : OBJECT_SAFEPOINT;
}

static bool has_changed(struct thread *waiter, const struct wait_cause *cause)
{
	const struct jvm *jvm = jvm_of(waiter->process);
	uint64_t type = type_of_operation(jvm);
	enum role role = (enum role)(cause->detail % ROLE_COUNT);
	enum wait_object object = object_of_wait(jvm, role, type), old = cause->wait.object;
	if (object == OBJECT_UNKNOWN)
		return role == ROLE_TAKES_VM_LOCK && (old == OBJECT_GC_PAUSE || old == OBJECT_SAFEPOINT);
	// A collection is over a little earlier than its pause.
	return (type && type + role != cause->detail) || (object != old && old != OBJECT_GC_PAUSE);
}

bool jvm_explain_safepoint(struct jvm *jvm, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	struct jvm_record record;
	enum role role = role_of_wait(jvm, blocked);
	struct thread *vm_thread = role ? find_vm_thread(jvm) : NULL;
	// The collector's workers take the VM's locks too, but no safepoint holds them.
	if (!role || vm_thread == blocked->thread ||
	    (role == ROLE_TAKES_VM_LOCK && !jvm_find_thread(jvm, blocked->thread, false, &record)))
		return false;
	uint64_t type = type_of_operation(jvm);
	enum wait_object object = object_of_wait(jvm, role, type);
	cause->detail = type + role;
	cause->has_changed = has_changed;
	if (object == OBJECT_UNKNOWN)
		return true;
	cause->wait.object = object;
	cause->wait.other = party_of_thread(RELATION_HOLDER, vm_thread);
	cause->find_holder = NULL;
	cause->needs_other = false;
	snprintf(cause->name, sizeof cause->name, "%s", name_of_type(jvm, type));
	return true;
}
