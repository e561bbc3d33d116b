// Has Mono report the entry and exit of each async method's MoveNext, and of no other method.
#include <dlfcn.h>
#include <mono/metadata/appdomain.h>
#include <mono/metadata/loader.h>

#include "runtime-hooks/mono/log/waits/waits.h"

enum { BUCKET_BITS = 12 };

// A method can be compiled more than once. Entries are never freed, since other threads may be reading them.
static _Atomic(const struct machine *) buckets[1 << BUCKET_BITS];

static _Atomic(const struct machine *) *bucket_of(MonoMethod *method)
{
	return &buckets[hash_bits((uintptr_t)method, BUCKET_BITS)];
}

static MonoProfilerCallInstrumentationFlags choose_instrumentation(UNUSED MonoProfiler *profiler,
                                                                   MonoMethod *method)
{
	return !is_interpreting() && machine_is_move_next(method)
	           ? MONO_PROFILER_CALL_INSTRUMENTATION_ENTER | MONO_PROFILER_CALL_INSTRUMENTATION_LEAVE
	           : MONO_PROFILER_CALL_INSTRUMENTATION_NONE;
}

static void on_method_compiled(UNUSED MonoProfiler *profiler, UNUSED MonoMethod *used, MonoJitInfo *info)
{
	MonoMethod *method = info ? mono_jit_info_get_method(info) : NULL;
	if (!method || !machine_is_move_next(method))
		return;
	bool is_precompiled = dladdr(mono_jit_info_get_code_start(info), &(Dl_info){0});
	if (is_precompiled && mono_class_get_image(mono_method_get_class(method)) != mono_get_corlib())
		notifier->note(
		    "the awaits of precompiled (AOT) methods are left out; run mono with -O=-aot to have them");
	if (is_precompiled)
		return;
	struct machine *machine = is_interpreting() ? NULL : machine_describe(method, info);
	if (!machine) {
		notifier->note("the awaits of some async methods are left out, since sonde does not know their code");
		return;
	}
	machine->next = *bucket_of(method);
	while (!atomic_compare_exchange_weak(bucket_of(method), &machine->next, machine))
		;
}

static void on_domain_unloaded(UNUSED MonoProfiler *profiler, MonoDomain *domain)
{
	for (size_t i = 0; i < COUNT_OF(buckets); i++)
		for (const struct machine *machine = buckets[i]; machine; machine = machine->next)
			if (machine->domain == domain)
				((struct machine *)machine)->is_unloaded = true;
}

static bool has_known_layouts(MonoObject *box)
{
	static _Atomic bool is_checked, is_known;
	if (LIKELY(is_checked))
		return is_known;
	is_known = tasks_prepare(box);
	is_checked = true;
	if (!is_known)
		notifier->note("awaits are left out, since sonde does not know how this Mono lays out its tasks");
	return is_known;
}

// A call has no box until one of its awaits has had to wait.
static void follow(MonoMethod *method, void *const *callback_frame,
                   void (*take)(const struct machine *, const char *))
{
	for (const struct machine *machine = *bucket_of(method); machine; machine = machine->next) {
		const char *self = machine->move_next == method && !machine->is_unloaded
		                       ? frame_find_this(&machine->frame, callback_frame)
		                       : NULL;
		if (!self)
			continue;
		MonoObject *box = *(MonoObject *const *)(self + machine->box_offset);
		if (box && has_known_layouts(box))
			take(machine, (const char *)box + machine->header_size);
		return;
	}
}

// A tail call would give up the frame that `follow` starts from.
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static void on_enter(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoProfilerCallContext *context)
{
	follow(method, __builtin_frame_address(0), tasks_resume);
	KEEP_FRAME();
}

static void on_leave(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoProfilerCallContext *context)
{
	follow(method, __builtin_frame_address(0), tasks_suspend_or_end);
	KEEP_FRAME();
}

void awaits_install(void)
{
	// Each handle's callbacks get every instrumented method, so the log would have unwanted calls.
	if (tracer && tracer->settings->logs_calls && tracer->settings->callspec) {
		notifier->note("awaits are left out, since a callspec was given");
		return;
	}
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_call_instrumentation_filter_callback(handle, choose_instrumentation);
	mono_profiler_set_jit_done_callback(handle, on_method_compiled);
	mono_profiler_set_domain_unloaded_callback(handle, on_domain_unloaded);
	mono_profiler_set_method_enter_callback(handle, on_enter);
	mono_profiler_set_method_leave_callback(handle, on_leave);
}
