#include "report/waits/own_code.h"

#include "base/text.h"

#define starts_with_any(text, ...) starts_with_one_of(text, (const char *const[]){__VA_ARGS__, NULL})

static bool starts_with_one_of(const char *text, const char *const *starts)
{
	while (*starts && !text_starts_with(text, *starts))
		starts++;
	return *starts;
}

// sonde spells those as rb::NAME:FILE.
static bool is_in_rubys_library(const char *name)
{
	const char *library = strstr(name, "/lib/ruby/");
	return strstr(name, ":<internal:") || (library && !strstr(library, "/gems/"));
}

// sonde spells those as py::NAME:FILE.
static bool is_in_pythons_library(const char *name)
{
	const char *library = strstr(name, "/lib/python3");
	return strstr(name, ":<frozen ") || (library && !strstr(library, "-packages/"));
}

static bool is_built_into_php(const struct function *function)
{
	return text_starts_with(function->name, "php::") && !strchr(function->name, '/');
}

// Parts of it have moved to packages of their own, and it runs the clean-ups of the package unique.
static bool is_of_go_runtime(const char *name)
{
	return starts_with_any(name, "runtime.", "runtime/internal/", "internal/runtime/", "unique.");
}

static enum code_rank rank_of(const struct function *function)
{
	const char *name = function->name, *module = text_file_name(function->module);
	if (function->kind == FUNCTION_MANAGED) {
		if (text_starts_with(name, "(wrapper"))
			return RANK_SYSTEM;
		bool is_library = starts_with_any(name, "System.", "Mono.", "Microsoft.", "Interop", "java.", "javax.",
		                                  "jdk.", "sun.", "com.sun.") ||
		                  strstr(name, "[System.") || strstr(name, " node:") || is_built_into_php(function) ||
		                  is_in_pythons_library(name) || is_in_rubys_library(name);
		return is_library ? RANK_MANAGED_LIBRARY : RANK_MANAGED;
	}
	if (function->kind != FUNCTION_NATIVE || strcmp(name, "_start") == 0 ||
	    starts_with_any(module, "libc.so", "libc-2", "libpthread", "libstdc++", "libc++", "libgcc", "ld-linux",
	                    "ld-musl", "libsonde", "[vdso]", "sonde-for-musl"))
		return RANK_SYSTEM;
	// Templates, inline functions and static libraries end up in the program's own file.
	name += strspn(name, "<&");
	name += text_starts_with(name, "dyn ") ? strlen("dyn ") : 0;
	bool is_library =
	    starts_with_any(name, "std::", "core::", "alloc::", "boost::", "absl::", "parking_lot", "crossbeam",
	                    "__", "runtime.", "runtime/internal/", "unique.", "sync.", "syscall.", "internal/",
	                    "pthread_", "_IO_") ||
	    text_is_in_list(name,
	                    "start_thread,clone,clone3,syscall,futex_wait,read,write,poll,select,nanosleep,clock_"
	                    "nanosleep,usleep,sleep",
	                    ',') ||
	    starts_with_any(module, "libjvm.so", "libjava.so", "libjli.so", "libnio.so", "libnet.so", "mono-sgen",
	                    "libmono", "libcoreclr.so", "libSystem.", "libpython", "python3", "libruby", "libnode",
	                    "libuv.so", "libglib-2", "libgomp.so", "libstd-") ||
	    strcmp(module, "node") == 0;
	return is_library ? RANK_NATIVE_LIBRARY : RANK_NATIVE;
}

static enum code_rank rank_of_frame(const struct own_code *code, uint32_t node)
{
	return code->ranks[code->profile->nodes.items[node].function];
}

struct own_code own_code_of(const struct profile *profile)
{
	struct own_code code = {profile, must_calloc(profile->functions.count, sizeof *code.ranks),
	                        must_calloc(profile->nodes.count, sizeof *code.nearest)};
	for (size_t i = 1; i < profile->functions.count; i++)
		code.ranks[i] = (uint8_t)rank_of(&profile->functions.items[i]);
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		uint32_t outer = code.nearest[profile->nodes.items[node].caller];
		code.nearest[node] = rank_of_frame(&code, node) >= rank_of_frame(&code, outer) ? node : outer;
	}
	return code;
}

void own_code_free(struct own_code *code)
{
	free(code->ranks);
	free(code->nearest);
}

enum code_rank own_code_rank(const struct own_code *code, uint32_t node)
{
	return rank_of_frame(code, code->nearest[node]);
}

bool own_code_is_only_go_runtime(const struct own_code *code, uint32_t node)
{
	if (own_code_rank(code, node) != RANK_NATIVE_LIBRARY)
		return false;
	// The program may start a goroutine in any other package of the library.
	const struct node *nodes = code->profile->nodes.items;
	while (node && is_of_go_runtime(code->profile->functions.items[nodes[node].function].name))
		node = nodes[node].caller;
	return !node;
}

struct callers own_code_callers(const struct own_code *code, uint32_t node)
{
	struct callers callers = {{0}};
	enum code_rank best = own_code_rank(code, node);
	for (size_t count = 0; node && count < CALLERS_SHOWN && own_code_rank(code, node) == best; count++) {
		const struct node *nearest = &code->profile->nodes.items[code->nearest[node]];
		callers.functions[count] = nearest->function;
		node = nearest->caller;
	}
	return callers;
}
