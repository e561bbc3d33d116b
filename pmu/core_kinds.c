#include "pmu/core_kinds.h"

#include <dirent.h>
#include <string.h>

#include "base/system/files.h"
#include "base/text.h"

struct core_kinds core_kinds_in(const char *folder)
{
	struct core_kinds kinds = {0};
	DIR *devices = opendir(folder);
	for (const struct dirent *entry; devices && (entry = readdir(devices)) && kinds.count < MOST_CORE_KINDS;) {
		char text[32];
		// A PMU outside the cores has a `cpumask` instead.
		bool is_of_cores = strcmp(entry->d_name, "cpu") == 0 ||
		                   read_small_file(text, sizeof text, "%s/%s/cpus", folder, entry->d_name);
		if (is_of_cores && read_small_file(text, sizeof text, "%s/%s/type", folder, entry->d_name))
			kinds.count += text_to_number(text, &kinds.pmu_type[kinds.count]);
	}
	if (devices)
		closedir(devices);
	if (kinds.count == 1)
		kinds.pmu_type[0] = 0;
	return kinds;
}

struct core_kinds core_kinds_for(const struct event_code *codes, size_t count, struct core_kinds machine)
{
	struct core_kinds kinds = {.count = 1};
	for (const struct event_code *code = codes; code < codes + count && machine.count > 1; code++) {
		// A native code means something else on another kind of core.
		if (code->type == PERF_TYPE_RAW || code->type >= PERF_TYPE_MAX)
			return (struct core_kinds){1, {code->type}};
		if (event_code_uses_pmu(code))
			kinds = machine;
	}
	return kinds;
}
