// Gives an imported profile what the collector would have logged of an address.
#pragma once

#include "report/model/builder.h"
#include "unwind/code.h"

// With its name, inlined functions and lines; and with its machine code if the reading asks for that.
uint32_t define_frame_in_code(struct builder *builder, uint32_t module, struct code *code, uint64_t offset);
// For a frame that has its names already.
void add_code_of_frame(struct builder *builder, uint32_t frame, struct code *code);
// Notes where the binary's code lies, which a pprof export needs.
void describe_module(struct builder *builder, uint32_t module, const struct image *image);
