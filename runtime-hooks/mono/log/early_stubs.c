// The generic trampolines are on the stack during all lazy compilation. They are found by their first bytes, in
// the memory that Mono maps writable and executable.
#include <string.h>

#include "base/system/maps.h"
#include "runtime-hooks/mono/log/hooks.h"

enum { LARGEST_SEARCHED = 4 << 20 };

void code_report_early_stubs(void)
{
	struct maps maps;
	struct mapping mapping;
	for (maps_open(&maps, 0); maps_next(&maps, &mapping);)
		if (strcmp(mapping.access, "rwxp") == 0 && mapping.end - mapping.start <= LARGEST_SEARCHED)
			early_stubs_search((const char *)mapping.start, (const char *)mapping.end);
	maps_close(&maps);
}
