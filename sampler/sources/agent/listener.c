#include "sampler/sources/agent/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "base/system/clock.h"
#include "base/system/proc.h"
#include "base/system/seccomp.h"
#include "sampler/protocol/link.h"

// An agent sends as soon as it has connected, so it is silent only while it is stopped or waits for a CPU.
enum { MOST_SILENT_CONNECTIONS = 256, MOST_ACCEPTED_AT_ONCE = 8192, EVENTS_AT_ONCE = 64 };

// Hellos that come this close together, this many times in a row, make a crowd.
#define CROWD_GAP SECOND
enum { SMALLEST_CROWD = 16, FEW_SILENT_CONNECTIONS = 8 };

struct hello {
	struct link_packet packet;
	int pid, memory;
};

struct listener {
	int sockets[2], events; // the abstract one, and the one in /tmp or -1
	bool is_quiet;          // at the end of the last wait
	uint64_t opened, last_hello, crowd, longest_delay;
	uint64_t random[2]; // the socket's number, and the secret
	struct collector *collector;
	ARRAY(int) connections; // oldest first, so that a parent's hello comes before its child's
	ARRAY(struct hello) hellos;
	struct map pidfds; // by pid, plus one
};

// `pid` is 0 for anything but a pidfd.
static void watch(struct listener *listener, int descriptor, int pid)
{
	epoll_ctl(listener->events, EPOLL_CTL_ADD, descriptor,
	          &(struct epoll_event){EPOLLIN, {.u32 = (uint32_t)pid}});
}

// The secret keeps others out of both, and the program may have become another user.
static bool open_socket(struct listener *listener, bool is_file)
{
	struct sockaddr_un address;
	socklen_t length = link_address(listener->random[0], is_file, &address);
	int opened = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (opened < 0)
		return false;
	if (bind(opened, (struct sockaddr *)&address, length) ||
	    (is_file && chmod(address.sun_path, DEFFILEMODE)) || listen(opened, SOMAXCONN)) {
		close(opened);
		return false;
	}
	watch(listener, listener->sockets[is_file] = opened, 0);
	return true;
}

// Descriptors in transit count against the sender's limit on open files, and more CPUs send more of them.
static uint64_t find_longest_delay(void)
{
	return 40 * MILLISECOND / max_u64((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 4);
}

struct listener *listener_open(struct error *error)
{
	struct listener *listener = must_new(struct listener);
	*listener = (struct listener){
	    {-1, -1}, epoll_create1(EPOLL_CLOEXEC), .opened = clock_now(), .longest_delay = find_longest_delay()};
	if (listener->events >= 0 && getrandom(listener->random, sizeof listener->random, 0) > 0 &&
	    open_socket(listener, false))
		return listener;
	fail(error, "cannot open a local socket: %s; check ulimit -n and the sandbox's policy", strerror(errno));
	listener_close(listener);
	return NULL;
}

char *listener_variable(const struct listener *listener, const struct agent_settings *settings)
{
	const uint64_t fields[LINK_FIELDS] = {
	    [LINK_CLOCK] = settings->clock,
	    [LINK_HAS_RING] = settings->has_ring,
	    [LINK_AVOIDS_VM_CALLS] = seccomp_kills_for_vm_calls(),
	    [LINK_PERIOD] = settings->period,
	    [LINK_SWITCH_COST] = settings->switch_cost,
	    [LINK_MAX_FRAMES] = settings->max_frames,
	    [LINK_MAX_SAMPLES] = settings->max_samples,
	    [LINK_LEAVES_RUNTIMES] = settings->leaves_runtimes,
	    [LINK_IS_WALL_CLOCK] = settings->is_wall_clock,
	    [LINK_HEAP_INTERVAL] = settings->heap_interval,
	    [LINK_COLLECTOR_PID] = (uint64_t)settings->collector_pid,
	    [LINK_COLLECTOR_UID] = geteuid(),
	    [LINK_SOCKET] = listener->random[0],
	    [LINK_SECRET] = listener->random[1],
	};
	union link_events events = {settings->events};
	size_t event_words =
	    events.group.count ? (size_t)((uint64_t *)&events.group.codes[events.group.count] - events.words) : 0;
	char text[LINK_LONGEST_VALUE];
	for (size_t i = 0, length = 0; i < LINK_FIELDS + event_words; i++)
		length += (size_t)snprintf(text + length, sizeof text - length, "%" PRIx64 ",",
		                           i < LINK_FIELDS ? fields[i] : events.words[i - LINK_FIELDS]);
	return must_strdup(text);
}

static void take_packet(struct listener *listener, int connection, struct link_packet *packet,
                        const int *descriptors, size_t count)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	bool is_ours = packet->secret == listener->random[1] &&
	               getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
	size_t taken = 0;
	if (is_ours && packet->kind == LINK_HELLO) {
		packet->time = min_u64(max_u64(packet->time, listener->opened), clock_now());
		packet->name[sizeof packet->name - 1] = packet->failure[sizeof packet->failure - 1] = 0;
		listener->crowd = packet->time < listener->last_hello + CROWD_GAP ? listener->crowd + 1 : 0;
		listener->last_hello = packet->time;
		array_push(&listener->hellos, {*packet, peer.pid, count ? descriptors[taken++] : -1});
	}
	if (is_ours && packet->kind == LINK_LEAVES_NETWORK && listener->sockets[1] < 0)
		open_socket(listener, true);
	for (; taken < count; taken++) {
		if (is_ours)
			collector_add_file(listener->collector, descriptors[taken]);
		else
			close(descriptors[taken]);
	}
}

