// Frames that no simple rule describes. Each kind gets the same time.
#include <alloca.h>
#include <signal.h>
#include <string.h>

#include "work.h"

#define EACH 0.25

NOINLINE static void leaf(volatile char *keep)
{
	*keep = 1;
	burn(EACH);
}

// Both at once make the compiler describe the frame by DWARF expressions.
NOINLINE static void realigned_with_alloca(size_t size, int a, int b, int c, int d, int e, int on_stack)
{
	_Alignas(128) char aligned[128] = {(char)(a + b + c + d + e)};
	char *dynamic = alloca(size);
	__asm__ volatile("" : : "r"(aligned), "r"(dynamic) : "memory");
	leaf(dynamic + on_stack);
	NO_TAIL_CALL();
}

// As the dynamic loader's resolver does, this keeps its CFA in a register that only its callees' rows restore.
void based_on_register(void (*function)(volatile char *));
#ifdef __aarch64__
__asm__(
    ".text\n.type based_on_register,@function\nbased_on_register:\n.cfi_startproc\n"
    "stp x19,x30,[sp,#-16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x19,-16\n.cfi_offset x30,-8\n"
    "mov x19,sp\n.cfi_def_cfa_register x19\nsub x1,x19,#64\nand sp,x1,#-64\nmov x1,x0\nmov x0,sp\nblr x1\n"
    "mov sp,x19\n.cfi_def_cfa_register sp\nldp x19,x30,[sp],#16\n.cfi_def_cfa_offset 0\n.cfi_restore x30\nret\n"
    ".cfi_endproc\n.size based_on_register,.-based_on_register\n");
#else
__asm__(".text\n.type based_on_register,@function\nbased_on_register:\n.cfi_startproc\n"
        "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset rbx,-16\nmov %rsp,%rbx\n.cfi_def_cfa_register rbx\n"
        "and $-64,%rsp\nsub $64,%rsp\nmov %rdi,%rax\nmov %rsp,%rdi\ncall *%rax\n"
        "mov %rbx,%rsp\n.cfi_def_cfa_register rsp\npop %rbx\n.cfi_def_cfa_offset 8\nret\n"
        ".cfi_endproc\n.size based_on_register,.-based_on_register\n");
#endif

NOINLINE static void in_handler(int signal)
{
	char keep = (char)signal;
	leaf(&keep);
	NO_TAIL_CALL();
}

NOINLINE static void raise_on_own_stack(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

NOINLINE static void raise_on_alternate_stack(void)
{
	static char stack[256 << 10];
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
	raise(SIGUSR2);
	NO_TAIL_CALL();
}

NOINLINE static void through_plt_and_vdso(void)
{
	for (double end = cpu_seconds() + EACH; cpu_seconds() < end;) {
		for (int i = 0; i < 1000; i++)
			wall_seconds();
		for (int i = 0; i < 10000; i++)
			(void)sigisemptyset(&(sigset_t){{1}});
	}
}

int main(void)
{
	realigned_with_alloca(100, 1, 2, 3, 4, 5, 6);
	based_on_register(leaf);
	raise_on_own_stack();
	raise_on_alternate_stack();
	through_plt_and_vdso();
	puts("ok");
}
