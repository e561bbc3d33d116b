// Reads the usual kind of .eh_frame in place. libdw allocates for each FDE and row, and keeps a tree of FDEs,
// which for a large program costs more than the walks. Anything unusual is left to libdw.
#pragma once

#include "unwind/elf/image.h"

enum eh_answer { EH_FOUND, EH_NOT_COVERED, EH_UNUSUAL };

// A row in which the CFA is a register plus an offset.
struct plain_row {
	uint64_t cfa_register;
	// The caller's FP and the return address are at CFA + these; 0 for one that is still in its register.
	int64_t cfa_offset, fp_offset, return_offset;
	bool is_root;
};

enum eh_answer eh_frame_row(struct image *image, uint64_t address, struct plain_row *row);
// The bounds of the FDE that covers the address.
enum eh_answer eh_frame_function(struct image *image, uint64_t address, uint64_t *start, uint64_t *end);

// By .eh_frame_hdr: where the last FDE up to the address begins, and the first after it. 0 if there is none.
uint64_t eh_frame_start_up_to(struct image *image, uint64_t address);
uint64_t eh_frame_start_after(struct image *image, uint64_t address);
