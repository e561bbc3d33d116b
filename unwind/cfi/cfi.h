// An image's call frame information, from .eh_frame or else .debug_frame.
#pragma once

#include "unwind/arch/rule.h"
#include "unwind/cfi/expression.h"
#include "unwind/elf/image.h"

// Decodes the row afresh: the caller caches the result.
struct rule cfi_rule(struct image *image, uint64_t address, bool uses_debug_frame);
// From .eh_frame without the shortcut of eh_frame.h, which a test compares with this.
struct rule cfi_rule_by_libdw(struct image *image, uint64_t address);

// Turns a frame's registers into its caller's by the whole row. They are left alone on failure.
// After a signal frame, the caller's PC is where it was interrupted and not a return address.
enum evaluation cfi_step(struct image *image, uint64_t address, const struct stack_memory *memory,
                         struct registers *registers, bool *was_signal_frame);

// The row as libdw gives it, or NULL. The caller frees it.
Dwarf_Frame *cfi_frame(struct image *image, uint64_t address);

// Where the FDE that covers the address begins. Needs .eh_frame_hdr.
bool cfi_function_start(struct image *image, uint64_t address, uint64_t *start);

// Where the next FDE after the one at `start` begins, or `start` if there is none.
uint64_t cfi_next_function(struct image *image, uint64_t start);
