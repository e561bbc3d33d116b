#include "runtime-hooks/heap/heap.h"

// The offsets follow DWARF's numbers.
__asm__(".pushsection .text\n"
        ".globl capture_registers; .hidden capture_registers; .type capture_registers, %function\n"
        "capture_registers: .cfi_startproc\n"
        "stp x19, x20, [x0, #19 * 8]; stp x21, x22, [x0, #21 * 8]; stp x23, x24, [x0, #23 * 8]\n"
        "stp x25, x26, [x0, #25 * 8]; stp x27, x28, [x0, #27 * 8]; stp x29, x30, [x0, #29 * 8]\n"
        "mov x1, sp; stp x1, x30, [x0, #31 * 8]\n"
        "ret\n"
        ".cfi_endproc; .size capture_registers, . - capture_registers\n"
        ".popsection");
