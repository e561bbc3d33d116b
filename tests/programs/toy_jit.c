// toy_jit map|dump|late-map|late-dump SECONDS [FILE]: a JIT without frame pointers. It runs toy_first for three
// times as long as toy_second, by turns and at the same address, both under toy_caller. It writes junk too. The
// late ones name their code only at exit, and the late map has no turns. It says "ready", and waits for a byte
// or the end of stdin. With late-wait it only sleeps under toy_caller, which it names after a tenth of that
// time.
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

static FILE *out;
static bool is_dump, is_late;

static void put(uint64_t number, size_t size)
{
	fwrite(&number, size, 1, out);
}

static void begin_record(unsigned type, size_t size)
{
	put(type, 4);
	put(16 + size, 4);
	put((uint64_t)(wall_seconds() * 1e9), 8);
}

static void announce(const char *name, const uint8_t *code, size_t size, unsigned line)
{
	if (is_dump) {
		begin_record(2, 32 + sizeof "toy.source");
		put((uintptr_t)code, 8);
		put(1, 8);
		put((uintptr_t)code, 8);
		put(line, 8);
		fwrite("toy.source", sizeof "toy.source", 1, out);
		begin_record(0, 40 + strlen(name) + 1 + size);
		put(0, 8);
		put((uintptr_t)code, 8);
		put((uintptr_t)code, 8);
		put(size, 8);
		put(0, 8);
		fwrite(name, strlen(name) + 1, 1, out);
		fwrite(code, size, 1, out);
	} else {
		fprintf(out, "%p %zx %s\n", code, size, name);
	}
	if (!is_late)
		fflush(out);
}

static void open_file(const char *given)
{
	static char buffer[1 << 20];
	char path[64];
	snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	CHECK(out = fopen(given ? given : path, "w+e"));
	setvbuf(out, buffer, _IOFBF, sizeof buffer);
	if (!is_dump) {
		fputs("junk\n10 0 empty\nffffffffffffffff 10 wraps\n", out);
		return;
	}
	CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0) != MAP_FAILED);
	put(UINT64_C(0x14a695444), 8);
	put(40, 8);
	for (int i = 0; i < 3; i++)
		put(0, 8);
	for (int i = 0; i < 3; i++)
		begin_record(0, 0);
}

NOINLINE static void run(uint8_t *code, const char *name, unsigned line, double seconds)
{
	// sub rsp,N; mov ecx,100000; dec ecx; jnz; add rsp,N; ret. The two differ in the size of their frames.
	uint8_t size = (uint8_t)(8 * line);
	const uint8_t leaf[] = {0x48, 0x83, 0xec, size, 0xb9, 0xa0, 0x86, 1,    0,
	                        0xff, 0xc9, 0x75, 0xfc, 0x48, 0x83, 0xc4, size, 0xc3};
	memcpy(code + 64, leaf, sizeof leaf);
	announce(name, code + 64, sizeof leaf, line);
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		((void (*)(void *))code)(code + 64);
}

static double length_of_wait;

static void *name_during_wait(void *unused)
{
	nap(length_of_wait / 10);
	fflush(out);
	return unused;
}

NOINLINE static void long_wait(void)
{
	pthread_t namer;
	CHECK(pthread_create(&namer, NULL, name_during_wait, NULL) == 0);
	nap(length_of_wait);
	pthread_join(namer, NULL);
}

int main(int count, char **arguments)
{
	// push rbx; call rdi; pop rbx; ret
	static const uint8_t caller[] = {0x53, 0xff, 0xd7, 0x5b, 0xc3};
	CHECK(count > 2);
	is_dump = strstr(arguments[1], "dump");
	is_late = strstr(arguments[1], "late");
	open_file(count > 3 ? arguments[3] : NULL);
	uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, caller, sizeof caller);
	announce("toy_caller; \x1b[31m", code, sizeof caller, 1);
	CHECK(printf("ready\npid %d\n", getpid()) > 0 && fflush(stdout) == 0 &&
	      read(STDIN_FILENO, &(char){0}, 1) >= 0);
	double seconds = strtod(arguments[2], NULL);
	if (strstr(arguments[1], "wait")) {
		length_of_wait = seconds;
		((void (*)(void (*)(void)))code)(long_wait);
		return fclose(out);
	}
	bool has_turns = is_dump || !is_late;
	for (int turn = 0; turn < (has_turns ? 3 : 1); turn++) {
		run(code, "toy_first", 3, seconds / 4);
		if (has_turns)
			run(code, "toy_second", 5, seconds / 12);
	}
	fflush(out);
	// A map has no code, so that has to be read while the process lives.
	nap(is_late ? 0.3 : 0.1);
	return fclose(out);
}
