// A program may copy its own code to huge pages and put those in its place, as `node --use-largepages=on` does.
// The kernel then knows of no file there, but the file still describes the code.
#pragma once

#include "base/system/maps.h"
#include "unwind/space.h"

// Whether a mapping holds the code that an image has at that place when it is loaded with `bias`.
bool moved_text_matches(struct image *image, uint64_t bias, int pid, const struct mapping *mapping);

// The same for an image of which `beside` maps another part. Gives the bias.
bool moved_text_find_bias(struct image *image, const struct mapping *beside, int pid,
                          const struct mapping *mapping, uint64_t *bias);

// Adds a mapping that a runtime has filled with a part of one of the space's modules. Says whether it is one.
bool moved_text_map_copy(struct space *space, int pid, const struct mapping *mapping);
