// The vDSO of 32-bit x86 processes. sonde's own is another, so this one is read from the process.
#pragma once

#include "base/system/maps.h"
#include "unwind/space.h"

// Does nothing for any other mapping. `latest` is the last copy that was read, or NULL. It serves for a process
// that has the same bytes, or that cannot be read.
void i386_vdso_map(struct code **latest, struct space *space, int pid, const struct mapping *mapping);
