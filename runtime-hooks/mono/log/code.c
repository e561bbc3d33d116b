// Threads and generated code.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/debug-helpers.h>
#include <mono/metadata/mono-debug.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "base/containers/map.h"
#include "base/text.h"
#include "runtime-hooks/mono/log/hooks.h"

// Mono tells a chunk's size only when it makes it.
static struct map chunk_sizes;
static pthread_mutex_t chunk_lock = PTHREAD_MUTEX_INITIALIZER;

static void on_thread_started(UNUSED MonoProfiler *profiler, UNUSED uintptr_t thread)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, code_report_early_stubs);
	tally_add(TALLY_THREADS, 1);
	NOTIFY(SONDE_THREAD_BEGAN);
}

static void on_thread_name(UNUSED MonoProfiler *profiler, uintptr_t thread, const char *name)
{
	NOTIFY(SONDE_THREAD_NAMED, .id = thread, .name = name);
}

static void on_runtime_initialized(UNUSED MonoProfiler *profiler)
{
	NOTIFY(SONDE_RUNTIME_STARTED, .name = "Mono");
	notifier->keep_out_of_handler(SIGSEGV);
	if (is_interpreting())
		notifier->note("Mono ran with --interp, so stacks show the interpreter instead of the methods it ran");
}

// An AOT image is loaded with its assembly, and has no start-up code that would tell of it.
static void on_assembly_loaded(UNUSED MonoProfiler *profiler, UNUSED MonoAssembly *assembly)
{
	notifier->modules_changed();
}

// An entry of MonoDebugMethodJitInfo's table, which Mono's headers leave opaque.
struct line_entry {
	uint32_t il_offset, native_offset;
};

static int by_native_offset(const void *left, const void *right)
{
	return compare_u64(((const struct line_entry *)left)->native_offset,
	                   ((const struct line_entry *)right)->native_offset);
}

typedef ARRAY(struct sonde_line) lines_t;

// Mono has lines only under --debug, which sonde does not add: it changes what exceptions print.
static lines_t find_lines(MonoMethod *method)
{
	lines_t lines = {0};
	MonoDebugMethodInfo *source = mono_debug_enabled() ? mono_debug_lookup_method(method) : NULL;
	MonoDebugMethodJitInfo *code = source ? mono_debug_find_method(method, mono_domain_get()) : NULL;
	if (!code)
		return lines;
	struct line_entry *entries = (struct line_entry *)code->line_numbers;
	if (entries)
		qsort(entries, code->num_line_numbers, sizeof *entries, by_native_offset);
	for (uint32_t i = 0; entries && i < code->num_line_numbers; i++) {
		MonoDebugSourceLocation *at = mono_debug_method_lookup_location(source, (int)entries[i].il_offset);
		if (at && at->source_file)
			array_push(&lines, {entries[i].native_offset, at->row, must_strdup(at->source_file)});
		if (at)
			mono_debug_free_source_location(at);
	}
	mono_debug_free_method_jit_info(code);
	return lines;
}

// The frames between a method and the event that it raises.
static bool is_hidden_wrapper(const char *name)
{
	return text_starts_with(name, "(wrapper alloc) ") ||
	       text_starts_with(name, "(wrapper managed-to-native) object:__icall_wrapper_");
}

static void on_method_compiled(UNUSED MonoProfiler *profiler, UNUSED MonoMethod *used, MonoJitInfo *info)
{
	if (!info)
		return;
	notifier->modules_changed();
	// For shared generics, this is the method that the code was compiled for, and `used` one use of it.
	MonoMethod *method = mono_jit_info_get_method(info);
	char *name = mono_method_full_name(method, true);
	lines_t lines = find_lines(method);
	NOTIFY(SONDE_CODE_LOADED,
	       .code = &(struct sonde_code){sizeof(struct sonde_code), mono_jit_info_get_code_start(info),
	                                    (size_t)mono_jit_info_get_code_size(info), name, (uintptr_t)method,
	                                    is_hidden_wrapper(name) ? SONDE_CODE_HIDDEN : 0, SONDE_FRAMES_FIXED,
	                                    .lines = lines.items, .line_count = lines.count});
	if (text_starts_with(name, "(wrapper managed-to-native)") ||
	    text_starts_with(name, "(wrapper native-to-managed)"))
		tally_add(TALLY_INTEROP_STUBS, 1);
	if (tracer && tracer->settings->logs_calls)
		calls_check_precompiled(method, mono_jit_info_get_code_start(info));
	array_each (line, &lines)
		free((char *)line->file);
	array_free(&lines);
	mono_free(name);
}

