// The async calls that have begun and not ended. This takes no lock, and keeps no object alive or pinned.
//
// Objects move, so a call's Task carries the id of its slot, as its hash code. That is set before the Task is
// returned to the program, and never changes. An async void method has no Task, and its box carries the id.
//
// A call can resume on another thread before MoveNext has returned on this one. So whoever leaves MoveNext
// copies what the box says now, and not what it has done itself.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/class.h>

#include "base/text.h"
#include "runtime-hooks/mono/log/waits/waits.h"

enum { USES_OF_SLOT = 1 << (MONO_TASK_ID_BITS - MONO_TASK_INDEX_BITS) };

// The low half is the id that the first free slot had last, or 0. The high half counts changes.
static _Atomic uint64_t first_free;
static _Atomic uint32_t flags_offset;

static MonoObject *reference_at(const char *start, int32_t offset)
{
	return offset < 0 ? NULL : *(MonoObject *volatile const *)(start + offset);
}

static bool is_completed(MonoObject *task)
{
	enum { FAULTED = 0x200000, CANCELED = 0x400000, RAN_TO_COMPLETION = 0x1000000 };
	return *(_Atomic int32_t *)((char *)task + flags_offset) & (FAULTED | CANCELED | RAN_TO_COMPLETION);
}

bool tasks_prepare(MonoObject *box)
{
	MonoClass *task = mono_class_from_name(mono_get_corlib(), "System.Threading.Tasks", "Task");
	MonoClassField *flags = task ? mono_class_get_field_from_name(task, "m_stateFlags") : NULL,
	               *continuation = task ? mono_class_get_field_from_name(task, "m_continuationObject") : NULL;
	if (!flags || !continuation)
		return false;
	flags_offset = mono_field_get_offset(flags);
	shared_state.summary.continuation_offset = mono_field_get_offset(continuation);
	shared_state.summary.blocker_class =
	    (uintptr_t)mono_class_from_name(mono_get_corlib(), "System.Threading.Tasks", "Task/SetOnInvokeMres");
	// Boehm's collector keeps no hash codes.
	uint32_t hash = (uint32_t)mono_object_hash(box);
	return hash == hash_in_lock_word(*lock_word_of(box));
}

static struct mono_task *slot_of(uint32_t id)
{
	return &shared_state.tasks[task_index(id)];
}

static bool is_in_table(uint32_t id)
{
	return (union task_turn){slot_of(id)->turn}.id == id;
}

// Gives 0 unless the object stands for a call in the table.
static uint32_t id_of(MonoObject *object)
{
	uint64_t word = *lock_word_of(object);
	// The program has locked it, which moves the hash code.
	uint32_t id = (word & LOCK_WORD_FLAGS) == LOCK_WORD_FLAGS ? (uint32_t)mono_object_hash(object)
	                                                          : hash_in_lock_word(word);
	return is_in_table(id) ? id : 0;
}

static uint32_t take_free_id(void)
{
	for (uint64_t head = first_free; (uint32_t)head;) {
		uint32_t id = (uint32_t)head, uses = id >> MONO_TASK_INDEX_BITS;
		if (atomic_compare_exchange_weak(&first_free, &head, ((head >> 32) + 1) << 32 | slot_of(id)->next_free))
			return (uses % (USES_OF_SLOT - 1) + 1) << MONO_TASK_INDEX_BITS | task_index(id);
	}
	_Atomic uint32_t *count = &shared_state.summary.task_count;
	uint32_t index = *count < MONO_MOST_TASKS ? (*count)++ : MONO_MOST_TASKS;
	static _Atomic bool has_warned;
	if (index >= MONO_MOST_TASKS && !has_warned && !atomic_exchange(&has_warned, true))
		notifier->note("more than 65,536 async calls were pending at once, so some awaits are missing");
	return index < MONO_MOST_TASKS ? MONO_MOST_TASKS | index : 0;
}

// Gives `next` its id and step. Fails if the call has ended.
static bool change_turn(uint32_t id, union task_turn *next, bool ends)
{
	for (union task_turn old = {slot_of(id)->turn}; old.id == id;) {
		next->id = old.id;
		next->step = (old.step + 1u) % (1u << MONO_STEP_BITS);
		if (atomic_compare_exchange_weak(&slot_of(id)->turn, &old.word, ends ? 0 : next->word))
			return true;
	}
	return false;
}

static void release(uint32_t id)
{
	if (!change_turn(id, &(union task_turn){0}, true))
		return;
	uint64_t head = first_free;
	do
		atomic_store_explicit(&slot_of(id)->next_free, (uint32_t)head, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&first_free, &head, ((head >> 32) + 1) << 32 | id));
}

static union task_turn turn_at(uint32_t place, bool is_running)
{
	return (union task_turn){.place = place % (1u << MONO_PLACE_BITS), .is_running = is_running};
}

