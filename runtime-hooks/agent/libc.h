// What differs between glibc and musl. The agent is built for each, but a static program passes on whichever
// build it was given. So either build must load under either libc, and asks at run time which one it has.
#pragma once

#include <signal.h>

#include "base/common.h"

// The C names differ, so that libc's own declarations do not get in the way. Each is null under the other libc.
extern const char musl_loader_stage __asm__("__dls3") __attribute__((weak));
extern void *glibc_stack_end __asm__("__libc_stack_end") __attribute__((weak));
void *glibc_dlvsym(void *library, const char *name, const char *version) __asm__("dlvsym")
    __attribute__((weak));
int glibc_register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                          void *library) __asm__("__register_atfork") __attribute__((weak));

// From glibc 2.38, the header turns strtoull into a function that musl lacks.
unsigned long long parse_number(const char *text, char **end, int base) __asm__("strtoull");

#ifdef __GLIBC__
enum { IS_BUILT_FOR_MUSL = false };
#define SIGSET_WORDS __val
#else
enum { IS_BUILT_FOR_MUSL = true };
#define SIGSET_WORDS __bits
#endif

// The part of a sigset_t that the kernel knows.
#define KERNEL_MASK(set) ((set).SIGSET_WORDS[0])

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

// musl 1.2.3 runs the destructors of an asynchronously cancelled thread on a stack that may be misaligned.
#ifdef __x86_64__
#define THREAD_DESTRUCTOR __attribute__((force_align_arg_pointer))
#else
#define THREAD_DESTRUCTOR
#endif

static inline bool libc_is_musl(void)
{
	return &musl_loader_stage;
}

// Of musl's three, only this one keeps its handler: timer_create resets 32, and setuid and its kin leave 34
// ignored.
static inline int libc_signal_of_cancellation(void)
{
	return libc_is_musl() ? 33 : 32;
}

// As a mask. No function of libc lets a program handle or reset these, and debuggers pass them on.
static inline uint64_t libc_reserved_signals(void)
{
	return (libc_is_musl() ? UINT64_C(7) : UINT64_C(3)) << 31;
}