static const char *stub_kind(MonoProfilerCodeBufferType type)
{
	switch (type) {
	case MONO_PROFILER_CODE_BUFFER_UNBOX_TRAMPOLINE: return "unbox";
	case MONO_PROFILER_CODE_BUFFER_IMT_TRAMPOLINE: return "interface dispatch";
	case MONO_PROFILER_CODE_BUFFER_GENERICS_TRAMPOLINE: return "generics";
	case MONO_PROFILER_CODE_BUFFER_DELEGATE_INVOKE: return "delegate invoke";
	case MONO_PROFILER_CODE_BUFFER_EXCEPTION_HANDLING: return "exception handling";
	default: return "helper";
	}
}

void code_report_stub(const void *start, size_t size, const char *name, size_t pushed)
{
	NOTIFY(SONDE_CODE_LOADED, .code = &(struct sonde_code){sizeof(struct sonde_code), start, size, name, 0,
	                                                       SONDE_CODE_STUB, SONDE_FRAMES_FIXED, pushed});
}

static void on_code_buffer(UNUSED MonoProfiler *profiler, const mono_byte *code, uint64_t size,
                           MonoProfilerCodeBufferType type, const void *data)
{
	char name[96];
	bool has_name = type == MONO_PROFILER_CODE_BUFFER_SPECIFIC_TRAMPOLINE && data;
	NOTIFY(SONDE_CODE_BUFFER, (uint16_t)type, .id = (uintptr_t)code, .amount = size,
	       .name = has_name ? data : NULL);
	if (type == MONO_PROFILER_CODE_BUFFER_METHOD)
		return;
	snprintf(name, sizeof name, "(trampoline) %s", has_name ? (const char *)data : stub_kind(type));
	code_report_stub(code, size, name, 0);
}

static void on_chunk_created(UNUSED MonoProfiler *profiler, const mono_byte *chunk, uintptr_t size)
{
	pthread_mutex_lock(&chunk_lock);
	map_put(&chunk_sizes, (uintptr_t)chunk, 0, size);
	pthread_mutex_unlock(&chunk_lock);
}

static void on_chunk_destroyed(UNUSED MonoProfiler *profiler, const mono_byte *chunk)
{
	pthread_mutex_lock(&chunk_lock);
	size_t size = map_get(&chunk_sizes, (uintptr_t)chunk, 0);
	map_remove(&chunk_sizes, (uintptr_t)chunk, 0);
	pthread_mutex_unlock(&chunk_lock);
	NOTIFY(SONDE_CODE_FREED, .id = (uintptr_t)chunk, .amount = size);
}

void code_install(void)
{
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_thread_started_callback(handle, on_thread_started);
	mono_profiler_set_thread_name_callback(handle, on_thread_name);
	mono_profiler_set_runtime_initialized_callback(handle, on_runtime_initialized);
	mono_profiler_set_assembly_loaded_callback(handle, on_assembly_loaded);
	mono_profiler_set_jit_done_callback(handle, on_method_compiled);
	mono_profiler_set_jit_code_buffer_callback(handle, on_code_buffer);
	mono_profiler_set_jit_chunk_created_callback(handle, on_chunk_created);
	mono_profiler_set_jit_chunk_destroyed_callback(handle, on_chunk_destroyed);
	NOTIFY(SONDE_THREAD_BEGAN);
}
