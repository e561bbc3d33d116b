#include "base/system/maps.h"

#include <inttypes.h>
#include <string.h>

#include "base/system/proc.h"

void maps_open(struct maps *maps, int pid)
{
	snprintf(maps->line, sizeof maps->line, "/proc/%d/maps", pid ? living_thread(pid) : 0);
	maps->file = fopen(pid ? maps->line : "/proc/thread-self/maps", "re");
}

bool maps_next(struct maps *maps, struct mapping *mapping)
{
	int path_at = 0;
	if (!maps->file || !fgets(maps->line, sizeof maps->line, maps->file))
		return false;
	maps->line[strcspn(maps->line, "\n")] = 0;
	// NOLINTBEGIN(cert-err34-c): the kernel's own numbers
	int fields =
	    sscanf(maps->line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &mapping->start,
	           &mapping->end, mapping->access, &mapping->offset, &mapping->inode, &path_at);
	// NOLINTEND(cert-err34-c)
	mapping->path = maps->line + path_at;
	return fields == 5;
}

void maps_close(struct maps *maps)
{
	if (maps->file)
		fclose(maps->file);
}
