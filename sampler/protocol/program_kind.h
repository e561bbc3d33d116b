// Whether the dynamic loader can put the agent into a program. Needs only libc, and is safe after vfork.
#pragma once

#include "base/common.h"

enum program_kind {
	PROGRAM_UNKNOWN,
	PROGRAM_DYNAMIC,
	PROGRAM_ASAN,            // dynamic too, but it starts behind a preloaded library only with the option below
	PROGRAM_MUSL_WITH_AGENT, // what whoever starts a PROGRAM_MUSL makes of it, if no ring engine takes it
	PROGRAM_STATIC,
	PROGRAM_GO, // its runtime takes the signals and makes its threads behind libc's back
	PROGRAM_SETUID,
	PROGRAM_FOREIGN, // for another CPU or word size: the loader would complain about the agent
	PROGRAM_MUSL,
	// Dynamic programs that the way in which they are started keeps from having an agent.
	PROGRAM_WITHOUT_VARIABLES,
	PROGRAM_CANNOT_READ_AGENT,
	PROGRAM_SANDBOXED,
	PROGRAM_OF_OTHER_RECORDING,
};

#define ASAN_VARIABLE "ASAN_OPTIONS"
#define ASAN_BEHIND_PRELOAD "verify_asan_link_order=0"

// Looks a name without a slash up in PATH, as execvp would.
bool program_find(const char *name, char *path, size_t size);
// A script counts as its interpreter.
enum program_kind program_kind_of(const char *path);
// Why a program of this kind can have no agent, or NULL if it can.
const char *program_describe(enum program_kind kind);

static inline bool program_can_have_agent(enum program_kind kind)
{
	return kind <= PROGRAM_MUSL_WITH_AGENT;
}

// The kernel removes a process's events as it executes a setuid program, which root can attach to afterwards.
static inline bool program_starts_in_ring(enum program_kind kind)
{
	return !program_can_have_agent(kind) && kind != PROGRAM_SETUID;
}

// Whether the agent has to be out of LD_PRELOAD. The loader of a static or setuid program passes over it.
static inline bool program_refuses_agent(enum program_kind kind)
{
	return kind == PROGRAM_GO || kind == PROGRAM_FOREIGN || kind == PROGRAM_MUSL;
}
