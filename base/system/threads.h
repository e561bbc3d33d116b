// Threads of sonde's own. They take none of the program's signals, and a failed write raises none.
#pragma once

#include <pthread.h>

// Both return 0 or an errno. The second is for a thread in someone else's program, and does not keep that alive
// after its own last thread has ended.
int thread_start(pthread_t *thread, void *(*run)(void *), void *context);
int guest_thread_start(pthread_t *thread, void *(*run)(void *));
// The last thing that such a thread does.
void guest_thread_end(void);
