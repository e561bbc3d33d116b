// Threads of sonde's own. They take none of the program's signals, and a failed write raises none.
#pragma once

#include <pthread.h>

// Returns 0 or an errno.
int thread_start(pthread_t *thread, void *(*run)(void *), void *context);
// The same inside a profiled program, which this thread does not keep alive after the program's last has ended.
int guest_thread_start(pthread_t *thread, void *(*run)(void *));
// The last thing that such a thread does.
void guest_thread_end(void);
