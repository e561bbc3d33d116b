// libmono-profiler-sonde.so. Mono puts a module and all that it links into the global scope, so this one links
// only libc. It loads libsonde.so privately, which joins `sonde record` or starts a profile.
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/system/own_files.h"
#include "runtime-hooks/mono/log/hooks.h"

__typeof__(sonde_notify) *notify;
const struct private_calls *library;
static __typeof__(sonde_stop) *stop;
static __typeof__(sonde_error) *last_error;
const struct notifier *notifier;
const struct tracer *tracer;

// NOLINTBEGIN(clang-diagnostic-reserved-identifier): every library calls this as it is loaded
EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	if (notifier)
		notifier->modules_changed();
}
// NOLINTEND(clang-diagnostic-reserved-identifier)

static bool load_library(void)
{
	struct error error;
	void *handle = load_library_beside(&notifier, LIBRARY_FILE, &error);
	if (!handle) {
		say("not profiling: %s", error.text);
		return false;
	}
	notify = dlsym(handle, "sonde_notify");
	stop = dlsym(handle, "sonde_stop");
	last_error = dlsym(handle, "sonde_error");
	library = dlsym(handle, "sonde_private_calls");
	return library;
}

static const struct notifier *start_own_profile(const char *options)
{
	struct start_request request = {options, .is_from_mono = true};
	const struct notifier *started = library->start(&request);
	if (!started && !request.wanted_help)
		say("%s", request.error.text);
	if (request.is_fatal)
		exit(!request.wanted_help);
	// cppcheck-suppress returnDanglingLifetime ; it is not a part of the request
	return started;
}

static void on_initialized(UNUSED MonoProfiler *profiler)
{
	static const struct runtime_services services = {counters_read_all, gc_ask_for_heapshot};
	internal_calls_add();
	tracer->offer(&services);
}

static void on_cleanup(UNUSED MonoProfiler *profiler)
{
	if (notifier->is_running() && stop())
		say("%s", last_error());
}

static void install_tracing(void)
{
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_runtime_initialized_callback(handle, on_initialized);
	mono_profiler_set_cleanup_callback(handle, on_cleanup);
	metadata_install();
	events_install();
	calls_install(tracer->settings);
	gc_install();
}

static void take_setting(void *settings, const struct option_item *item)
{
	trace_settings_take(settings, item);
}

// The compiler itself is not profiled, but the code that it makes can log its calls.
static void prepare_precompiled_code(const char *options)
{
	struct trace_settings settings = trace_settings_default();
	option_items_each(options, say_line, take_setting, &settings);
	calls_install(&settings);
	free(settings.callspec);
}

EXPORT void mono_profiler_init_sonde(const char *options);
void mono_profiler_init_sonde(const char *options)
{
	if (!load_library())
		return;
	const struct notifier *joined = *library->joined;
	if (joined && strchr(options, ':'))
		say("'sonde record' is profiling this process, so --profile=%s has no effect", options);
	// Mono calls this again if the option is in both MONO_ENV_OPTIONS and the command line.
	if (notifier && !joined)
		say("a profile is already running, so --profile=%s has no effect", options);
	if (notifier)
		return;
	if (mono_jit_aot_compiling && mono_jit_aot_compiling()) {
		prepare_precompiled_code(options);
		return;
	}
	notifier = joined ? joined : start_own_profile(options);
	if (!notifier)
		return;
	tracer = notifier->tracer;
	code_install();
	waits_install();
	if (tracer)
		install_tracing();
}
