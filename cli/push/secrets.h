// The credentials for --push. No program that sonde starts gets them, nor finds them in sonde's
// /proc/PID/environ.
#pragma once

// Call before any fork.
void secrets_take_from_environment(void);
// As getenv would have given it before.
const char *secrets_getenv(const char *variable);