// The program never sees a box, so that may get one id after another.
static uint32_t add_task(const struct machine *machine, MonoObject *carrier, bool is_box)
{
	uint64_t word = *lock_word_of(carrier);
	// Another thread may have just added it.
	if (word && !(is_box && hash_in_lock_word(word) && !is_in_table(hash_in_lock_word(word))))
		return id_of(carrier);
	uint32_t id = take_free_id();
	if (!id)
		return 0;
	union task_turn turn = turn_at(machine->first_place, true);
	turn.id = id % (1u << MONO_TASK_ID_BITS);
	atomic_store_explicit(&slot_of(id)->runner, UINT32_MAX, memory_order_relaxed);
	atomic_store_explicit(&slot_of(id)->link, 0, memory_order_relaxed);
	atomic_store_explicit(&slot_of(id)->turn, turn.word, memory_order_release);
	if (atomic_compare_exchange_strong(lock_word_of(carrier), &word,
	                                   (uint64_t)id << LOCK_WORD_FLAG_BITS | LOCK_WORD_HAS_HASH))
		return id;
	release(id);
	return id_of(carrier);
}

static void link_to_caller(MonoObject *task, union task_turn caller)
{
	uint32_t id = task ? id_of(task) : 0;
	if (id)
		atomic_store_explicit(&slot_of(id)->link, task_link(id, caller), memory_order_release);
}

// Task.WhenAll keeps its tasks in an array, and so does WhenAny unless it was given a list.
static void link_parts_to_caller(MonoObject *promise, union task_turn caller)
{
	MonoClass *class = mono_object_get_class(promise);
	MonoClassField *field = mono_class_get_field_from_name(class, "m_tasks");
	field = field ? field : mono_class_get_field_from_name(class, "_tasks");
	MonoObject *parts = field && mono_class_get_image(class) == mono_get_corlib()
	                        ? reference_at((const char *)promise, (int32_t)mono_field_get_offset(field))
	                        : NULL;
	if (!parts || mono_class_get_rank(mono_object_get_class(parts)) != 1)
		return;
	MonoObject *volatile const *items = (void *)mono_array_addr_with_size((MonoArray *)parts, sizeof parts, 0);
	for (size_t i = 0, count = mono_array_length((MonoArray *)parts); i < count; i++)
		link_to_caller(items[i], caller);
}

static void suspend(const struct machine *machine, const char *boxed, uint32_t id, const struct await_place *at)
{
	MonoObject *awaited = reference_at(boxed, at->task_offset);
	// A vtable begins with its class. Mono's own accessor costs more than all the rest of this.
	const char *name = awaited ? mono_class_get_name(*(MonoClass **)awaited->vtable) : at->awaiter_class;
	union task_turn turn = turn_at(machine->first_place + 1 + (uint32_t)(at - machine->awaits.items), false);
	atomic_store_explicit(&slot_of(id)->awaited, (uintptr_t)name, memory_order_relaxed);
	if (!change_turn(id, &turn, false) || !awaited)
		return;
	link_to_caller(awaited, turn);
	if (*name != 'T' &&
	    (text_starts_with(name, "WhenAllPromise") || text_starts_with(name, "CompleteOnInvoke")))
		link_parts_to_caller(awaited, turn);
}

static MonoObject *carrier_of(const struct machine *machine, const char *boxed)
{
	MonoObject *task = reference_at(boxed, machine->task_offset);
	return task ? task : (MonoObject *)(boxed - machine->header_size);
}

void tasks_resume(const struct machine *machine, const char *boxed)
{
	uint32_t id = id_of(carrier_of(machine, boxed));
	union task_turn turn = turn_at(machine->first_place, true);
	if (!id)
		return;
	atomic_store_explicit(&slot_of(id)->runner, (uint32_t)mono_thread_info_get_small_id(),
	                      memory_order_relaxed);
	change_turn(id, &turn, false);
}

static const struct await_place *present_await(const struct machine *machine, const char *boxed)
{
	int32_t state = *(const _Atomic int32_t *)(boxed + machine->state_offset);
	array_each (await, &machine->awaits)
		if (await->state == state)
			return await;
	return NULL;
}

void tasks_suspend_or_end(const struct machine *machine, const char *boxed)
{
	MonoObject *carrier = carrier_of(machine, boxed);
	bool is_box = (const char *)carrier + machine->header_size == boxed;
	const struct await_place *at = present_await(machine, boxed);
	uint32_t id = id_of(carrier);
	id = id || !at ? id : add_task(machine, carrier, is_box);
	if (!id)
		return;
	for (const struct await_place *noted = NULL; at != noted; at = present_await(machine, boxed)) {
		union task_turn running = turn_at(machine->first_place, true);
		if ((noted = at))
			suspend(machine, boxed, id, at);
		else
			change_turn(id, &running, false);
	}
	if (!at && (is_box || is_completed(carrier)))
		release(id);
}