// Returns false if the packet has yet to come.
static bool receive(struct listener *listener, int connection)
{
	struct link_packet packet = {0};
	int descriptors[LINK_MOST_DESCRIPTORS];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptors)];
	struct msghdr message = {.msg_iov = &(struct iovec){&packet, sizeof packet},
	                         .msg_iovlen = 1,
	                         .msg_control = control,
	                         .msg_controllen = sizeof control};
	if (recvmsg(connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return errno != EAGAIN;
	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	size_t size = rights && rights->cmsg_type == SCM_RIGHTS
	                  ? min_u64(rights->cmsg_len - CMSG_LEN(0), sizeof descriptors)
	                  : 0;
	if (size)
		memcpy(descriptors, CMSG_DATA(rights), size);
	take_packet(listener, connection, &packet, descriptors, size / sizeof *descriptors);
	return true;
}

// Anyone can connect to an abstract socket.
static bool is_from_within(int connection)
{
	struct ucred peer;
	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
	       process_descends_from(peer.pid, getpid());
}

// The one that has been silent for longest gives way.
static void wait_for_packet(struct listener *listener, int connection)
{
	int *waiting = listener->connections.items;
	if (listener->connections.count == MOST_SILENT_CONNECTIONS) {
		close(waiting[0]);
		memmove(waiting, waiting + 1, --listener->connections.count * sizeof *waiting);
	}
	array_push(&listener->connections, connection);
	watch(listener, connection, 0);
}

// Files go to the collector at once. Hellos are only queued, since this may be called in the middle of a drain.
static void receive_all(void *context)
{
	struct listener *listener = context;
	size_t kept = 0;
	array_each (connection, &listener->connections) {
		if (receive(listener, *connection))
			close(*connection);
		else
			listener->connections.items[kept++] = *connection;
	}
	listener->connections.count = kept;
	for (int accepted = 0; accepted < MOST_ACCEPTED_AT_ONCE; accepted++) {
		int connection = accept4(listener->sockets[0], NULL, NULL, SOCK_CLOEXEC);
		if (connection < 0 && listener->sockets[1] >= 0)
			connection = accept4(listener->sockets[1], NULL, NULL, SOCK_CLOEXEC);
		if (connection < 0)
			break;
		// A brief process can send its packet and be gone between the first two of these. Asking who is silent
		// is slow, and a few strangers crowd no one out.
		bool is_done = receive(listener, connection);
		bool is_stranger =
		    !is_done && listener->connections.count >= FEW_SILENT_CONNECTIONS && !is_from_within(connection);
		if (is_stranger)
			receive(listener, connection);
		if (is_done || is_stranger)
			close(connection);
		else
			wait_for_packet(listener, connection);
	}
}

void listener_serve(struct listener *listener, struct collector *collector)
{
	listener->collector = collector;
	collector_fetch_files_by(collector, receive_all, listener);
}

static struct channel *map_channel(int memory)
{
	struct stat status;
	// A file that could shrink would let the program kill the collector with SIGBUS.
	int seals = memory < 0 ? -1 : fcntl(memory, F_GET_SEALS);
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &status) ||
	    status.st_size != sizeof(struct channel))
		return NULL;
	void *channel = mmap(NULL, sizeof(struct channel), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	return channel == MAP_FAILED ? NULL : channel;
}

