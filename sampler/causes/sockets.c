// The addresses and the peer of a socket, from sock_diag(7). Taking a copy of the socket with pidfd_getfd would
// be quicker, but moves it to the taker's network classes, and can delay its closing.
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "sampler/causes/state.h"

#define TABLE_KEPT_FOR MILLISECOND

struct inet_socket {
	struct inet_end {
		struct in6_addr address; // IPv4's are mapped
		uint32_t port;
	} local, remote;
	uint32_t inode;
	bool is_listening;
};

struct network {
	int diagnostics; // a netlink socket in it, or -1
	struct inet_table {
		ARRAY(struct inet_socket) sockets;
		uint64_t time;
	} tcp, udp;
};

static int open_diagnostics(void)
{
	return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

// On a thread of its own, since there may be no way back.
static void *open_diagnostics_in(void *path)
{
	int space = open(path, O_RDONLY | O_CLOEXEC);
	intptr_t result = space >= 0 && setns(space, CLONE_NEWNET) == 0 ? open_diagnostics() : -1;
	if (space >= 0)
		close(space);
	return (void *)result;
}

static struct network *network_of(struct causes *causes, int tid)
{
	char path[48];
	struct stat status = {0};
	snprintf(path, sizeof path, "/proc/%d/ns/net", tid);
	bool is_ours = stat(path, &status) || is_same_file(path, "/proc/thread-self/ns/net");
	struct network *network = map_get_pointer(&causes->networks, status.st_ino, 0);
	if (network)
		return network;
	map_put_pointer(&causes->networks, status.st_ino, 0, network = must_new(struct network));
	pthread_t thread;
	void *result = (void *)-1;
	if (!is_ours && pthread_create(&thread, NULL, open_diagnostics_in, path) == 0)
		pthread_join(thread, &result);
	network->diagnostics = is_ours ? open_diagnostics() : (int)(intptr_t)result;
	return network;
}

void networks_free(struct causes *causes)
{
	map_each (entry, &causes->networks) {
		struct network *network = (struct network *)entry->value;
		if (network->diagnostics >= 0)
			close(network->diagnostics);
		array_free(&network->tcp.sockets);
		array_free(&network->udp.sockets);
	}
	map_free_with_values(&causes->networks);
}

// The kernel writes its answers while we send and receive, so this never waits.
static void ask(const struct network *network, const void *request, size_t size, uint16_t flags,
                void (*take)(void *context, const struct nlmsghdr *answer), void *context)
{
	_Alignas(struct nlmsghdr) char buffer[16 << 10];
	struct nlmsghdr header = {(uint32_t)NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | flags};
	struct iovec parts[] = {{&header, sizeof header}, {(void *)request, size}};
	if (sendmsg(network->diagnostics, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
		return;
	for (ssize_t got; (got = recv(network->diagnostics, buffer, sizeof buffer, 0)) > 0;)
		for (const struct nlmsghdr *answer = (void *)buffer; NLMSG_OK(answer, got);
		     answer = NLMSG_NEXT(answer, got))
			if (answer->nlmsg_type == SOCK_DIAG_BY_FAMILY)
				take(context, answer);
}

static void take_unix(void *context, const struct nlmsghdr *answer)
{
	struct socket_facts *facts = context;
	const struct unix_diag_msg *message = NLMSG_DATA(answer);
	facts->is_listening = message->udiag_state == TCP_LISTEN;
	snprintf(facts->name, sizeof facts->name, "Unix socket");
	unsigned left = answer->nlmsg_len - (unsigned)NLMSG_LENGTH(sizeof *message);
	for (const struct rtattr *item = (const void *)(message + 1); RTA_OK(item, left);
	     item = RTA_NEXT(item, left)) {
		const char *data = RTA_DATA(item);
		int size = (int)RTA_PAYLOAD(item);
		if (item->rta_type == UNIX_DIAG_PEER)
			facts->peer_inode = *(const uint32_t *)RTA_DATA(item);
		else if (item->rta_type == UNIX_DIAG_NAME && size > 1)
			snprintf(facts->name, sizeof facts->name, "Unix socket %c%.*s", *data ? *data : '@', size - 1,
			         data + 1);
	}
}

static struct socket_facts look_up_unix(const struct network *network, uint64_t inode)
{
	struct socket_facts facts = {0};
	struct unix_diag_req request = {AF_UNIX, .udiag_ino = (uint32_t)inode,
	                                .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
	                                .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
	ask(network, &request, sizeof request, 0, take_unix, &facts);
	return facts;
}

static struct inet_end inet_end_of(uint8_t family, const uint32_t *address, uint16_t port)
{
	struct inet_end end = {.port = ntohs(port)};
	memcpy(&end.address, family == AF_INET ? (uint32_t[]){0, 0, htonl(0xffff), address[0]} : address,
	       sizeof end.address);
	return end;
}

static void take_inet(void *table, const struct nlmsghdr *answer)
{
	const struct inet_diag_msg *message = NLMSG_DATA(answer);
	array_push(&((struct inet_table *)table)->sockets,
	           {inet_end_of(message->idiag_family, message->id.idiag_src, message->id.idiag_sport),
	            inet_end_of(message->idiag_family, message->id.idiag_dst, message->id.idiag_dport),
	            message->idiag_inode, message->idiag_state == TCP_LISTEN});
}

// These cannot be looked up by inode. One end of a connection may be IPv4 and the other IPv6.
static void read_table(const struct network *network, struct inet_table *table, uint8_t protocol)
{
	static const uint8_t families[] = {AF_INET, AF_INET6};
	table->sockets.count = 0;
	for (size_t i = 0; i < COUNT_OF(families); i++) {
		struct inet_diag_req_v2 request = {families[i], protocol, .idiag_states = ~(1u << TCP_TIME_WAIT)};
		ask(network, &request, sizeof request, NLM_F_DUMP, take_inet, table);
	}
	table->time = clock_now();
}

struct address_text {
	char text[INET6_ADDRSTRLEN + 16];
};

static struct address_text format_end(const struct inet_end *end, bool has_port)
{
	char host[INET6_ADDRSTRLEN];
	struct address_text result;
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&end->address);
	inet_ntop(is_ipv4 ? AF_INET : AF_INET6, end->address.s6_addr + (is_ipv4 ? 12 : 0), host, sizeof host);
	snprintf(result.text, sizeof result.text,
	         !has_port ? "%s"
	         : is_ipv4 ? "%s:%u"
	                   : "[%s]:%u",
	         host, end->port);
	return result;
}

static struct socket_facts look_up_inet(const struct inet_table *table, const char *protocol, uint64_t inode)
{
	struct socket_facts facts = {0};
	const struct inet_socket *own = NULL;
	bool was_accepted = false;
	array_each (each, &table->sockets)
		own = each->inode == inode ? each : own;
	if (!own)
		return facts;
	array_each (each, &table->sockets) {
		was_accepted |= each->is_listening && each->local.port == own->local.port;
		if (!memcmp(&each->local, &own->remote, sizeof own->remote) &&
		    !memcmp(&each->remote, &own->local, sizeof own->local)) {
			facts.peer_inode = each->inode;
		}
	}
	facts.is_listening = own->is_listening;
	// A client's port is another for each connection, and would keep their waits from adding up.
	if (!own->remote.port)
		snprintf(facts.name, sizeof facts.name, "%s socket at %s", protocol,
		         format_end(&own->local, true).text);
	else if (was_accepted)
		snprintf(facts.name, sizeof facts.name, "%s socket from %s to port %u", protocol,
		         format_end(&own->remote, false).text, own->local.port);
	else
		snprintf(facts.name, sizeof facts.name, "%s socket to %s", protocol,
		         format_end(&own->remote, true).text);
	return facts;
}

bool socket_look_up(struct causes *causes, int tid, int descriptor, uint64_t inode, struct socket_facts *facts)
{
	char path[64], protocol[32] = "";
	snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, descriptor);
	getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
	bool is_tcp = text_starts_with(protocol, "TCP");
	*facts = (struct socket_facts){0};
	if (!search_may_begin(causes))
		return false;
	if (text_starts_with(protocol, "UNIX")) {
		const struct network *network = network_of(causes, tid);
		*facts = look_up_unix(network, inode);
		// Only the server's end has the path.
		struct socket_facts peer = facts->peer_inode ? look_up_unix(network, facts->peer_inode) : *facts;
		if (strlen(peer.name) > strlen(facts->name))
			memcpy(facts->name, peer.name, sizeof peer.name);
	} else if (is_tcp || text_starts_with(protocol, "UDP")) {
		struct network *network = network_of(causes, tid);
		struct inet_table *table = is_tcp ? &network->tcp : &network->udp;
		if (clock_now() - table->time > TABLE_KEPT_FOR)
			read_table(network, table, is_tcp ? IPPROTO_TCP : IPPROTO_UDP);
		*facts = look_up_inet(table, is_tcp ? "TCP" : "UDP", inode);
	}
	if (!*facts->name)
		snprintf(facts->name, sizeof facts->name, "%s%ssocket", protocol, *protocol ? " " : "");
	search_end(causes);
	return true;
}
