// What a descriptor stands for, and who has its other end. Finding that is costly, so it is remembered. It is
// checked again often while the descriptor is new, since then it is being passed around.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sampler/causes/state.h"

#define SHORTEST_TRUST (2 * MILLISECOND)
#define LONGEST_TRUST (10 * SECOND)

static void classify(struct endpoint *endpoint, const char *path, const char *link)
{
	struct statx cached = {0};
	const char *anonymous = text_after(link, "anon_inode:");
	snprintf(endpoint->name, sizeof endpoint->name, "%s", link);
	if (text_starts_with(link, "socket:")) {
		*endpoint = (struct endpoint){WAIT_ON_SOCKET, OBJECT_SOCKET};
	} else if (text_starts_with(link, "pipe:")) {
		*endpoint = (struct endpoint){WAIT_ON_PIPE, OBJECT_PIPE};
		snprintf(endpoint->name, sizeof endpoint->name, "#%.*s", (int)strspn(link + 6, "0123456789"), link + 6);
	} else if (*link != '/') {
		endpoint->kind = strstr(link, "timerfd")    ? WAIT_ON_TIMER
		                 : strstr(link, "pidfd")    ? WAIT_ON_CHILD
		                 : strstr(link, "signalfd") ? WAIT_ON_SIGNAL
		                                            : WAIT_ON_EVENT;
		endpoint->object = OBJECT_EVENT;
		if (anonymous)
			snprintf(endpoint->name, sizeof endpoint->name, "%.*s",
			         (int)strcspn(anonymous, "]") - (*anonymous == '['), anonymous + (*anonymous == '['));
		// The thread may be stuck on this very file system, which must not be asked again.
	} else if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &cached) == 0) {
		endpoint->kind = S_ISFIFO(cached.stx_mode)  ? WAIT_ON_PIPE
		                 : S_ISCHR(cached.stx_mode) ? WAIT_ON_DEVICE
		                                            : WAIT_ON_FILE;
		endpoint->object = S_ISFIFO(cached.stx_mode)  ? OBJECT_PIPE
		                   : S_ISCHR(cached.stx_mode) ? OBJECT_DEVICE
		                                              : OBJECT_FILE;
	}
}

static bool find_other_ends(struct causes *causes, struct endpoint *endpoint, const char *link,
                            struct opener own)
{
	struct openers found, others = {0};
	if (!openers_find(causes, link, false, own, &found))
		return false;
	// A FIFO's openers need not be related. A snapshot lacks a process's relatives, and one more reader among
	// those means that a write is not stuck.
	bool may_be_anywhere = *link == '/' || (own.writes && causes->collector->setup.is_snapshot);
	if (((!found.count && !found.is_partial) || may_be_anywhere) &&
	    !openers_find(causes, link, true, own, &others))
		return false;
	for (size_t i = 0; i < others.count && found.count < MOST_OPENERS; i++)
		found.items[found.count++] = others.items[i];
	found.is_partial |= others.is_partial || found.count == MOST_OPENERS;
	endpoint->other_ends = found;
	return true;
}

static bool search(struct causes *causes, struct thread *thread, int descriptor, const char *path,
                   const char *link, struct endpoint *endpoint)
{
	struct stat status;
	if (endpoint->kind == WAIT_ON_PIPE)
		return lstat(path, &status) ||
		       find_other_ends(causes, endpoint, link,
		                       (struct opener){thread->process->pid, descriptor, status.st_mode & S_IRUSR,
		                                       status.st_mode & S_IWUSR});
	// A connection keeps its addresses, so only the search for its peer's process is ever repeated.
	if (!endpoint->peer_inode) {
		struct socket_facts facts;
		if (!socket_look_up(causes, thread->task, descriptor, strtoull(link + strlen("socket:["), NULL, 10),
		                    &facts))
			return false;
		endpoint->object = facts.is_listening ? OBJECT_LISTENER : OBJECT_SOCKET;
		endpoint->peer_inode = facts.peer_inode;
		snprintf(endpoint->name, sizeof endpoint->name, "%s", facts.name);
	}
	char peer[48];
	snprintf(peer, sizeof peer, "socket:[%" PRIu64 "]", endpoint->peer_inode);
	return !endpoint->peer_inode || find_other_ends(causes, endpoint, peer, (struct opener){0});
}

const struct endpoint *endpoint_of(struct causes *causes, struct thread *thread, int descriptor)
{
	static const struct endpoint unknown;
	char path[64], link[LONGEST_OBJECT_NAME];
	read_descriptor_link(thread->task, descriptor, link, sizeof link);
	if (!*link)
		return &unknown;
	snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->task, descriptor);
	uint64_t now = clock_now();
	struct text_key key = map_key_of_text(link, (uint64_t)thread->process->id << 32 | (uint32_t)descriptor);
	struct endpoint *endpoint = map_get_pointer(&causes->endpoints, key.key, key.subkey);
	if (!endpoint) {
		map_put_pointer(&causes->endpoints, key.key, key.subkey, endpoint = must_new(struct endpoint));
		classify(endpoint, path, link);
		endpoint->first_seen = now;
		// Its own threads write to it.
		if (strcmp(link, "anon_inode:[eventfd]") == 0)
			endpoint->other_ends = (struct openers){{{thread->process->pid, descriptor, true, true}}, 1, true};
	}
	endpoint->last_used = now;
	if (endpoint->object != OBJECT_PIPE && endpoint->object != OBJECT_SOCKET)
		return endpoint;
	// A new process may have inherited the other end.
	bool may_have_moved =
	    endpoint->other_ends.count && endpoint->last_process_id != causes->collector->last_process_id;
	uint64_t trust = min_u64(SHORTEST_TRUST + 2 * saturating_sub(endpoint->searched_at, endpoint->first_seen),
	                         LONGEST_TRUST);
	if (!may_have_moved && now - endpoint->searched_at < trust)
		return endpoint;
	if (search(causes, thread, descriptor, path, link, endpoint)) {
		endpoint->searched_at = now;
		endpoint->last_process_id = causes->collector->last_process_id;
	}
	endpoint->is_stale = may_have_moved && endpoint->searched_at != now;
	return endpoint;
}
