// Makes Node, the JVM and .NET tell of the code that they generate.
//
// Each is told just as it starts, and but for .NET by a way that the program cannot see. So no other program is
// affected, and a setting of the user's own always wins. A version or mode that is not known to be safe is left
// alone.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime-hooks/agent/preload/preload.h"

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

bool has_option(char **arguments, const char *start, const char *with_value)
{
	char before[32] = "";
	for (char **word = arguments + (*arguments != NULL); *word && strcmp(*word, "--") != 0; word++) {
		if (**word != '-' && !(*before && strstr(with_value, before)))
			return false;
		if (strncmp(*word, start, strlen(start)) == 0)
			return true;
		snprintf(before, sizeof before, " %.28s ", *word);
	}
	return false;
}

struct text_search {
	uintptr_t address;
	const char *text, *found;
};

static int search_module(struct dl_phdr_info *module, UNUSED size_t size, void *context)
{
	struct text_search *search = context;
	const ElfW(Phdr) *end = module->dlpi_phdr + module->dlpi_phnum;
	bool is_meant = false;
	for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < end; segment++)
		is_meant |= segment->p_type == PT_LOAD &&
		            search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz;
	// Constants are among the code only where a linker has put both in the first segment.
	for (const ElfW(Phdr) *segment = module->dlpi_phdr; is_meant && !search->found && segment < end; segment++)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
		    !((segment->p_flags & PF_X) && segment->p_offset))
			search->found = memmem((void *)(module->dlpi_addr + segment->p_vaddr), segment->p_filesz,
			                       search->text, strlen(search->text));
	return is_meant;
}

const char *find_text_in_module(const void *address, const char *text)
{
	struct text_search search = {(uintptr_t)address, text};
	dl_iterate_phdr(search_module, &search);
	return search.found;
}

static void start_mono(void)
{
	char path[PATH_MAX];
	if (libc_is_musl()) {
		agent_notify_note("managed code has no names: sonde's module for Mono is not built for musl");
		return;
	}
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

// With a jitdump, .NET 8 and 9 can crash while threads emit types. .NET 10 logs its stubs under a lock at which
// it can deadlock with its garbage collector (dotnet/runtime#128401), until the fix of July 2026. The third
// number of a file's version is the patch level and two digits of the year.
static bool dotnet_can_log_safely(const void *address)
{
	enum { FIRST_KNOWN_FIXED = 11 };
	static const char label[] = "@(#)Version ";
	char *at = (char *)find_text_in_module(address, label);
	unsigned long major = at ? parse_number(at + strlen(label), &at, 10) : 0;
	return major >= 10 && (major != 10 || (strncmp(at, ".0.", 3) == 0 &&
	                                       parse_number(at + 3, NULL, 10) / 100 >= FIRST_KNOWN_FIXED));
}

// .NET copies the environment as it starts, and shows that copy to the program and its children. The spelling
// of the value tells those that it is not the user's. Precompiled methods are only in the jitdump, which
// version 10 breaks off unless stubs are listed one by one.
static void start_dotnet(const void *address)
{
	const char *setting = find_variable(DOTNET_DUMP);
	// It handles a null reference by moving from the alternate stack back to the thread's.
	actions_avoid_alternate_stacks();
	if (!hooks_runtimes() || (setting && strcmp(setting, DOTNET_DUMP_BY_SONDE) != 0) ||
	    find_variable("COMPlus_PerfMapEnabled"))
		return;
	if (!dotnet_can_log_safely(address)) {
		// The collector reads its code heaps instead. It may have inherited the setting from a newer one.
		if (setting)
			unsetenv(DOTNET_DUMP);
		return;
	}
	putenv((char *)DOTNET_DUMP "=" DOTNET_DUMP_BY_SONDE);
	if (!find_variable(DOTNET_STUBS))
		putenv((char *)DOTNET_STUBS "=2");
	// Otherwise the user has a place for it.
	if (!find_variable("DOTNET_PerfMapJitDumpPath"))
		runtimes_expect(JIT_DUMP);
}

void runtimes_start(char **arguments)
{
	if (mono_profiler_create && hooks_runtimes())
		start_mono();
	if (node_is_present() && hooks_runtimes())
		node_start(arguments);
	if (&dotnet_runtime_info)
		start_dotnet(&dotnet_runtime_info);
}

void runtimes_note_library(const char *path, const void *code)
{
	if (strstr(path, "/libcoreclr.so"))
		start_dotnet(code);
}

static char *jvm_options(char *own)
{
	static char options[PATH_MAX + 16384];
	char path[PATH_MAX];
	Dl_info self;
	if (libc_is_musl()) {
		agent_notify_note("Java methods have no names: sonde's hook for the JVM is not built for musl");
		return own;
	}
	path_of_library(path, sizeof path, JVM_HOOK_FILE);
	// A library that cannot be loaded would end the JVM.
	void *hook = strpbrk(path, "=\"") ? NULL : dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!hook || !dladdr(dlsym(hook, "Agent_OnLoad"), &self)) {
		dlerror();
		agent_notify_note("Java methods have no names: this sonde was built without the JDK's headers");
		return own;
	}
	const char *frames = HAS_LINK_REGISTER ? "-XX:+PreserveFramePointer " : "";
	const char *quote = strpbrk(self.dli_fname, " '") ? "\"" : "";
	int length = snprintf(options, sizeof options, "%s%s-agentpath:%s%s%s%s", frames, quote, self.dli_fname,
	                      quote, own ? " " : "", own ? own : "");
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
	return value;
}
