// Commands to a .NET process, through the socket on which it listens for diagnostic tools.
#pragma once

#include "base/common.h"

enum diagnostics_command { DESCRIBE_PROCESS = 0x00, ENABLE_PERF_MAP = 0x05, DISABLE_PERF_MAP = 0x06 };
enum diagnostics_answer { ANSWER_NONE_YET, ANSWER_YES, ANSWER_NO };

// Never waits. Returns the connection, or -1 unless that very process listens at the path.
int diagnostics_send(const char *path, int pid, enum diagnostics_command command);
// Closes the connection and sets it to -1, unless there is no answer yet.
enum diagnostics_answer diagnostics_wait(int *connection, uint64_t longest);
