// uring libc|inline|submit|batch|cancel|jump|workers: waits in io_uring_enter with no retry, leaves such a
// wait, or has the kernel's workers copy memory. It exits with 77 where io_uring is refused.
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

static int ring;
static struct io_uring_params layout;
static char *queues;
static struct io_uring_sqe *entries;
static long to_await = 1;
static jmp_buf jump;

#define AT(offset) ((volatile unsigned *)(queues + (offset)))

// As liburing makes the call.
static long enter_inline(long to_submit, long flags, void *argument, long size)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = flags;
	register void *r8 __asm__("r8") = argument;
	register long r9 __asm__("r9") = size;
	long result = SYS_io_uring_enter;
	__asm__ volatile("syscall"
	                 : "+a"(result)
	                 : "D"((long)ring), "S"(to_submit), "d"(to_await), "r"(r10), "r"(r8), "r"(r9)
	                 : "rcx", "r11", "memory");
	return result;
#else
	long result = syscall(SYS_io_uring_enter, ring, to_submit, to_await, flags, argument, size);
	return result < 0 ? -errno : result;
#endif
}

// One call submits it and waits for it.
static void complete(struct io_uring_sqe entry)
{
	entries[0] = entry;
	AT(layout.sq_off.array)[*AT(layout.sq_off.tail) % layout.sq_entries] = 0;
	__atomic_add_fetch(AT(layout.sq_off.tail), 1, __ATOMIC_RELEASE);
	CHECK(enter_inline(1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
	CHECK(to_await > 1 || *AT(layout.cq_off.tail) == *AT(layout.cq_off.head) + 1);
	*AT(layout.cq_off.head) = *AT(layout.cq_off.tail);
}

static void wait_once(const char *manner)
{
	struct __kernel_timespec timeout = {0, 20000};
	struct io_uring_getevents_arg wait = {.ts = (unsigned long)&timeout};
	long flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
	if (strcmp(manner, "submit") == 0)
		complete((struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = wait.ts, .len = 1});
	else if (strcmp(manner, "inline") == 0)
		CHECK(enter_inline(0, flags, &wait, sizeof wait) == -ETIME);
	else
		CHECK(syscall(SYS_io_uring_enter, ring, 0, 1, flags, &wait, sizeof wait) < 0 && errno == ETIME);
}

static void *wait_for_ever(void *unused)
{
	syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	return unused;
}

static void *wait_until_cancelled(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): the case at hand
	return wait_for_ever(unused);
}

#ifdef __x86_64__
// A timeout that fires before the wait begins does not end it, so a timer does. The wait must be the program's
// own.
static void check_stuck_wait(int signal, siginfo_t *info, void *context)
{
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	CHECK(signal == info->si_signo &&
	      !(registers[REG_RCX] == registers[REG_RIP] && registers[REG_RDI] == ring && !registers[REG_RSI] &&
	        registers[REG_RDX] == to_await));
}

static void wait_for_batches(void)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = check_stuck_wait, .sa_flags = SA_SIGINFO}, NULL);
	ualarm(50000, 50000);
	to_await = 8;
	for (int round = 0; round < 4000; round++) {
		spin(round % 97 * 500);
		complete((struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT,
		                               .addr = (unsigned long)&(struct __kernel_timespec){0, 100000},
		                               .len = 1});
	}
}
#endif

static void jump_out(int signal)
{
	longjmp(jump, signal);
}

int main(int count, char **arguments)
{
	static char buffer[4 << 20];
	ring = (int)syscall(SYS_io_uring_setup, 8, &layout);
	if (ring < 0 || count != 2 || !(layout.features & IORING_FEAT_EXT_ARG))
		return 77;
	queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entries = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	if (strcmp(arguments[1], "workers") == 0) {
		int zeros = open("/dev/zero", O_RDONLY);
		while (seconds_on(CLOCK_PROCESS_CPUTIME_ID) < 0.8) {
			complete((struct io_uring_sqe){IORING_OP_READ, IOSQE_ASYNC, .fd = zeros,
			                               .addr = (unsigned long)buffer, .len = sizeof buffer});
			spin(200000);
		}
		printf("workers %f\n", seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_seconds());
#ifdef __x86_64__
	} else if (strcmp(arguments[1], "batch") == 0) {
		wait_for_batches();
#endif
	} else if (strcmp(arguments[1], "cancel") == 0) {
		pthread_t thread;
		CHECK(pthread_create(&thread, NULL, wait_until_cancelled, NULL) == 0);
		nap(0.05);
		CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
		burn(0.1);
	} else if (strcmp(arguments[1], "jump") == 0) {
		sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_out}, NULL);
		if (!setjmp(jump) && !ualarm(50000, 0))
			wait_for_ever(NULL);
		burn(0.1);
	} else {
		for (int round = 0; round < 8000; round++) {
			spin(round % 97 * 500);
			wait_once(arguments[1]);
		}
	}
	puts("ok");
}
