// Routines as crypto and codec libraries ship them, without CFI. Each takes as long as the others.
#include "rounds.h"

#ifdef __x86_64__
#define SPIN "1: dec %rdi\n jnz 1b\n"
#define FUNCTION(name, code) \
	".globl " #name "\n .type " #name ", @function\n" #name ":\n" code ".size " #name ", .-" #name "\n"

// clang-format off
__asm__(".text\n"
	FUNCTION(saves_registers, "push %rbx\n push %r12\n sub $72, %rsp\n" SPIN "add $72, %rsp\n pop %r12\n pop %rbx\n ret\n")
	".globl untyped_label\n untyped_label:\n push %r13\n untyped_label.loop:\n" SPIN "pop %r13\n ret\n"
	// No symbol covers this.
	".Lnameless: push %r14\n" SPIN "pop %r14\n ret\n"
	FUNCTION(calls_nameless, "push %rax\n call .Lnameless\n pop %rax\n ret\n")
	".globl without_size\n .type without_size, @function\n without_size:\n sub $24, %rsp\n" SPIN "add $24, %rsp\n ret\n"
	FUNCTION(sp_in_register, "mov %rsp, %r11\n sub $520, %rsp\n and $-64, %rsp\n" SPIN "mov %r11, %rsp\n ret\n")
	FUNCTION(sp_on_stack, "push %rbp\n mov %rsp, %rax\n sub $520, %rsp\n and $-64, %rsp\n mov %rax, 40(%rsp)\n xor %ebp, %ebp\n"
		SPIN "mov 40(%rsp), %rsp\n pop %rbp\n ret\n")
	FUNCTION(realigns_and_calls, "push %rbx\n mov %rsp, %rbx\n and $-256, %rsp\n call saves_registers\n mov %rbx, %rsp\n pop %rbx\n ret\n"));
// clang-format on
#endif

void saves_registers(long), untyped_label(long), calls_nameless(long), without_size(long), sp_in_register(long),
    sp_on_stack(long), realigns_and_calls(long);

NOINLINE void run_routines(long rounds)
{
	saves_registers(rounds);
	untyped_label(rounds);
	calls_nameless(rounds);
	without_size(rounds);
	sp_in_register(rounds);
	sp_on_stack(rounds);
	realigns_and_calls(rounds);
	NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
	FOR_SECONDS (arguments[count - 1])
		run_routines(300000);
}
