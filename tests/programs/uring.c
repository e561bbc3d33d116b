// uring libc|inline|submit|workers: waits in io_uring_enter with no retry, or has the kernel's workers copy
// memory. It exits with 77 where io_uring is refused.
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

static int ring;
static struct io_uring_params layout;
static char *queues;
static struct io_uring_sqe *entries;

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
	                 : "D"((long)ring), "S"(to_submit), "d"(1L), "r"(r10), "r"(r8), "r"(r9)
	                 : "rcx", "r11", "memory");
	return result;
#else
	long result = syscall(SYS_io_uring_enter, ring, to_submit, 1, flags, argument, size);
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
	CHECK(*AT(layout.cq_off.tail) == ++*AT(layout.cq_off.head));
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
	} else {
		for (int round = 0; round < 8000; round++) {
			spin(round % 97 * 500);
			wait_once(arguments[1]);
		}
	}
	puts("ok");
}
