// Waits on one descriptor, or on any of a set. Of a large set, only the first are read.
#include <poll.h>
#include <stdio.h>
#include <sys/select.h>

#include "base/system/files.h"
#include "sampler/causes/state.h"
#include "sampler/target/target.h"

// A new wait is described again for this long, while a new connection is accepted and handed on.
#define SETTLING_TIME (20 * MILLISECOND)
// Listing an epoll set takes its lock, so the list is kept for this many times as long as that took.
enum { EPOLL_LIST_KEPT_FOR = 200 };

struct descriptor_set {
	struct pollfd items[MOST_DESCRIPTORS];
	size_t count;
	bool has_more, is_unreadable;
	uint64_t good_until;
};

static void set_add(struct descriptor_set *set, int descriptor, unsigned events)
{
	if (set->count == MOST_DESCRIPTORS)
		set->has_more = true;
	else if (descriptor >= 0)
		set->items[set->count++] = (struct pollfd){descriptor, (short)events};
}

// A shell that waits for its command has the command's descriptors too, but uses none.
static bool only_waits_for_child(const struct causes *causes, int pid)
{
	const struct process *process = collector_find_process(causes->collector, pid);
	bool does = process && process->threads.count == 1;
	if (does)
		map_each (entry, &process->threads) {
			const struct wait_cause *cause = ((struct thread *)entry->value)->wait;
			does = cause && cause->wait.object == OBJECT_CHILD;
		}
	return does;
}

// The one process that can end a wait on the endpoint, or 0.
static int sole_peer(const struct causes *causes, const struct endpoint *endpoint, bool *is_only_opener)
{
	const struct openers *ends = &endpoint->other_ends;
	int peer = 0;
	*is_only_opener = true;
	for (size_t i = 0; i < ends->count; i++)
		*is_only_opener &= ends->items[i].pid == ends->items[0].pid;
	if (!ends->count || ends->is_partial || endpoint->is_stale)
		return 0;
	for (size_t i = 0; i < ends->count; i++) {
		int pid = ends->items[i].pid;
		if (!*is_only_opener && only_waits_for_child(causes, pid))
			continue;
		if (peer && peer != pid)
			return 0;
		peer = pid;
	}
	return peer;
}

static void watch_other_ends(struct causes *causes, struct wait_cause *cause, const struct endpoint *endpoint,
                             unsigned events)
{
	for (size_t i = 0; i < endpoint->other_ends.count; i++) {
		const struct opener *end = &endpoint->other_ends.items[i];
		if (events & POLLIN)
			wakers_watch(causes, cause, end->pid, waker_key_of_descriptor(end->descriptor, true));
		if (events & POLLOUT)
			wakers_watch(causes, cause, end->pid, waker_key_of_descriptor(end->descriptor, false));
	}
	bool has_ends = endpoint->object == OBJECT_PIPE || endpoint->object == OBJECT_SOCKET;
	cause->wait.objects |= endpoint->kind;
	cause->is_incomplete |= has_ends && (!endpoint->searched_at || endpoint->is_stale ||
	                                     endpoint->last_used - endpoint->first_seen < SETTLING_TIME);
}

// Returns whether a single process has the other end.
static bool describe_one(struct causes *causes, struct thread *thread, struct wait_cause *cause, int descriptor,
                         unsigned events)
{
	const struct endpoint *endpoint = endpoint_of(causes, thread, descriptor);
	bool is_only_opener;
	int peer = sole_peer(causes, endpoint, &is_only_opener);
	// It may have been closed since the wait began.
	if (!endpoint->kind)
		return false;
	cause->wait.object = endpoint->object;
	memcpy(cause->name, endpoint->name, sizeof cause->name);
	watch_other_ends(causes, cause, endpoint, events);
	cause->wait.other =
	    peer ? party_of_process(RELATION_PEER, causes->collector, peer) : (struct wait_party){0};
	return peer && is_only_opener;
}

void describe_reading(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	describe_one(causes, thread, cause, (int)cause->call.arguments[0], POLLIN);
}

// Two processes that read from each other may both just be idle. One that cannot write to a pipe is stuck,
// unless that is a FIFO, which anyone can still open.
void describe_writing(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	cause->needs_other = describe_one(causes, thread, cause, (int)cause->call.arguments[0], POLLOUT) &&
	                     cause->wait.object == OBJECT_PIPE && *cause->name != '/';
}

