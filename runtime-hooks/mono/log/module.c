// libmono-profiler-sonde.so. Mono puts a module and all that it links into the global scope, so this one links
// only libc. It joins `sonde record` if that is running, and otherwise loads libsonde.so privately.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime-hooks/mono/log/hooks.h"

const struct notifier *notifier;
const struct tracer *tracer;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): every library calls this as it is
// loaded
EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	if (notifier)
		notifier->modules_changed();
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

static const struct notifier *join_recording(const char *options)
{
	__typeof__(sonde_private_join) *join = dlsym(RTLD_DEFAULT, "sonde_private_join");
	const struct notifier *joined = join ? join() : NULL;
	dlerror();
	if (joined && strchr(options, ':'))
		say("'sonde record' is profiling this process, so --profile=%s has no effect", options);
	return joined;
}

static const struct notifier *start_own_profile(const char *options)
{
	Dl_info self;
	const char *own_path = dladdr(&notifier, &self) ? self.dli_fname : "";
	char *real_path = realpath(own_path, NULL);
	if (real_path)
		own_path = real_path;
	char *path = must_format("%.*slibsonde.so", (int)(text_file_name(own_path) - own_path), own_path);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	free(real_path);
	free(path);
	__typeof__(sonde_private_start) *start = library ? dlsym(library, "sonde_private_start") : NULL;
	if (!start) {
		say("not profiling: %s; libsonde.so must be beside this module", dlerror());
		return NULL;
	}
	int exit_status;
	const struct notifier *started = start(options, &exit_status);
	if (!started)
		exit(exit_status);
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
	notifier->finish();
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

static void warn(const char *line)
{
	say("%s", line);
}

static void take_setting(void *settings, const struct option_item *item)
{
	trace_settings_take(settings, item);
}

// The compiler itself is not profiled, but the code that it makes can log its calls.
static void prepare_precompiled_code(const char *options)
{
	struct trace_settings settings = trace_settings_default();
	option_items_each(options, warn, take_setting, &settings);
	calls_install(&settings);
	free(settings.callspec);
}

EXPORT void mono_profiler_init_sonde(const char *options);
void mono_profiler_init_sonde(const char *options)
{
	const struct notifier *joined = join_recording(options);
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
	if (tracer)
		install_tracing();
}
