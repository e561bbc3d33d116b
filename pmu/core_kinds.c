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

struct core_kinds core_kinds_for(const struct event_code *code, struct core_kinds machine)
{
	if (machine.count < 2 || !event_code_uses_pmu(code))
		return (struct core_kinds){.count = 1};
	// A native code means something else on another kind of core.
	if (code->type == PERF_TYPE_RAW || code->type >= PERF_TYPE_MAX)
		return (struct core_kinds){1, {code->type}, .is_partial = true};
	return machine;
}

struct core_kinds core_kinds_shared(struct core_kinds left, struct core_kinds right)
{
	if (left.count && !left.pmu_type[0])
		return right;
	if (right.count && !right.pmu_type[0])
		return left;
	struct core_kinds shared = {.is_partial = left.is_partial || right.is_partial};
	for (size_t i = 0; i < left.count; i++)
		for (size_t j = 0; j < right.count; j++)
			if (left.pmu_type[i] == right.pmu_type[j])
				shared.pmu_type[shared.count++] = left.pmu_type[i];
	return shared;
}
