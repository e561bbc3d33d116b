// Admits to a TCP port on the loopback address only the clients of this user and of root.
//
// The kernel's table of sockets names a client's user only while that holds its socket, and a client may send
// and close before it is accepted. So the listener drops every SYN, which keeps the client in connect. If it is
// this user's, a SYN of our own completes the connection, as TCP's simultaneous open.
#pragma once

#include <stdint.h>

// Where the kernel cannot hold clients so, they are accepted, and admitted if they are still there.
void own_clients_hold(int listener);
// Calls `take` with each new connection, or with -1 for a client that is refused. `attempts_seen` starts at 0.
void own_clients_admit(int listener, uint32_t *attempts_seen, void (*take)(void *context, int socket),
                       void *context);
