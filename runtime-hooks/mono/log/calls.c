// `calls` and `callspec`.
#include <dlfcn.h>

#include "base/error.h"
#include "runtime-hooks/mono/log/hooks.h"

static struct callspec spec;

static bool is_chosen(MonoMethod *method)
{
	return !spec.term_count || mono_callspec_eval(method, &spec);
}

static MonoProfilerCallInstrumentationFlags choose_instrumentation(UNUSED MonoProfiler *profiler,
                                                                   MonoMethod *method)
{
	return is_chosen(method)
	           ? MONO_PROFILER_CALL_INSTRUMENTATION_ENTER | MONO_PROFILER_CALL_INSTRUMENTATION_LEAVE |
	                 MONO_PROFILER_CALL_INSTRUMENTATION_TAIL_CALL |
	                 MONO_PROFILER_CALL_INSTRUMENTATION_EXCEPTION_LEAVE
	           : MONO_PROFILER_CALL_INSTRUMENTATION_NONE;
}

static void on_enter(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoProfilerCallContext *context)
{
	NOTIFY(SONDE_METHOD_ENTERED, .method = (uintptr_t)method);
}

static void on_leave(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoProfilerCallContext *context)
{
	NOTIFY(SONDE_METHOD_LEFT, .method = (uintptr_t)method);
}

static void on_tail_call(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoMethod *target)
{
	NOTIFY(SONDE_METHOD_LEFT, .method = (uintptr_t)method);
}

static void on_exception_leave(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoObject *exception)
{
	NOTIFY(SONDE_METHOD_UNWOUND, .method = (uintptr_t)method);
}

void calls_check_precompiled(MonoMethod *method, const void *code)
{
	static const char warning[] =
	    "calls of precompiled (AOT) methods are left out; run mono with -O=-aot to have them, "
	    "or precompile with --profile=sonde:calls";
	static _Atomic bool has_warned;
	if (has_warned || !is_chosen(method) || !dladdr(code, &(Dl_info){0}) || atomic_exchange(&has_warned, true))
		return;
	say("%s", warning);
	notifier->note(warning);
}

void calls_install(const struct trace_settings *settings)
{
	char *error = NULL;
	if (settings->callspec && !mono_callspec_parse(settings->callspec, &spec, &error)) {
		say("Could not parse callspec '%s': %s; all calls are logged", settings->callspec, error ? error : "");
		spec.term_count = 0;
	}
	if (!settings->logs_calls)
		return;
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_call_instrumentation_filter_callback(handle, choose_instrumentation);
	SET_CALLBACK(handle, method_enter, tracer, on_enter);
	SET_CALLBACK(handle, method_leave, tracer, on_leave);
	SET_CALLBACK(handle, method_tail_call, tracer, on_tail_call);
	SET_CALLBACK(handle, method_exception_leave, tracer, on_exception_leave);
}
