#include "runtime-hooks/command_server/command_server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "runtime-hooks/command_server/own_clients.h"

enum { MOST_CLIENTS = 16, LONGEST_LINE = 80, MOST_COMPLAINTS = 10 };

struct line {
	size_t length;
	char text[LONGEST_LINE + 1];
};

struct command_server {
	command_handler *handle;
	const char *known;
	unsigned port, complaints, accepted;
	uint32_t attempts_seen;
	struct pollfd sockets[MOST_CLIENTS + 1]; // the last is the listener
	struct line lines[MOST_CLIENTS];
};

struct command_server *command_server_open(unsigned port, command_handler *handle, const char *known,
                                           struct error *error)
{
	struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, MOST_CLIENTS) ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address})) {
		fail(error, "%s", strerror(errno));
		if (listener >= 0)
			close(listener);
		return NULL;
	}
	own_clients_hold(listener);
	struct command_server *server = must_new(struct command_server);
	*server = (struct command_server){handle, known, ntohs(address.sin_port)};
	for (size_t i = 0; i <= MOST_CLIENTS; i++)
		server->sockets[i] = (struct pollfd){i < MOST_CLIENTS ? -1 : listener, POLLIN};
	return server;
}

unsigned command_server_port(const struct command_server *server)
{
	return server->port;
}

static void end_line(struct command_server *server, size_t client)
{
	struct line *line = &server->lines[client];
	line->text[line->length] = 0;
	if (line->length && !server->handle(line->text, server->sockets[client].fd) &&
	    server->complaints++ < MOST_COMPLAINTS)
		say("ignoring the command '%s' on port %u; send %s, and a newline", line->text, server->port,
		    server->known);
	line->length = 0;
}

static void drop(struct command_server *server, size_t client)
{
	if (server->sockets[client].fd >= 0)
		close(server->sockets[client].fd);
	server->sockets[client].fd = -1;
	server->lines[client].length = 0;
}

static void read_from(struct command_server *server, size_t client)
{
	char bytes[1024];
	struct line *line = &server->lines[client];
	ssize_t size = recv(server->sockets[client].fd, bytes, sizeof bytes, MSG_DONTWAIT);
	for (ssize_t i = 0; i < size; i++) {
		if (bytes[i] == '\n')
			end_line(server, client);
		else if (bytes[i] && bytes[i] != '\r' && line->length < LONGEST_LINE)
			line->text[line->length++] = bytes[i];
	}
	if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
		end_line(server, client);
		drop(server, client);
	}
}

// When all places are taken, the clients lose theirs in turn.
static void add_client(void *context, int socket)
{
	struct command_server *server = context;
	if (socket < 0) {
		if (server->complaints++ < MOST_COMPLAINTS)
			say("refusing a client on port %u, which is not this user's or root's", server->port);
		return;
	}
	size_t place = 0;
	while (place < MOST_CLIENTS && server->sockets[place].fd >= 0)
		place++;
	place = place < MOST_CLIENTS ? place : server->accepted++ % MOST_CLIENTS;
	drop(server, place);
	server->sockets[place].fd = socket;
}

void command_server_serve(struct command_server *server, int milliseconds)
{
	own_clients_admit(server->sockets[MOST_CLIENTS].fd, &server->attempts_seen, add_client, server);
	if (poll(server->sockets, COUNT_OF(server->sockets), milliseconds) <= 0)
		return;
	for (size_t i = 0; i < MOST_CLIENTS; i++)
		if (server->sockets[i].revents)
			read_from(server, i);
}

void command_server_close(struct command_server *server)
{
	for (size_t i = 0; i < MOST_CLIENTS; i++)
		drop(server, i);
	close(server->sockets[MOST_CLIENTS].fd);
	free(server);
}
