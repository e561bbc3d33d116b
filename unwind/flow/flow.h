// Finds the frame of code that has no CFI, by following its branches: ahead to a return, or from the
// function's start. Only x86-64 has this. Addresses are the image's own.
#pragma once

#include "unwind/arch/machine.h"
#include "unwind/elf/image.h"

enum { SLOT_NOT_SAVED = 0, SLOT_LOST = 1 };

// The CFA is `base` + `cfa_offset`. If `is_loaded`, the word at `base` + `load_offset` stands for `base`.
struct traced_frame {
	uint8_t base;
	bool is_loaded;
	bool is_guess; // it rests on a call's returning, or on a start that no symbol gives
	int32_t load_offset, cfa_offset;
	int32_t slots[REGISTER_COUNT]; // of the callee-saved registers, from the CFA
};

// `start` is that of the function, or 0 if it is not known.
bool flow_trace(struct image *image, uint64_t pc, bool is_return_address, uint64_t start,
                struct traced_frame *frame);

// The nearest address at which a function that leads to `address` seems to start, or 0.
uint64_t flow_guess_start(struct image *image, uint64_t address);

// The end of the code that branches reach from `start` without leaving [start, limit).
uint64_t flow_end_of_function(struct image *image, uint64_t start, uint64_t limit);

// Whether the code runs straight from one address to the other, past nothing but calls.
bool flow_runs_straight(struct image *image, uint64_t from, uint64_t to);

// Whether a return address is that of a new thread's first call.
bool flow_starts_thread(struct image *image, uint64_t return_address);

// Whether the code just before an address takes that address, as does a function that prepares a fiber.
bool flow_takes_address(struct image *image, uint64_t address);
