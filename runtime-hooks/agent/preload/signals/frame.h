// Moves a handler from one alternate stack to another.
#pragma once

#include "runtime-hooks/agent/agent.h"

#ifdef __x86_64__

enum { CAN_MOVE_SIGNAL_FRAME = true };

// Whether only a return address lies between a function's frame and the context, as when the kernel called it.
static inline bool signal_frame_is_above(const void *frame, const ucontext_t *context)
{
	return (const void *const *)frame + 2 == (const void *)context;
}

// Copies the frame at the top of `from` to the top of `to`, and enters `function` there with the other
// arguments. Its return goes to the restorer.
static ALWAYS_INLINE _Noreturn void signal_frame_move(const stack_t *from, const stack_t *to, void *function,
                                                      int signal, siginfo_t *info, ucontext_t *context,
                                                      void *argument)
{
	enum { ALIGNMENT_OF_XSAVE = 64 };
	char *start = (char *)context - sizeof(void *), *end = (char *)from->ss_sp + from->ss_size;
	ptrdiff_t distance = ((char *)to->ss_sp + to->ss_size - end) & -(ptrdiff_t)ALIGNMENT_OF_XSAVE;
	if (context->uc_mcontext.fpregs)
		context->uc_mcontext.fpregs = (void *)((char *)context->uc_mcontext.fpregs + distance);
	raw_copy(start + distance, start, (size_t)(end - start));
	__asm__ volatile("mov %0, %%rsp; jmp *%1"
	                 :
	                 : "r"(start + distance), "r"(function), "D"(signal), "S"((char *)info + distance),
	                   "d"((char *)context + distance), "c"(argument)
	                 : "memory");
	__builtin_unreachable();
}

// sigaltstack refuses to replace the stack that it is called on, which it tells by the stack pointer. Call with
// all signals blocked.
static inline void signal_frame_change_stack(const stack_t *stack)
{
	long call = SYS_sigaltstack;
	__asm__ volatile("mov %%rsp, %%rdx; xor %%esp, %%esp; syscall; mov %%rdx, %%rsp"
	                 : "+a"(call)
	                 : "D"(stack), "S"(NULL)
	                 : "rcx", "rdx", "r11", "memory");
}

#else

enum { CAN_MOVE_SIGNAL_FRAME = false };

static inline bool signal_frame_is_above(UNUSED const void *frame, UNUSED const ucontext_t *context)
{
	return false;
}

static inline void signal_frame_move(UNUSED const stack_t *from, UNUSED const stack_t *to,
                                     UNUSED void *function, UNUSED int signal, UNUSED siginfo_t *info,
                                     UNUSED ucontext_t *context, UNUSED void *argument)
{
}

static inline void signal_frame_change_stack(UNUSED const stack_t *stack)
{
}

#endif