static void greet(struct listener *listener, const struct hello *hello)
{
	const struct link_packet *packet = &hello->packet;
	struct channel *channel = map_channel(hello->memory);
	if (hello->memory >= 0)
		close(hello->memory);
	if (!channel) {
		collector_discard_fork(listener->collector, packet->fork_token);
		collector_add_without_agent(listener->collector, hello->pid, packet->name,
		                            *packet->failure ? packet->failure
		                                             : "sonde ran out of descriptors or memory");
		return;
	}
	collector_add_process(listener->collector,
	                      &(struct process_start){hello->pid, packet->name, packet->time, packet->fork_token,
	                                              channel, packet->pid != (uint32_t)hello->pid,
	                                              packet->cpu_time});
	if (map_get(&listener->pidfds, (uint64_t)hello->pid, 0))
		return;
	// Where this fails, the collector finds out a little later for itself.
	int pidfd = (int)syscall(SYS_pidfd_open, hello->pid, 0);
	if (pidfd >= 0) {
		map_put(&listener->pidfds, (uint64_t)hello->pid, 0, (uint64_t)pidfd + 1);
		watch(listener, pidfd, hello->pid);
	}
}

static void greet_all(struct listener *listener)
{
	receive_all(listener);
	// Greeting may queue more.
	for (size_t i = 0; i < listener->hellos.count; i++) {
		struct hello hello = listener->hellos.items[i];
		greet(listener, &hello);
	}
	listener->hellos.count = 0;
}

// Each process of a build would wake the collector three or four times, with cold caches.
static bool gathers_news(struct listener *listener, uint64_t now)
{
	return listener->crowd >= SMALLEST_CROWD && now < listener->last_hello + CROWD_GAP &&
	       collector_can_put_off_news(listener->collector);
}

unsigned listener_wait(struct listener *listener, uint64_t deadline, const int others[2])
{
	uint64_t now = clock_now(), time = listener->hellos.count ? 0 : saturating_sub(deadline, now);
	bool gathers = gathers_news(listener, now);
	struct timespec timeout = ns_to_timespec(gathers ? min_u64(time, listener->longest_delay) : time);
	struct pollfd descriptors[] = {
	    {others[0], POLLIN, 0}, {others[1], POLLIN, 0}, {gathers ? -1 : listener->events, POLLIN, 0}};
	ppoll(descriptors, COUNT_OF(descriptors), &timeout, NULL);
	listener->is_quiet = !gathers && !descriptors[2].revents;
	return (descriptors[0].revents != 0) | (unsigned)(descriptors[1].revents != 0) << 1;
}

void listener_pass_on(struct listener *listener)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count = listener->is_quiet ? 0 : epoll_wait(listener->events, events, EVENTS_AT_ONCE, 0);
	listener->is_quiet = false;
	// Whatever a process sent, it sent before it ended.
	if (count > 0 || listener->hellos.count)
		greet_all(listener);
	for (int i = 0; i < count; i++) {
		uint32_t pid = events[i].data.u32;
		if (!pid)
			continue;
		close((int)map_get(&listener->pidfds, pid, 0) - 1);
		map_remove(&listener->pidfds, pid, 0);
		collector_end_process(listener->collector, (int)pid);
	}
}

void listener_close(struct listener *listener)
{
	array_each (connection, &listener->connections)
		close(*connection);
	array_each (hello, &listener->hellos)
		close(hello->memory);
	map_each (entry, &listener->pidfds)
		close((int)entry->value - 1);
	struct sockaddr_un address;
	link_address(listener->random[0], true, &address);
	if (listener->sockets[1] >= 0)
		unlink(address.sun_path);
	for (size_t i = 0; i < COUNT_OF(listener->sockets); i++)
		if (listener->sockets[i] >= 0)
			close(listener->sockets[i]);
	if (listener->events >= 0)
		close(listener->events);
	array_free(&listener->connections);
	array_free(&listener->hellos);
	map_free(&listener->pidfds);
	free(listener);
}
