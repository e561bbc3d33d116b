// Keeps sampler/protocol/mono_state.h up to date, from which the collector tells why threads and tasks wait.
#pragma once

#include "runtime-hooks/mono/log/hooks.h"
#include "sampler/protocol/mono_state.h"

extern struct mono_state shared_state;

static inline _Atomic uint64_t *lock_word_of(MonoObject *object)
{
	return (_Atomic uint64_t *)&object->synchronisation;
}

// How a compiled method keeps `this`.
struct frame_layout {
	const uint8_t *code, *code_end;
	int32_t size, this_offset; // below the frame pointer, and from it
};

// frames_*.c. Reads the prologue of `layout->code`, and fails if that is not the one it knows.
bool frame_read_layout(struct frame_layout *layout);
// In a callback for the method's entry or exit, given the callback's own frame. NULL if it is other code.
void *frame_find_this(const struct frame_layout *layout, void *const *callback_frame);

struct await_place {
	int32_t state;
	int32_t task_offset;       // of the object that is awaited, or -1 if the awaiter keeps none
	const char *awaiter_class; // its name
};

// The struct or class that a compiler makes of an async method. Offsets are from `this`.
struct machine {
	const struct machine *next;
	MonoMethod *move_next;
	MonoDomain *domain;
	_Atomic bool is_unloaded;
	struct frame_layout frame;
	int32_t header_size;                           // from the start of its boxed copy to `this`
	int32_t state_offset, box_offset, task_offset; // an async void method has no task
	uint32_t first_place;                          // the method as a whole; those of its awaits follow
	ARRAY(struct await_place) awaits;
};

// machines.c
bool machine_is_move_next(MonoMethod *method);
// Gives its awaits their names and lines. NULL if they cannot be followed.
struct machine *machine_describe(MonoMethod *move_next, MonoJitInfo *info);

// await_search.c
struct found_await {
	int32_t state;
	uint32_t il_offset;
	MonoClassField *awaiter; // NULL if unknown
};

typedef ARRAY(struct found_await) found_awaits_t;

found_awaits_t awaits_search(MonoMethod *move_next, const char *state_field);

// tasks.c. All take `this` of the boxed copy.
void tasks_resume(const struct machine *machine, const char *boxed);
void tasks_suspend_or_end(const struct machine *machine, const char *boxed);
// Checks the layouts that tasks.c relies on.
bool tasks_prepare(MonoObject *box);

// awaits.c
void awaits_install(void);
