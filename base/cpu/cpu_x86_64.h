#pragma once

#include <stddef.h>

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define VDSO_CLOCK "__vdso_clock_gettime"
#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"
#define CONDITION_GLIBC_VERSION "GLIBC_2.3.2"
#define RELOCATION_OF_CALL R_X86_64_JUMP_SLOT
#define RELOCATION_OF_GOT R_X86_64_GLOB_DAT
#define RELOCATION_OF_POINTER R_X86_64_64
#define SIGNAL_REPEATS_BREAKPOINT 0

enum { LARGEST_PAGE = 4096, SMALLEST_ALTERNATE_STACK = 2048, USUAL_SIGNAL_FRAME = 3632 };

static inline long raw_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	long result = number;
	__asm__ volatile("syscall"
	                 : "+a"(result)
	                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
	                 : "rcx", "r11", "memory");
	return result;
}

// memcpy may be a sanitizer's, which would object to our reading a whole stack.
static inline void raw_copy(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// In or just above the thread's descriptor.
static inline unsigned long raw_thread_pointer(void)
{
	unsigned long pointer = 0;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}
