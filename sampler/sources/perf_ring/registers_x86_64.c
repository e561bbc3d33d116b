#include <asm/perf_regs.h>

#include "sampler/sources/perf_ring/record.h"

// Both with Intel's PEBS and with AMD's IBS.
const bool ring_precise_pc_is_early = true;

const uint64_t ring_register_mask = ((1 << (PERF_REG_X86_IP + 1)) - 1) | 0xff << PERF_REG_X86_R8;

const uint8_t ring_register_order[REGISTER_COUNT] = {
    REGISTER_RAX,    REGISTER_RBX,    REGISTER_RCX,    REGISTER_RDX,    REGISTER_RSI,    REGISTER_RDI,
    REGISTER_FP,     REGISTER_SP,     REGISTER_PC,     REGISTER_R8,     REGISTER_R8 + 1, REGISTER_R8 + 2,
    REGISTER_R8 + 3, REGISTER_R8 + 4, REGISTER_R8 + 5, REGISTER_R8 + 6, REGISTER_R8 + 7,
};
