// The agent's end of sampler/protocol/link.h.
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

bool link_read_environment(void)
{
	char *at = getenv(LINK_VARIABLE);
	for (size_t i = 0; at && i < LINK_FIELDS + (*at ? COUNT_OF(preload.events.words) : 0); i++) {
		*(i < LINK_FIELDS ? &preload.link[i] : &preload.events.words[i - LINK_FIELDS]) =
		    parse_number(at, &at, 16);
		at = *at == ',' ? at + 1 : NULL;
	}
	raw_avoids_vm_calls = preload.link[LINK_AVOIDS_VM_CALLS];
	const struct event_group *events = &preload.events.group;
	return at && preload.link[LINK_CLOCK] < CLOCK_SOURCE_COUNT && preload.link[LINK_PERIOD] &&
	       events->count <= MOST_GROUPED_EVENTS && events->kinds.count <= MOST_CORE_KINDS;
}

// Once the collector has gone, anyone can take its socket's name, and in time its pid.
static bool is_collector(const struct ucred *peer)
{
	// What a user namespace shows for every user that it does not map.
	enum { OVERFLOW_UID = 65534 };
	// In a user namespace, the collector's user has another number, which is the program's own.
	bool is_trusted = peer->uid == preload.link[LINK_COLLECTOR_UID] || peer->uid == 0 ||
	                  (peer->uid == raw_syscall(SYS_getuid) && peer->uid != OVERFLOW_UID);
	// From inside a pid namespace, the collector has pid 0.
	return is_trusted && (!peer->pid || (uint64_t)peer->pid == preload.link[LINK_COLLECTOR_PID]);
}

// Gives a negative number unless the collector itself is at the other end.
static long connect_by(bool is_file)
{
	struct sockaddr_un address;
	struct ucred peer = {0};
	socklen_t length = link_address(preload.link[LINK_SOCKET], is_file, &address), peer_size = sizeof peer;
	long connection = raw_syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (connection < 0)
		return connection;
	if (raw_syscall(SYS_connect, connection, &address, length) == 0 &&
	    raw_syscall(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
	    is_collector(&peer))
		return connection;
	raw_syscall(SYS_close, connection);
	return -1;
}

static long connect_to_collector(void)
{
	long connection = connect_by(false);
	return connection < 0 ? connect_by(true) : connection;
}

// The collector closes its end once it has acted on the packet.
static void wait_for_hang_up(long connection)
{
	struct timespec left = ns_to_timespec(SECOND);
	while (raw_syscall(SYS_ppoll, &(struct pollfd){.fd = (int)connection}, 1, &left, NULL, 0) == -EINTR)
		;
}

static bool has_file_socket(void)
{
	struct sockaddr_un address;
	link_address(preload.link[LINK_SOCKET], true, &address);
	return raw_syscall(SYS_faccessat, AT_FDCWD, address.sun_path, F_OK) == 0;
}

// Closes the connection.
static bool send_packet(long connection, struct link_packet *packet, const int *descriptors, size_t count)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(LINK_MOST_DESCRIPTORS * sizeof(int))];
	} control = {.header = {.cmsg_len = (socklen_t)CMSG_LEN(count * sizeof(int)),
	                        .cmsg_level = SOL_SOCKET,
	                        .cmsg_type = SCM_RIGHTS}};
	raw_copy(CMSG_DATA(&control.header), descriptors, count * sizeof(int));
	packet->secret = preload.link[LINK_SECRET];
	struct msghdr message = {.msg_iov = &(struct iovec){packet, sizeof *packet},
	                         .msg_iovlen = 1,
	                         .msg_control = &control,
	                         .msg_controllen = count ? (socklen_t)CMSG_SPACE(count * sizeof(int)) : 0};
	bool sent = raw_syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
	// The next program needs the socket in /tmp at once, and a request in the channel can be answered first.
	if (sent && packet->kind == LINK_LEAVES_NETWORK && !preload.link[LINK_IS_STALLED] && !has_file_socket())
		wait_for_hang_up(connection);
	raw_syscall(SYS_close, connection);
	return sent;
}

void link_send_files(const int *descriptors, size_t count)
{
	long connection = connect_to_collector();
	if (connection >= 0)
		send_packet(connection, &(struct link_packet){.kind = LINK_FILES}, descriptors,
		            min_u64(count, LINK_MOST_DESCRIPTORS));
}

void link_wake(void)
{
	link_send_files(NULL, 0);
}

void link_leave_network(void)
{
	long connection = connect_by(false);
	if (connection >= 0)
		send_packet(connection, &(struct link_packet){.kind = LINK_LEAVES_NETWORK}, NULL, 0);
}

static uint64_t limit_on(int resource)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	raw_syscall(SYS_prlimit64, 0, resource, NULL, &limit);
	return limit.rlim_cur;
}

// Gives the reason for failing, or NULL.
static const char *create_channel(int *memory, struct channel **channel)
{
	// Going over RLIMIT_FSIZE raises SIGXFSZ. Under RLIMIT_AS, the buffer is not a negligible share.
	if (limit_on(RLIMIT_FSIZE) < sizeof **channel)
		return "its limit on file size (ulimit -f) is below the 18 MB of sonde's buffer";
	if (limit_on(RLIMIT_AS) < 8 * sizeof **channel)
		return "its limit on address space (ulimit -v) leaves too little room for sonde's buffer";
	*memory = (int)raw_syscall(SYS_memfd_create, "sonde", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*memory < 0 || raw_syscall(SYS_ftruncate, *memory, sizeof **channel) ||
	    raw_syscall(SYS_fcntl, *memory, F_ADD_SEALS, F_SEAL_SHRINK))
		return "it could not make a memfd for sonde's buffer";
	long address = raw_syscall(SYS_mmap, NULL, sizeof **channel, PROT_READ | PROT_WRITE,
	                           MAP_SHARED | MAP_NORESERVE, *memory, 0);
	if (address < 0)
		return "it could not map sonde's buffer";
	raw_syscall(SYS_madvise, address, sizeof **channel, MADV_DONTFORK);
	raw_syscall(SYS_madvise, address, sizeof **channel, MADV_DONTDUMP);
	*channel = (struct channel *)address;
	return NULL;
}

struct channel *link_open_channel(uint64_t fork_token, uint64_t cpu_time, const char *refusal)
{
	long connection = connect_to_collector();
	if (connection < 0)
		return NULL;
	struct link_packet hello = {.time = raw_clock_read(CLOCK_MONOTONIC),
	                            .fork_token = fork_token,
	                            .cpu_time = cpu_time,
	                            .kind = LINK_HELLO,
	                            .pid = (uint32_t)preload.pid};
	raw_syscall(SYS_prctl, PR_GET_NAME, hello.name);
	int memory = -1;
	struct channel *channel = NULL;
	refusal = refusal ? refusal : create_channel(&memory, &channel);
	if (refusal)
		raw_copy(hello.failure, refusal, strnlen(refusal, sizeof hello.failure - 1));
	if (!send_packet(connection, &hello, &memory, channel != NULL) && channel) {
		raw_syscall(SYS_munmap, channel, sizeof *channel);
		channel = NULL;
	}
	if (memory >= 0)
		raw_syscall(SYS_close, memory);
	return channel;
}
