// scripts/go-layouts writes this file.
#include "sampler/runtimes/go/layouts.h"

// clang-format off
const struct go_layout go_layouts[] = {
    {19, 0, 8, 48, 56, 64, 72, 144, 152, 176, 189, 4, 4096}, // go1.19.8
    {0},
};
