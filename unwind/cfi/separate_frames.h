#pragma once

#include <elfutils/libdw.h>

#include "unwind/elf/image.h"

// The .debug_frame of an image's separate debug file, or NULL. No server is asked, since a walk cannot wait.
Dwarf_CFI *separate_frames_of(struct image *image);
