// Makes Node, the JVM, CPython and .NET tell of the code that they generate.
//
// Each is told just as it starts, and but for .NET by a way that the program cannot see. So no other program is
// affected, and a setting of the user's own always wins.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/raw_syscall.h"
#include "runtime-hooks/preload/preload.h"

#define MONO_MODULE_FILE "libmono-profiler-sonde.so"
#define JVM_HOOK_FILE "libsonde-jvm.so"
#define DOTNET_DUMP "DOTNET_PerfMapEnabled"
#define DOTNET_DUMP_BY_SONDE "02"
#define DOTNET_STUBS "DOTNET_PerfMapStubGranularity"

// These are not null in a program that is that runtime, or links it.
extern void mono_profiler_create(void) __attribute__((weak));
extern void v8_set_flags(const char *flags) __asm__("_ZN2v82V818SetFlagsFromStringEPKc") __attribute__((weak));
extern void uv_run(void) __attribute__((weak));

static unsigned expected_files; // a bit for each format

static bool hooks_runtimes(void)
{
	return agent_is_running() && preload_owns_process() && !preload.link[LINK_LEAVES_RUNTIMES];
}

static void expect(unsigned files)
{
	expected_files |= files;
	if (files)
		agent_post(NOTICE_JIT_FILES_EXPECTED, 0, &(union notice){.jit_files = files}, NULL);
}

void runtimes_after_fork(void)
{
	expect(expected_files);
}

// libc's getenv, which the wrapper cannot ask for while the loader is starting.
static char *find_variable(const char *name)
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

static bool command_line_has(const char *text)
{
	char line[4096] = "";
	long file = raw_syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	long length = raw_syscall(SYS_read, file, line, sizeof line);
	raw_syscall(SYS_close, file);
	for (long i = 0; i < length; i++)
		if (!line[i])
			line[i] = ' ';
	return length > 0 && memmem(line, (size_t)length, text, strlen(text));
}

static bool node_was_given(const char *flag)
{
	const char *options = find_variable("NODE_OPTIONS");
	return (options && strstr(options, flag)) || command_line_has(flag);
}

static void start_node(void)
{
	// The log that comes with the map would be a file in the working directory. "+" makes it a temporary one.
	static const char *const logging[] = {"--prof", "--log", "--ll-prof", "--perf-", "--perf_"};
	bool has_log = false;
	for (size_t i = 0; i < COUNT_OF(logging); i++)
		has_log = has_log || node_was_given(logging[i]);
	if (!node_was_given("--jitless"))
		v8_set_flags("--interpreted-frames-native-stack");
	if (!has_log)
		v8_set_flags("--no-logfile-per-isolate --logfile=+");
	if (node_was_given("--perf-") || node_was_given("--perf_"))
		return;
	v8_set_flags("--perf-basic-prof");
	expect(1 << JIT_MAP);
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

void runtimes_start(void)
{
	if (mono_profiler_create && hooks_runtimes())
		start_mono();
	if (v8_set_flags && uv_run && hooks_runtimes())
		start_node();
}

// .NET copies the environment as it starts, and shows that copy to the program and its children. The spelling
// of the value tells those that it is not the user's. Precompiled methods are only in the jitdump, which
// version 10 breaks off unless stubs are listed one by one.
void runtimes_note_library(const char *path)
{
	if (!strstr(path, "/libcoreclr.so") || !hooks_runtimes())
		return;
	const char *setting = find_variable(DOTNET_DUMP);
	if ((setting && strcmp(setting, DOTNET_DUMP_BY_SONDE) != 0) || find_variable("COMPlus_PerfMapEnabled"))
		return;
	putenv((char *)DOTNET_DUMP "=" DOTNET_DUMP_BY_SONDE);
	if (!find_variable(DOTNET_STUBS))
		putenv((char *)DOTNET_STUBS "=2");
	// Otherwise the user has a place for it.
	if (!find_variable("DOTNET_PerfMapJitDumpPath"))
		expect(1 << JIT_DUMP);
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
	if (*name != 'P' || value || strcmp(name, "PYTHONPERFSUPPORT") != 0 || !hooks_runtimes() ||
	    find_variable("PYTHON_PERF_JIT_SUPPORT") || command_line_has("Xperf") || command_line_has("-X perf"))
		return value;
	expect(1 << JIT_MAP);
	return (char *)"1";
}
