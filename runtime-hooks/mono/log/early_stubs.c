// The generic trampolines are on the stack during all lazy compilation. They are found by their first bytes, in
// the memory that Mono maps writable and executable.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime-hooks/mono/log/hooks.h"

enum { LARGEST_SEARCHED = 4 << 20 };

void code_report_early_stubs(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], access[5];
	uintptr_t start, end;
	if (!maps)
		return;
	while (fgets(line, sizeof line, maps))
		// NOLINTNEXTLINE(cert-err34-c): the kernel's own numbers
		if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s", &start, &end, access) == 3 &&
		    strcmp(access, "rwxp") == 0 && end - start <= LARGEST_SEARCHED)
			early_stubs_search((const char *)start, (const char *)end);
	fclose(maps);
}
