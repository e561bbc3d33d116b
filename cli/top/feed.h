// A recording that runs in a process of its own, and its log as it arrives.
#pragma once

#include "report/import/import.h"

struct feed {
	int pid, log;
	int messages; // a file in memory with all that the recording and the program have printed
	bool is_over;
	struct input input;
	struct builder builder;
	struct sonde_importer *importer;
};

// The arguments are those of `sonde record`. Returns once the log has begun, or false if it never does.
bool feed_start(struct feed *feed, char **arguments);
// Reads what is there. Returns whether the log has come to a later time.
bool feed_read(struct feed *feed);
// Ends the recording and its program, and copies their messages to stderr.
void feed_stop(struct feed *feed);
