// What Mono exports, but leaves out of its installed headers. All of it is in Mono 6.8.
#pragma once

#include <mono/metadata/class.h>
#include <mono/metadata/image.h>
#include <mono/utils/mono-error.h>
#include <stdint.h>

// Where one is missing, a module must still load, so that `sonde record` can use the rest.
#define UNLISTED __attribute__((weak))

UNLISTED extern int mono_use_interpreter;

static inline mono_bool is_interpreting(void)
{
	return &mono_use_interpreter && mono_use_interpreter;
}

UNLISTED mono_bool mono_jit_aot_compiling(void);
// Its header would declare the one above a second time.
char *mono_get_runtime_build_info(void);
UNLISTED int mono_parse_default_optimizations(const char *list);
UNLISTED void mono_set_defaults(int verbosity, uint32_t optimizations);
UNLISTED const char *mono_runtime_get_aotid(void);
UNLISTED void *mono_shared_area(void);
UNLISTED void mono_assembly_addref(MonoAssembly *assembly);
UNLISTED int mono_thread_info_get_small_id(void);
UNLISTED void *mono_thread_info_current_unchecked(void);
UNLISTED MonoObject *mono_thread_internal_current(void);
UNLISTED void *mono_threads_enter_gc_unsafe_region(void **place_on_stack);
UNLISTED void mono_threads_exit_gc_unsafe_region(void *cookie, void **place_on_stack);

UNLISTED MonoClass *mono_class_get_checked(MonoImage *image, uint32_t token, MonoError *error);
UNLISTED MonoMethodSignature *mono_method_signature_checked_slow(MonoMethod *method, MonoError *error);
UNLISTED char *mono_signature_full_name(MonoMethodSignature *signature);

struct callspec {
	int term_count, is_enabled;
	void *terms;
};

UNLISTED mono_bool mono_callspec_parse(const char *text, struct callspec *spec, char **error);
UNLISTED mono_bool mono_callspec_eval(MonoMethod *method, const struct callspec *spec);

struct type_arguments {
	uint32_t id;
	uint32_t count : 22;
	MonoType *types[];
};

struct generic_context {
	const struct type_arguments *of_class, *of_method;
};

// NULL unless it is an instance.
UNLISTED const struct generic_context *mono_class_get_context(MonoClass *class);
UNLISTED const struct generic_context *mono_method_get_context(MonoMethod *method);
