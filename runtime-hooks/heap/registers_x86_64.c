#include "runtime-hooks/heap/heap.h"

// The offsets follow DWARF's numbers.
__asm__(".pushsection .text\n"
        ".globl capture_registers; .hidden capture_registers; .type capture_registers, @function\n"
        "capture_registers: .cfi_startproc\n"
        "mov %rbx, 3 * 8(%rdi); mov %rbp, 6 * 8(%rdi)\n"
        "mov %r12, 12 * 8(%rdi); mov %r13, 13 * 8(%rdi); mov %r14, 14 * 8(%rdi); mov %r15, 15 * 8(%rdi)\n"
        "lea 8(%rsp), %rax; mov %rax, 7 * 8(%rdi)\n"
        "mov (%rsp), %rax; mov %rax, 16 * 8(%rdi)\n"
        "ret\n"
        ".cfi_endproc; .size capture_registers, . - capture_registers\n"
        ".popsection");
