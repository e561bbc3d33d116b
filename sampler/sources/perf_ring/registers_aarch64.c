#include "sampler/sources/perf_ring/record.h"

const bool ring_precise_pc_is_early = false;

const uint64_t ring_register_mask = ALL_REGISTERS;

const uint8_t ring_register_order[REGISTER_COUNT] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                     11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                                     22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};
