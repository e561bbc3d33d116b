// Makes Node, the JVM, CPython and .NET tell of the code that they generate.
//
// Each is told just as it starts, and but for .NET by a way that the program cannot see. So no other program is
// affected, and a setting of the user's own always wins. A version or mode that is not known to be safe is left
// alone.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/raw_syscall.h"
#include "runtime-hooks/preload/preload.h"

// These are not null in a program that is that runtime, or links it.
extern void mono_profiler_create(void) __attribute__((weak));
extern const char dotnet_runtime_info __asm__("DotNetRuntimeInfo") __attribute__((weak));

static bool hooks_runtimes(void)
{
	return agent_is_running() && preload_owns_process() && !preload.link[LINK_LEAVES_RUNTIMES];
}

void runtimes_expect(enum jit_format format)
{
	agent_post(NOTICE_JIT_FILE_EXPECTED, 0, &(union notice){.jit_format = format}, NULL);
}

// libc's getenv, which the wrapper cannot ask for while the loader is starting.
char *find_variable(const char *name)
{
	size_t length = strlen(name);
	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
			return *entry + length + 1;
	return NULL;
}

static void path_of_library(char *path, size_t size, const char *file)
{
	const char *slash = strrchr(preload.path, '/');
	snprintf(path, size, "%.*s%s", slash ? (int)(slash + 1 - preload.path) : 0, preload.path, file);
}

bool has_option(const char *start, const char *with_value)
{
	char line[4096] = "", before[32] = "";
	long file = raw_syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	long length = raw_syscall(SYS_read, file, line, sizeof line - 1);
	raw_syscall(SYS_close, file);
	for (const char *word = line + strlen(line) + 1; word < line + length && strcmp(word, "--") != 0;
	     word += strlen(word) + 1) {
		if (*word != '-' && !(*before && strstr(with_value, before)))
			return false;
		if (strncmp(word, start, strlen(start)) == 0)
			return true;
		snprintf(before, sizeof before, " %.28s ", word);
	}
	return false;
}

static void start_mono(void)
{
	char path[PATH_MAX];
	path_of_library(path, sizeof path, MONO_MODULE_FILE);
	void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	void (*init)(const char *) = module ? dlsym(module, "mono_profiler_init_sonde") : NULL;
	if (init) {
		init("sonde");
	} else {
		dlerror();
		agent_notify_note("managed code has no names: this sonde was built without Mono's headers");
	}
}

// .NET copies the environment as it starts, and shows that copy to the program and its children. The spelling
// of the value tells those that it is not the user's. Precompiled methods are only in the jitdump.
// Version 10 has to list stubs one by one: a block of them is logged under a lock, where it can deadlock with
// the garbage collector (dotnet/runtime#128401), and its record breaks the dump off.
static void start_dotnet(void)
{
	const char *setting = find_variable(DOTNET_DUMP);
	// It handles a null reference by moving from the alternate stack back to the thread's.
	actions_avoid_alternate_stacks();
	if (!hooks_runtimes() || (setting && strcmp(setting, DOTNET_DUMP_BY_SONDE) != 0) ||
	    find_variable("COMPlus_PerfMapEnabled"))
		return;
	const char *stubs = find_variable(DOTNET_STUBS);
	stubs = stubs ? stubs : find_variable("COMPlus_PerfMapStubGranularity");
	if (stubs && !(strtoul(stubs, NULL, 16) & 2)) {
		agent_notify_note(
		    ".NET methods have no names: its jitdump is not safe with this PerfMapStubGranularity; unset that");
		return;
	}
	putenv((char *)DOTNET_DUMP "=" DOTNET_DUMP_BY_SONDE);
	if (!stubs)
		putenv((char *)DOTNET_STUBS "=2");
	// Otherwise the user has a place for it.
	if (!find_variable("DOTNET_PerfMapJitDumpPath"))
		runtimes_expect(JIT_DUMP);
}

void runtimes_start(void)
{
	if (mono_profiler_create && hooks_runtimes())
		start_mono();
	if (node_is_present() && hooks_runtimes())
		node_start();
	if (&dotnet_runtime_info)
		start_dotnet();
}

void runtimes_note_library(const char *path)
{
	if (strstr(path, "/libcoreclr.so"))
		start_dotnet();
}

static char *jvm_options(char *own)
{
	static char options[PATH_MAX + 16384];
	char path[PATH_MAX];
	Dl_info self;
	path_of_library(path, sizeof path, JVM_HOOK_FILE);
	// A library that cannot be loaded would end the JVM.
	void *hook = strpbrk(path, "=\"") ? NULL : dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!hook || !dladdr(dlsym(hook, "Agent_OnLoad"), &self)) {
		dlerror();
		agent_notify_note("Java methods have no names: this sonde was built without the JDK's headers");
		return own;
	}
	const char *quote = strpbrk(self.dli_fname, " '") ? "\"" : "";
	int length = snprintf(options, sizeof options, "-XX:+PreserveFramePointer %s-agentpath:%s%s%s%s", quote,
	                      self.dli_fname, quote, own ? " " : "", own ? own : "");
	return (size_t)length < sizeof options ? options : own;
}

static bool is_in_jvm(const void *address)
{
	Dl_info library;
	return dladdr(address, &library) && strstr(library.dli_fname, "/libjvm.so");
}

WRAPPER(char *, getenv, const char *name)
{
	char *value = *name ? find_variable(name) : NULL;
	if (*name == 'J' && strcmp(name, "JAVA_TOOL_OPTIONS") == 0 && hooks_runtimes() &&
	    is_in_jvm(__builtin_return_address(0)))
		return jvm_options(value);
	if (*name != 'P' || !hooks_runtimes())
		return value;
	if (strcmp(name, "PYTHON_JIT") == 0)
		python_settles_jit();
	if (value || strcmp(name, "PYTHONPERFSUPPORT") != 0 || find_variable("PYTHON_PERF_JIT_SUPPORT") ||
	    has_option("-Xperf", " -X -W ") || has_option("perf", " -X -W "))
		return value;
	return python_prepare(__builtin_return_address(0)) ? (char *)"1" : NULL;
}
