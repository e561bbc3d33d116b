// For a program that is recorded from its start, or attached to once it is ready.
#pragma once

#include "work.h"

// Runs the statement that follows for as many seconds of CPU time as the text says.
#define FOR_SECONDS(text) for (double end = say_ready() + strtod(text, NULL); cpu_seconds() < end;)

static inline double say_ready(void)
{
	puts("ready");
	fflush(stdout);
	return cpu_seconds();
}
