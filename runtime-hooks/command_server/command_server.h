// Takes commands, a line each, on a port of the loopback address, from this user and root. It never blocks for
// long.
#pragma once

#include "base/error.h"

struct command_server;

// Returns false if it does not know the command. `client` is a socket on which it may reply, and which it may
// shut down.
typedef bool command_handler(const char *command, int client);

// A port of 0 is any free one. `known` names the commands, for the message about one that is not.
struct command_server *command_server_open(unsigned port, command_handler *handle, const char *known,
                                           struct error *error);
unsigned command_server_port(const struct command_server *server);
// Waits up to that long for something to do.
void command_server_serve(struct command_server *server, int milliseconds);
void command_server_close(struct command_server *server);
