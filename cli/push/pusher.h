// Sends finished logs to Grafana Pyroscope as pprof, on a thread of its own. It tells the user what goes wrong.
#pragma once

#include "cli/push/target.h"

struct pusher;

// Starts no thread yet. Gives NULL if it cannot work.
struct pusher *pusher_create(const struct push_target *target, const char *program);
// Never waits. The file may be deleted afterwards.
void pusher_add(struct pusher *pusher, const char *path);
// From now on it retries soon, and only a few times.
void pusher_hurry(struct pusher *pusher);
// Says whether nothing is left to send.
bool pusher_wait(struct pusher *pusher, uint64_t deadline);
// Gives up on the rest, and frees it.
void pusher_finish(struct pusher *pusher);
