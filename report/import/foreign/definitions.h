// Defines things in a builder by what they are, for formats that have no ids or whose ids tell too much apart.
// Each function gives the builder's index, which is the same for equal arguments.
#pragma once

#include "report/model/builder.h"

#define KERNEL_MODULE_NAME "[kernel]"

enum { DEEPEST_STACK = 100000, DEEPEST_INLINING = 1000 };

// An empty path is module 0.
uint32_t define_module(struct builder *builder, const char *path, const char *build_id);
// The name of a marker makes it one, in no module.
uint32_t define_function(struct builder *builder, const char *name, uint32_t module, enum function_kind kind);
// The first start that a function is given stays.
void define_function_start(struct builder *builder, uint32_t function, uint32_t file, uint32_t line);
// There is at least one place, and the outermost comes first.
uint32_t define_frame(struct builder *builder, uint32_t module, uint64_t address,
                      const struct raw_place *places, size_t count);
// A frame with neither an address nor a line.
uint32_t define_bare_frame(struct builder *builder, const char *name, uint32_t module, enum function_kind kind);
uint32_t define_marker_frame(struct builder *builder, const char *name);
// The ids may be 0.
uint32_t define_thread(struct builder *builder, const char *process, uint32_t pid, const char *name,
                       uint64_t tid);
