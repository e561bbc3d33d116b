#include "pmu/cpus.h"

#include <ctype.h>
#include <sys/sysinfo.h>

#include "base/system/files.h"

enum { MOST_CPUS = 1 << 16 };

cpus_t cpus_listed_in(const char *file)
{
	cpus_t cpus = {0};
	char list[4096]; // such as 0-3,8
	if (!read_small_file(list, sizeof list, "%s", file) || !isdigit((unsigned char)*list))
		snprintf(list, sizeof list, "0-%d", get_nprocs_conf() - 1);
	for (char *at = list; isdigit((unsigned char)*at); at += *at == ',') {
		unsigned long cpu = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : cpu;
		for (; cpu <= last && cpu < MOST_CPUS; cpu++)
			array_push(&cpus, (int)cpu);
	}
	return cpus;
}
