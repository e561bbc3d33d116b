// Has a running .NET write its perf map for as long as sonde is attached.
#pragma once

#include "sampler/runtimes/dotnet/precompiled.h"

enum map_stage {
	MAP_UNASKED,
	MAP_GREETED, // it gets the request only once it has answered a harmless one
	MAP_ASKED,
	MAP_ON,
	MAP_LEFT_ALONE,
};

// A zeroed one is unasked.
struct perf_map {
	enum map_stage stage;
	int pid, own_pid, connection;
	char *socket_path;
	uint64_t next_try;
	struct precompiled *precompiled; // the caller sets it
};

// Takes the next steps. Only the first call that reaches the process waits for it, and briefly. Returns true if
// the space may have new code.
bool perf_map_advance(struct perf_map *map, struct process *process, const struct code_range *runtime);
// Turns it off, and removes its files.
void perf_map_end(struct perf_map *map);
