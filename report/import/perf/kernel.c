// Names the kernel's addresses by the running kernel if it is the recorded one, or else by perf's cache.
#include <sys/utsname.h>

#include "base/system/files.h"
#include "report/import/foreign/binaries.h"
#include "report/import/perf/state.h"

// The caller frees it. It is "" if unknown.
static char *recorded_build_id(const struct perf_state *state)
{
	const char *build_id = perf_build_id(&state->file, PERF_KERNEL_PATH);
	return build_id ? must_strdup(build_id) : hexadecimal(state->kernel.text.build_id);
}

static char *running_build_id(void)
{
	char bytes[4096] = "";
	read_small_file(bytes, sizeof bytes, "/sys/kernel/notes");
	for (struct cursor notes = cursor_over(bytes, sizeof bytes); notes.left;) {
		uint64_t name_size = cursor_fixed(&notes, 4), size = cursor_fixed(&notes, 4),
		         type = cursor_fixed(&notes, 4);
		struct cursor name = cursor_take(&notes, round_up(name_size, 4)),
		              id = cursor_take(&notes, round_up(size, 4));
		if (type == NT_GNU_BUILD_ID && strcmp(cursor_string(&name), "GNU") == 0)
			return hexadecimal(cursor_take(&id, size));
	}
	return must_strdup("");
}

bool perf_kernel_is_running(const struct perf_state *state)
{
	struct utsname own;
	char *recorded = recorded_build_id(state), *running = running_build_id();
	bool is_same = *recorded && *running ? build_ids_match(recorded, running)
	                                     : uname(&own) == 0 && strcmp(own.release, state->file.release) == 0 &&
	                                           strcmp(own.nodename, state->file.host) == 0;
	free(recorded);
	free(running);
	return is_same;
}

// Each boot puts the kernel elsewhere. perf notes where one symbol was.
static bool find_shift(struct perf_kernel *kernel)
{
	while (!kernel_symbols_read(&kernel->symbols))
		;
	array_each (symbol, &kernel->symbols.sorted)
		if (strcmp((const char *)kernel->symbols.names.items + symbol->name,
		           kernel->text.path + strlen(PERF_KERNEL_PATH)) == 0) {
			kernel->shift = symbol->start - kernel->text.offset;
			return true;
		}
	kernel_symbols_free(&kernel->symbols);
	kernel->symbols = (struct kernel_symbols){0};
	return false;
}

static bool load_symbols(struct perf_state *state)
{
	struct perf_kernel *kernel = &state->kernel;
	if (!kernel->text.path || !kernel->text.offset)
		return false;
	if (perf_kernel_is_running(state) && find_shift(kernel))
		return true;
	char *build_id = recorded_build_id(state);
	int cached = open_in_perf_cache(build_id, "kallsyms");
	free(build_id);
	return cached >= 0 && (kernel->symbols.file = fdopen(cached, "r")) && find_shift(kernel);
}

const char *perf_kernel_name(struct perf_state *state, uint64_t address)
{
	struct perf_kernel *kernel = &state->kernel;
	if (!kernel->has_tried_symbols && !load_symbols(state))
		profile_add_note(
		    state->builder->profile,
		    "the kernel's functions have no names: that takes the recorded kernel's /proc/kallsyms, "
		    "with its addresses, or perf's cache of it");
	kernel->has_tried_symbols = true;
	// Modules do not move with the rest.
	if (kernel->shift && address - kernel->text.start >= kernel->text.size)
		return NULL;
	return kernel_symbols_find(&kernel->symbols, address + kernel->shift);
}