// Several alike are named once, with their number.
static void name_set(struct wait_cause *cause, const struct endpoint *const *endpoints,
                     const struct descriptor_set *set)
{
	static const enum wait_object order[] = {OBJECT_SOCKET, OBJECT_LISTENER, OBJECT_PIPE,
	                                         OBJECT_DEVICE, OBJECT_FILE,     OBJECT_EVENT};
	FILE *name = fmemopen(cause->name, sizeof cause->name - 1, "w");
	for (size_t kind = 0; name && kind < COUNT_OF(order); kind++) {
		for (size_t i = 0; i < set->count; i++) {
			size_t earlier = 0, alike = 0;
			for (size_t j = 0; j < set->count && endpoints[i]->object == order[kind]; j++) {
				bool is_alike =
				    endpoints[j]->object == order[kind] && strcmp(endpoints[i]->name, endpoints[j]->name) == 0;
				alike += is_alike;
				earlier += is_alike && j < i;
			}
			if (!alike || earlier)
				continue;
			const char *noun = noun_before_name(order[kind], endpoints[i]->name);
			fprintf(name, "%s%s%s%s", ftell(name) ? ", " : "", noun, *noun && *endpoints[i]->name ? " " : "",
			        endpoints[i]->name);
			if (alike > 1)
				fprintf(name, " (%zu)", alike);
		}
	}
	if (name) {
		fputs(set->has_more ? ", and more" : "", name);
		fclose(name);
	}
}

static void describe_set(struct causes *causes, struct thread *thread, struct wait_cause *cause,
                         const struct descriptor_set *set)
{
	const struct endpoint *endpoints[MOST_DESCRIPTORS];
	if (set->count < 2) {
		if (set->count)
			describe_one(causes, thread, cause, set->items[0].fd, (unsigned)set->items[0].events);
		else if (!set->is_unreadable)
			cause->wait.objects = WAIT_ON_TIMER;
		return;
	}
	for (size_t i = 0; i < set->count; i++) {
		endpoints[i] = endpoint_of(causes, thread, set->items[i].fd);
		watch_other_ends(causes, cause, endpoints[i], (unsigned)set->items[i].events);
	}
	cause->wait.object = OBJECT_DESCRIPTORS;
	name_set(cause, endpoints, set);
}

// Either its input or its output may be what it waits on.
void describe_splice(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	struct descriptor_set set = {0};
	set_add(&set, (int)cause->call.arguments[0], POLLIN);
	set_add(&set, (int)cause->call.arguments[strcmp(cause->wait.call, "tee") == 0 ? 1 : 2], POLLOUT);
	describe_set(causes, thread, cause, &set);
}

void describe_poll(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	struct pollfd asked[MOST_DESCRIPTORS + 1];
	size_t wanted = min_u64(cause->call.arguments[1], COUNT_OF(asked)) * sizeof *asked;
	size_t size = target_read_memory(thread->task, cause->call.arguments[0], asked, wanted);
	struct descriptor_set set = {.is_unreadable = size < wanted};
	for (size_t i = 0; i < size / sizeof *asked; i++)
		set_add(&set, asked[i].fd, (unsigned)asked[i].events);
	describe_set(causes, thread, cause, &set);
}

void describe_select(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	static const unsigned events[] = {POLLIN, POLLOUT, POLLPRI};
	const uint64_t *arguments = cause->call.arguments;
	struct descriptor_set set = {0};
	uint8_t bits[COUNT_OF(events)][FD_SETSIZE / 8] = {{0}};
	size_t count = min_u64((uint32_t)arguments[0], FD_SETSIZE);
	for (size_t i = 0; i < COUNT_OF(events); i++)
		set.is_unreadable |=
		    arguments[i + 1] && !thread_read_memory(thread, arguments[i + 1], bits[i], (count + 7) / 8);
	for (size_t descriptor = 0; descriptor < count; descriptor++) {
		unsigned wanted = 0;
		for (size_t i = 0; i < COUNT_OF(events); i++)
			wanted |= bits[i][descriptor / 8] >> descriptor % 8 & 1 ? events[i] : 0;
		if (wanted)
			set_add(&set, (int)descriptor, wanted);
	}
	describe_set(causes, thread, cause, &set);
}

static void list_epoll(struct descriptor_set *set, const struct thread *thread, int descriptor)
{
	char listing[(MOST_DESCRIPTORS + 3) * 100];
	uint64_t start = clock_now();
	*set =
	    (struct descriptor_set){.is_unreadable = !read_small_file(listing, sizeof listing, "/proc/%d/fdinfo/%d",
	                                                              thread->task, descriptor)};
	for (char *at = listing, *events; (at = strstr(at, "tfd:")) && (events = strstr(at, "events:"));
	     at = events)
		set_add(set, (int)strtol(at + strlen("tfd:"), NULL, 10),
		        (unsigned)strtoul(events + strlen("events:"), NULL, 16));
	set->good_until = start + (clock_now() - start) * EPOLL_LIST_KEPT_FOR;
}

void describe_epoll(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	int descriptor = (int)cause->call.arguments[0];
	struct descriptor_set *set =
	    map_get_pointer(&causes->descriptor_sets, thread->process->id, (uint64_t)descriptor);
	if (!set)
		map_put_pointer(&causes->descriptor_sets, thread->process->id, (uint64_t)descriptor,
		                set = must_new(struct descriptor_set));
	if (clock_now() >= set->good_until)
		list_epoll(set, thread, descriptor);
	describe_set(causes, thread, cause, set);
}
