#pragma once

#include <stddef.h>

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define VDSO_CLOCK "__kernel_clock_gettime"
#define FIRST_GLIBC_VERSION "GLIBC_2.17"
#define CONDITION_GLIBC_VERSION FIRST_GLIBC_VERSION
#define RELOCATION_OF_CALL R_AARCH64_JUMP_SLOT
#define RELOCATION_OF_GOT R_AARCH64_GLOB_DAT
#define RELOCATION_OF_POINTER R_AARCH64_ABS64
// A breakpoint stops an instruction before it runs. After a signal handler it stops it again.
#define SIGNAL_REPEATS_BREAKPOINT 1

enum { LARGEST_PAGE = 64 << 10, SMALLEST_ALTERNATE_STACK = 5120, USUAL_SIGNAL_FRAME = 4720 };

static inline long raw_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
}

// memcpy may be a sanitizer's, which would object to our reading a whole stack.
static inline void raw_copy(void *to, const void *from, size_t size)
{
	for (; size >= 32; size -= 32)
		__asm__ volatile("ldp q0, q1, [%1], #32; stp q0, q1, [%0], #32"
		                 : "+r"(to), "+r"(from)
		                 :
		                 : "v0", "v1", "memory");
	for (; size; size--)
		__asm__ volatile("ldrb w9, [%1], #1; strb w9, [%0], #1" : "+r"(to), "+r"(from) : : "x9", "memory");
}

// In or just above the thread's descriptor.
static inline unsigned long raw_thread_pointer(void)
{
	return (unsigned long)__builtin_thread_pointer();
}
