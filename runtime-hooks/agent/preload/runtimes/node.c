// Makes Node write a perf map. That takes flags of V8's, which refuses a snapshot that was made with others.
#include <link.h>
#include <stdlib.h>

#include "runtime-hooks/agent/preload/preload.h"

// These are not null in Node, and in a program that embeds it.
extern void v8_set_flags(const char *flags) __asm__("_ZN2v82V818SetFlagsFromStringEPKc") __attribute__((weak));
extern const char *v8_version(void) __asm__("_ZN2v82V810GetVersionEv") __attribute__((weak));
extern void uv_run(void) __attribute__((weak));

// Those of Node 18 and 26.
enum { OLDEST_V8 = 10, NEWEST_V8 = 14 };

bool node_is_present(void)
{
	return v8_set_flags && v8_version && uv_run;
}

// Electron and other embedders have suffixes and snapshots of their own.
static bool is_known_version(void)
{
	unsigned long major = parse_number(v8_version(), NULL, 10);
	return strstr(v8_version(), "-node.") && major >= OLDEST_V8 && major <= NEWEST_V8;
}

static bool was_given(char **arguments, const char *flag)
{
	const char *options = find_variable("NODE_OPTIONS");
	return (options && strstr(options, flag)) ||
	       has_option(arguments, flag,
	                  " -r --require --import --loader --experimental-loader -C --conditions -e --eval "
	                  "-p --print --title --env-file ");
}

// Node has too many options with values to tell for sure where its own end, so this looks at every word.
static bool names_snapshot(char **arguments)
{
	static const char *const flags[] = {"--snapshot-blob", "--build-snapshot", "--experimental-sea-config",
	                                    "--build-sea"};
	const char *options = find_variable("NODE_OPTIONS");
	bool names = options && strstr(options, "snapshot") && strstr(options, "blob");
	for (; *arguments; arguments++) {
		char start[32];
		snprintf(start, sizeof start, "%s", *arguments);
		for (char *bar = start; (bar = strchr(bar, '_'));)
			*bar = '-';
		for (size_t i = 0; i < COUNT_OF(flags); i++)
			names |= strstr(start, flags[i]) != NULL;
	}
	return names;
}

// A single executable has its script in a note, which begins with a magic number and flags.
static int has_compiled_script(struct dl_phdr_info *program, UNUSED size_t size, UNUSED void *unused)
{
	enum { MAGIC = 0x143da20, USES_SNAPSHOT = 2, USES_CODE_CACHE = 4 };
	static const char name[] = "NODE_SEA_BLOB";
	for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
	     segment++) {
		const char *notes = (const char *)(program->dlpi_addr + segment->p_vaddr);
		ElfW(Nhdr) note;
		for (size_t at = 0; segment->p_type == PT_NOTE && at + sizeof note + sizeof name <= segment->p_memsz;
		     at += sizeof note + round_up(note.n_namesz, 4) + round_up(note.n_descsz, 4)) {
			uint32_t start[2] = {0};
			memcpy(&note, notes + at, sizeof note);
			if (memcmp(notes + at + sizeof note, name, sizeof name) != 0 || note.n_descsz < sizeof start)
				continue;
			memcpy(start, notes + at + sizeof note + round_up(note.n_namesz, 4), sizeof start);
			return start[0] != MAGIC || (start[1] & (USES_SNAPSHOT | USES_CODE_CACHE));
		}
	}
	return false;
}

void node_start(char **arguments)
{
	if (!is_known_version()) {
		agent_notify_note(
		    "JavaScript functions have no names: sonde sets V8's flags only in Node 18 to 26; start "
		    "this one with --perf-basic-prof");
		return;
	}
	if (names_snapshot(arguments) || dl_iterate_phdr(has_compiled_script, NULL)) {
		agent_notify_note("JavaScript functions are named from V8's memory: Node's snapshots and code caches "
		                  "work only with the "
		                  "flags they were built with");
		return;
	}
	if (!was_given(arguments, "--jitless"))
		v8_set_flags("--interpreted-frames-native-stack");
	if (was_given(arguments, "--perf-") || was_given(arguments, "--perf_"))
		return;
	// The log that comes with the map would be a file in the working directory. "+" makes it a temporary one.
	if (!was_given(arguments, "--prof") && !was_given(arguments, "--log") && !was_given(arguments, "--ll-prof"))
		v8_set_flags("--no-logfile-per-isolate --logfile=+");
	v8_set_flags("--perf-basic-prof");
	runtimes_expect(JIT_MAP);
}
