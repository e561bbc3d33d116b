// A program made of named scenarios. Each checks that it is not disturbed, and spends time in `checkpoint` at
// the moments when it must still be sampled. The program prints how much.
#pragma once

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

struct scenario {
	const char *name;
	void (*run)(void);
};

#define SCENARIO(name) \
	{ \
#name, name \
	}

// Shared with forked children.
static _Atomic int *checkpoints;

NOINLINE __attribute__((unused)) static void checkpoint(void)
{
	burn(0.06);
	++*checkpoints;
}

static inline int status_of(pid_t child)
{
	int status = -1;
	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

// Without a name, lists them.
static inline int run_scenario(const struct scenario *scenarios, const char *name)
{
	checkpoints = mmap(NULL, sizeof *checkpoints, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (; scenarios->name; scenarios++) {
		if (!name) {
			puts(scenarios->name);
		} else if (strcmp(name, scenarios->name) == 0) {
			scenarios->run();
			printf("checkpoint %f\n", *checkpoints * 0.06);
			return 0;
		}
	}
	return name != NULL;
}
