// libmono-profiler-sonde_coverage.so
#include <dlfcn.h>
#include <mono/metadata/appdomain.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/mono-debug.h>
#include <pthread.h>
#include <stdatomic.h>

#include "runtime-hooks/mono/coverage/coverage.h"
#include "runtime-hooks/mono/unlisted.h"

static const char usage[] =
    "Usage: mono -O=-aot --profile=sonde_coverage[:OPTION[,OPTION]...] program.exe\n"
    "\n"
    "Counts how often each statement runs. 'sonde coverage' reads the result.\n"
    "\n"
    "  output=FILE          write there (default coverage.xml); also +FILE for FILE.PID,\n"
    "                       #N for a descriptor, and |COMMAND; %p stands for the pid\n"
    "  covfilter-file=FILE  cover the classes that its lines choose, such as +[App] or\n"
    "                       -[App]App.Generated; it may be given several times\n"
    "  help                 print this and exit\n";

static struct coverage coverage;
static _Atomic bool has_started;
static bool has_ended;

// No thread calls Mono while it holds this, so none is stopped for a collection then.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_covered(MonoMethod *method)
{
	MonoClass *class = mono_method_get_class(method);
	MonoImage *image = mono_class_get_image(class);
	// Wrappers have no token.
	if (!mono_method_get_token(method) || mono_image_is_dynamic(image))
		return false;
	if (!coverage.filter.lines.count)
		return true;
	char *name = mono_type_get_name(mono_class_get_type(class));
	bool covers = filter_covers(&coverage.filter, mono_image_get_name(image), name);
	mono_free(name);
	return covers;
}

static struct instrumented *entry_of(MonoMethod *method)
{
	return array_intern(&coverage.methods, &coverage.method_index, (uintptr_t)method, 0, {method});
}

static mono_bool on_compiling(UNUSED MonoProfiler *profiler, MonoMethod *method)
{
	if (!is_covered(method))
		return false;
	pthread_mutex_lock(&lock);
	bool was_compiled = !has_ended && entry_of(method)->is_compiled;
	if (was_compiled)
		entry_of(method)->is_compiled = false;
	pthread_mutex_unlock(&lock);
	if (!was_compiled)
		return true;
	struct statements so_far = {0};
	statements_add(&so_far, coverage.handle, method);
	pthread_mutex_lock(&lock);
	if (!has_ended)
		statements_merge(&entry_of(method)->earlier, &so_far);
	pthread_mutex_unlock(&lock);
	statements_free(&so_far);
	return true;
}

static void warn_of_precompiled(MonoMethod *method, const void *code)
{
	static _Atomic bool has_warned;
	if (has_warned || !mono_debug_lookup_method(method) || !dladdr(code, &(Dl_info){0}) ||
	    !is_covered(method) || atomic_exchange(&has_warned, true))
		return;
	say("%s is precompiled, so its statements are not counted; run mono with -O=-aot",
	    mono_image_get_name(mono_class_get_image(mono_method_get_class(method))));
}

static void on_compiled(UNUSED MonoProfiler *profiler, MonoMethod *used, MonoJitInfo *info)
{
	MonoMethod *method = info ? mono_jit_info_get_method(info) : NULL;
	// Mono's own lists such an instance, with zeros, beside the shared code that has its counts.
	bool lists_use = method && used != method && is_covered(used) && inlining_would_consider(used);
	pthread_mutex_lock(&lock);
	bool is_instrumented = has_ended || map_get(&coverage.method_index, (uintptr_t)method, 0);
	if (is_instrumented && !has_ended)
		entry_of(method)->is_compiled = true;
	if (is_instrumented && !has_ended && lists_use)
		entry_of(used);
	pthread_mutex_unlock(&lock);
	if (!is_instrumented && method && has_started && mono_method_get_token(method))
		warn_of_precompiled(method, mono_jit_info_get_code_start(info));
}

// A test runner unloads its domains long before the end, and the methods must outlive them.
static void on_assembly_loaded(UNUSED MonoProfiler *profiler, MonoAssembly *assembly)
{
	if (mono_image_is_dynamic(mono_assembly_get_image(assembly)))
		return;
	mono_assembly_addref(assembly);
	pthread_mutex_lock(&lock);
	if (!has_ended)
		array_push(&coverage.assemblies, assembly);
	pthread_mutex_unlock(&lock);
}

static void on_initialized(UNUSED MonoProfiler *profiler)
{
	has_started = true;
}

static void write_coverage(void)
{
	pthread_mutex_lock(&lock);
	has_ended = true;
	pthread_mutex_unlock(&lock);
	bytes_t xml = coverage_to_xml(&coverage);
	final_output_write(&xml);
	array_free(&xml);
}

// A run under a filter that is not the one meant would give wrong figures.
static bool take_option(const struct option_item *item)
{
	struct error error;
	char *path = NULL;
	if (!option_is(item, "covfilter-file"))
		return false;
	if (option_text(item, "coverage.filter", &path) && !filter_add_file(&coverage.filter, path, &error)) {
		say("Could not use coverage filter file '%s': %s", path, error.text);
		exit(1);
	}
	free(path);
	return true;
}

EXPORT void mono_profiler_init_sonde_coverage(const char *options);
void mono_profiler_init_sonde_coverage(const char *options)
{
	static const struct final_profiler profiler = {
	    "coverage", "coverage.xml", usage, "output covfilter-file help", take_option, write_coverage};
	MonoProfilerHandle handle = final_start(&profiler, options);
	if (!handle)
		return;
	final_output_check();
	coverage.handle = handle;
	inlining_turn_off();
	mono_profiler_enable_coverage();
	mono_profiler_set_coverage_filter_callback(handle, on_compiling);
	mono_profiler_set_jit_done_callback(handle, on_compiled);
	mono_profiler_set_assembly_loaded_callback(handle, on_assembly_loaded);
	mono_profiler_set_runtime_initialized_callback(handle, on_initialized);
}
