// A live line at the foot of the terminal. The rows above it scroll by themselves, so the program's output is
// not touched.
#pragma once

#include "sampler/collector.h"

// Does nothing unless stderr is a terminal and it is time. The line gives way while the program edits its own
// lines or draws, and while sonde is in the background.
void status_line_show(const struct collector *collector);
// Gives the row back. Safe in a signal handler. `was_shown` is for a process that shares the terminal with the
// one that showed it.
void status_line_remove(bool was_shown);
bool status_line_is_shown(void);
