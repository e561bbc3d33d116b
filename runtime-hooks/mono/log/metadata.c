// What the runtime loads and unloads.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/class.h>
#include <stdio.h>

#include "runtime-hooks/mono/log/hooks.h"

// Mono cannot spell out a type until it has loaded the basic ones, which it has by the first vtable.
static _Atomic bool has_basic_types;

static void define_class(MonoClass *class)
{
	char plain[256], *name = has_basic_types ? mono_type_get_name(mono_class_get_type(class)) : NULL;
	const char *space = mono_class_get_namespace(class);
	if (!name)
		snprintf(plain, sizeof plain, "%s%s%s", space, *space ? "." : "", mono_class_get_name(class));
	NOTIFY(SONDE_CLASS_LOADED, .id = (uintptr_t) class, .parent = (uintptr_t)mono_class_get_image(class),
	       .name = name ? name : plain);
	mono_free(name);
}

static void on_class_loaded(UNUSED MonoProfiler *profiler, MonoClass *class)
{
	tally_add(TALLY_CLASSES, 1);
	define_class(class);
}

static void on_class_failed(UNUSED MonoProfiler *profiler, UNUSED MonoClass *class)
{
	tally_add(TALLY_LOAD_FAILURES, 1);
}

// By the time that it has loaded, objects of it may exist.
static void on_vtable_loading(UNUSED MonoProfiler *profiler, MonoVTable *vtable)
{
	MonoDomain *domain = mono_vtable_domain(vtable);
	MonoClass *class = mono_vtable_class(vtable);
	has_basic_types = true;
	define_class(class);
	NOTIFY(SONDE_VTABLE_LOADED, .id = (uintptr_t)vtable, .parent = (uintptr_t) class,
	       .domain = domain ? (uint64_t)mono_domain_get_id(domain) : 0);
}

static void on_image_loaded(UNUSED MonoProfiler *profiler, MonoImage *image)
{
	NOTIFY(SONDE_MODULE_LOADED, .id = (uintptr_t)image, .name = mono_image_get_filename(image),
	       .detail = mono_image_is_dynamic(image) ? "" : mono_image_get_guid(image));
}

static void report_assembly(MonoAssembly *assembly, bool is_loaded)
{
	char *name = mono_stringify_assembly_name(mono_assembly_get_name(assembly));
	tally_add(is_loaded ? TALLY_ASSEMBLIES : TALLY_ASSEMBLIES_UNLOADED, 1);
	NOTIFY(is_loaded ? SONDE_ASSEMBLY_LOADED : SONDE_ASSEMBLY_UNLOADED, .id = (uintptr_t)assembly,
	       .parent = (uintptr_t)mono_assembly_get_image(assembly), .name = name);
	mono_free(name);
}

static void on_assembly_loaded(UNUSED MonoProfiler *profiler, MonoAssembly *assembly)
{
	report_assembly(assembly, true);
}

static void on_assembly_unloading(UNUSED MonoProfiler *profiler, MonoAssembly *assembly)
{
	report_assembly(assembly, false);
}

static void on_domain_loaded(UNUSED MonoProfiler *profiler, MonoDomain *domain)
{
	NOTIFY(SONDE_DOMAIN_LOADED, .id = (uint64_t)mono_domain_get_id(domain));
}

static void on_domain_name(UNUSED MonoProfiler *profiler, MonoDomain *domain, const char *name)
{
	NOTIFY(SONDE_DOMAIN_NAMED, .id = (uint64_t)mono_domain_get_id(domain), .name = name);
}

static void on_domain_unloaded(UNUSED MonoProfiler *profiler, MonoDomain *domain)
{
	tally_add(TALLY_DOMAINS_UNLOADED, 1);
	NOTIFY(SONDE_DOMAIN_UNLOADED, .id = (uint64_t)mono_domain_get_id(domain));
}

static void report_context(MonoAppContext *context, bool is_loaded)
{
	tally_add(is_loaded ? TALLY_CONTEXTS : TALLY_CONTEXTS_UNLOADED, 1);
	NOTIFY(is_loaded ? SONDE_CONTEXT_LOADED : SONDE_CONTEXT_UNLOADED,
	       .id = (uint64_t)mono_context_get_id(context),
	       .domain = (uint64_t)mono_context_get_domain_id(context));
}

static void on_context_loaded(UNUSED MonoProfiler *profiler, MonoAppContext *context)
{
	report_context(context, true);
}

static void on_context_unloaded(UNUSED MonoProfiler *profiler, MonoAppContext *context)
{
	report_context(context, false);
}

static void on_thread_stopped(UNUSED MonoProfiler *profiler, UNUSED uintptr_t thread)
{
	tally_add(TALLY_THREADS_ENDED, 1);
	NOTIFY(SONDE_THREAD_ENDED);
}

static void on_shutdown_begin(UNUSED MonoProfiler *profiler)
{
	NOTIFY(SONDE_RUNTIME_ENDING, .detail = mono_runtime_get_aotid());
}

void metadata_install(void)
{
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_class_loaded_callback(handle, on_class_loaded);
	mono_profiler_set_class_failed_callback(handle, on_class_failed);
	mono_profiler_set_vtable_loading_callback(handle, on_vtable_loading);
	mono_profiler_set_image_loaded_callback(handle, on_image_loaded);
	mono_profiler_set_assembly_loaded_callback(handle, on_assembly_loaded);
	mono_profiler_set_assembly_unloading_callback(handle, on_assembly_unloading);
	mono_profiler_set_domain_loaded_callback(handle, on_domain_loaded);
	mono_profiler_set_domain_name_callback(handle, on_domain_name);
	mono_profiler_set_domain_unloaded_callback(handle, on_domain_unloaded);
	mono_profiler_set_context_loaded_callback(handle, on_context_loaded);
	mono_profiler_set_context_unloaded_callback(handle, on_context_unloaded);
	mono_profiler_set_thread_stopped_callback(handle, on_thread_stopped);
	mono_profiler_set_runtime_shutdown_begin_callback(handle, on_shutdown_begin);
}
