// Runs a 32-bit program one instruction at a time, and compares each walk with the calls that it saw.
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sampler/target/files.h"
#include "sampler/target/target.h"
#include "unwind/i386/walk.h"

enum { MOST_FRAMES = 256, STACK_COPY = 32 << 10, SKIPPED = 77 };

struct caller {
	uint64_t address; // as in a frame
	uint64_t slot;    // the call is over once SP is above this
};

static struct files files;
static struct space space;
static ARRAY(struct caller) callers;
static uint64_t steps, whole, wrong;

static void note_step(const struct user_regs_struct *before, const struct user_regs_struct *now, uint32_t top,
                      bool was_signalled)
{
	if (was_signalled) {
		array_push(&callers, {before->rip, before->rsp - 1});
		array_push(&callers, {top, now->rsp});
	} else if (now->rsp == before->rsp - I386_WORD && top > before->rip && top <= before->rip + LONGEST_CALL &&
	           now->rip - before->rip > top - before->rip) {
		array_push(&callers, {top - 1, now->rsp});
	}
	while (callers.count && callers.items[callers.count - 1].slot < now->rsp)
		callers.count--;
}

static void print_frame(uint64_t address)
{
	const struct code_range *range = space_find(&space, address);
	char *name = range ? code_name(range->code, address - range->bias).text : NULL;
	fprintf(stderr, " %s@%" PRIx64, name ? name : "", range ? address - range->bias : address);
	free(name);
}

static void compare(const struct user_regs_struct *now, const struct stack_memory *memory)
{
	struct registers registers = {{now->rax, now->rdx, now->rcx, now->rbx, now->rsi, now->rdi, now->rbp,
	                               now->rsp, [REGISTER_PC] = now->rip},
	                              ALL_REGISTERS};
	struct frame frames[MOST_FRAMES];
	struct walk walk = {frames, MOST_FRAMES};
	i386_walk_stack(&walk, &space, &registers, memory);
	bool is_wrong = walk.count > callers.count + 1;
	// A frame in no code is shown as unknown, and ends the stack.
	for (size_t i = 1; i < walk.count && !is_wrong; i++)
		is_wrong = frames[i].place && frames[i].address != callers.items[callers.count - i].address;
	// _start calls a thunk within itself.
	if (walk.end == WALK_WHOLE && walk.count <= callers.count)
		is_wrong |= callers.count > 1 || callers.items[0].address - now->rip + 64 > 128;
	steps++;
	whole += walk.end == WALK_WHOLE;
	wrong += is_wrong;
	if (!is_wrong && walk.end == WALK_WHOLE)
		return;
	fputs(is_wrong ? "wrong:" : "incomplete:", stderr);
	for (size_t i = 0; i < walk.count; i++)
		print_frame(frames[i].address);
	fputc('\n', stderr);
}

int main(UNUSED int count, char **arguments)
{
	static uint32_t stack[STACK_COPY / I386_WORD];
	int pid = fork(), status, pending = 0;
	if (!pid) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
			execv(arguments[1], arguments + 1);
		_exit(SKIPPED);
	}
	struct user_regs_struct before = {0}, now;
	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status) && ptrace(PTRACE_GETREGS, pid, 0, &now) == 0) {
		size_t size = target_read_memory(pid, now.rsp, stack, sizeof stack);
		if (!space_find(&space, now.rip))
			files_map_process(&files, &space, pid);
		note_step(&before, &now, stack[0], pending);
		compare(&now, &(struct stack_memory){{{now.rsp, size, (const uint8_t *)stack}}});
		before = now;
		pending = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
		ptrace(PTRACE_SINGLESTEP, pid, 0, pending);
	}
	printf("steps %" PRIu64 "\nwhole %" PRIu64 "\nwrong %" PRIu64 "\n", steps, whole, wrong);
	space_clear(&space);
	files_free(&files);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
