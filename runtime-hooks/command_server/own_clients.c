#include "runtime-hooks/command_server/own_clients.h"

#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/containers/array.h"

struct client {
	struct sockaddr_in address;
	bool is_own, is_waiting;
};

typedef ARRAY(struct client) clients_t;

static bool count_drops(int listener, uint32_t *drops)
{
	uint32_t counts[SK_MEMINFO_VARS] = {0};
	bool works = getsockopt(listener, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof counts}) == 0;
	*drops = counts[SK_MEMINFO_DROPS];
	return works;
}

// Each connection is a socket of its own on the listener's port, which takes the same user and this option.
static int share_port(int socket)
{
	return setsockopt(socket, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
}

void own_clients_hold(int listener)
{
	struct sock_fprog drop_all = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0)};
	if (count_drops(listener, &(uint32_t){0}) && share_port(listener) == 0)
		setsockopt(listener, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all);
}

// A client in the table of IPv6 has the IPv4 addresses behind this prefix.
#define MAPPED "0000000000000000FFFF0000"

static void find_clients(const char *table, const char *format, const struct sockaddr_in *server,
                         clients_t *clients)
{
	char line[256];
	FILE *file = fopen(table, "re");
	while (file && fgets(line, sizeof line, file)) {
		unsigned address, port, peer_address, peer_port, state, user;
		unsigned long inode;
		// NOLINTNEXTLINE(cert-err34-c): the kernel's own numbers
		if (sscanf(line, format, &address, &port, &peer_address, &peer_port, &state, &user, &inode) == 7 &&
		    inode && peer_address == server->sin_addr.s_addr && peer_port == ntohs(server->sin_port))
			array_push(clients, {{AF_INET, htons((uint16_t)port), {address}},
			                     user == geteuid() || user == 0,
			                     state == TCP_SYN_SENT});
	}
	if (file)
		fclose(file);
}

static int connect_back(const struct sockaddr_in *server, const struct sockaddr_in *client)
{
	int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection < 0)
		return -1;
	// The timeout is for connect alone.
	setsockopt(connection, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 100000},
	           sizeof(struct timeval));
	if (share_port(connection) || bind(connection, server, sizeof *server) ||
	    connect(connection, client, sizeof *client)) {
		close(connection);
		return -1;
	}
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof(struct timeval));
	return connection;
}

void own_clients_admit(int listener, uint32_t *attempts_seen, void (*take)(void *context, int socket),
                       void *context)
{
	struct sockaddr_in server = {0}, peer = {0};
	uint32_t attempts;
	int accepted = accept4(listener, &peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
	count_drops(listener, &attempts);
	if (accepted < 0 && attempts == *attempts_seen)
		return;
	*attempts_seen = attempts;
	clients_t clients = {0};
	getsockname(listener, &server, &(socklen_t){sizeof server});
	find_clients("/proc/thread-self/net/tcp", "%*u: %x:%x %x:%x %x %*s %*s %*s %u %*u %lu", &server, &clients);
	find_clients("/proc/thread-self/net/tcp6", "%*u: " MAPPED "%x:%x " MAPPED "%x:%x %x %*s %*s %*s %u %*u %lu",
	             &server, &clients);
	bool is_own = false;
	array_each (client, &clients) {
		if (client->is_waiting)
			take(context, client->is_own ? connect_back(&server, &client->address) : -1);
		is_own |= client->is_own && client->address.sin_port == peer.sin_port &&
		          client->address.sin_addr.s_addr == peer.sin_addr.s_addr;
	}
	array_free(&clients);
	if (accepted >= 0)
		take(context, is_own ? accepted : -1);
	if (accepted >= 0 && !is_own)
		close(accepted);
}
