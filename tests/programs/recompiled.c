// Compiles the one function `twice` two times at one address, and says so in a jitdump. The first form counts
// down by `dec`, and runs three times as long as the second, which does it by `sub`. For x86-64.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

static FILE *out;

static void put(uint64_t number, size_t size)
{
	fwrite(&number, size, 1, out);
}

static void run(uint8_t *page, const char *code, size_t size, double seconds)
{
	memcpy(page, code, size);
	put(0, 4);
	put(56 + sizeof "twice" + size, 4);
	put((uint64_t)(wall_seconds() * 1e9), 8);
	put(0, 8);
	put((uintptr_t)page, 8);
	put((uintptr_t)page, 8);
	put(size, 8);
	put(0, 8);
	fwrite("twice", sizeof "twice", 1, out);
	fwrite(code, size, 1, out);
	fflush(out);
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		((void (*)(long))page)(1000000);
}

int main(void)
{
	char path[64];
	snprintf(path, sizeof path, "jit-%d.dump", getpid());
	CHECK(out = fopen(path, "w+e"));
	const uint32_t header[] = {0x4a695444, 1, 40, 62, 0, (uint32_t)getpid(), 0, 0, 0, 0};
	fwrite(header, sizeof header, 1, out);
	fflush(out);
	CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0) != MAP_FAILED);
	uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(page != MAP_FAILED);
	run(page, "\x48\xff\xcf\x75\xfb\xc3", 6, 0.3);
	run(page, "\x48\x83\xef\x01\x75\xfa\xc3", 7, 0.1);
	return 0;
}
