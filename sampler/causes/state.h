// What the files of this folder share.
#pragma once

#include "sampler/causes/causes.h"
#include "sampler/pipeline/state.h"

enum { MOST_DESCRIPTORS = 16 };

struct open_file {
	int pid, descriptor;
	uint32_t next; // the position of the one before with the same link, or 0
};

// Which processes have which files, pipes and sockets open.
struct open_files {
	ARRAY(struct open_file) list;
	struct map latest; // from a descriptor's link in /proc to a position in the list
	uint64_t time;
	uint32_t last_process_id; // of the collector, at that time
	bool is_partial;
};

struct socket_facts {
	uint64_t peer_inode; // 0 unless the peer is on this machine
	bool is_listening;
	char name[160];
};

struct causes {
	struct {
		const struct process *process;
		uint64_t address;
		struct wait_party holder;
	} last_lock; // whose holder was read in this round of polls
	struct collector *collector;
	int64_t search_time_left;
	uint64_t search_time_earned_at, search_began;
	struct open_files of_recording, of_others;
	struct map endpoints, descriptor_sets, networks, roles, lock_names;
	uint64_t swept_at;
};

// searches.c. Reading whole tables of the kernel's is limited to a small part of the time.
bool search_may_begin(struct causes *causes);
void search_end(struct causes *causes);

// The descriptors with this link in the processes of the recording, or else in the others. `except` is left
// out, and if that only reads or only writes, so are the others that do the same. Fails if the search has to be
// put off.
bool openers_find(struct causes *causes, const char *link, bool of_others, struct opener except,
                  struct openers *found);
// Reads a descriptor's link, which is "" on failure.
void read_descriptor_link(int tid, int descriptor, char *link, size_t size);
void open_files_free(struct open_files *files);

// sockets.c. Fails if the search has to be put off.
bool socket_look_up(struct causes *causes, int tid, int descriptor, uint64_t inode, struct socket_facts *facts);
void networks_free(struct causes *causes);

// endpoints.c: one open file, pipe or socket, as the waiting process has it.
struct endpoint {
	unsigned kind; // a WAIT_ON_ bit, or 0
	enum wait_object object;
	char name[LONGEST_OBJECT_NAME];
	struct openers other_ends;
	bool is_stale; // those may have changed, and the search has been put off
	uint64_t peer_inode;
	uint64_t first_seen, searched_at, last_used;
	uint32_t last_process_id; // of the collector, at that search
};

// Valid until the next sweep.
const struct endpoint *endpoint_of(struct causes *causes, struct thread *thread, int descriptor);

// descriptors.c. Each takes the descriptors from the call's arguments.
typedef void describer(struct causes *causes, struct thread *thread, struct wait_cause *cause);
describer describe_reading, describe_writing, describe_splice, describe_poll, describe_select, describe_epoll;

// file_locks.c
describer describe_flock, describe_fcntl;

// futexes.c
void describe_futex(struct causes *causes, const struct blocked_thread *blocked, struct wait_cause *cause);

// children.c
describer describe_wait4, describe_waitid, describe_vfork;
// Brings the list of the process's children up to date.
void children_note(struct causes *causes, struct thread *thread, struct wait_cause *cause);
// The one of those that has ended since: 0 for none, and -1 if that cannot be told.
int children_find_ended(const struct wait_cause *cause);

// wakers.c
void wakers_watch(struct causes *causes, struct wait_cause *cause, int pid, uint64_t key);
// A thread that has woken anyone since the last call.
struct wait_party wakers_take(struct causes *causes, const struct thread *waiter, struct wait_cause *cause);
void wakers_unwatch(struct causes *causes, struct wait_cause *cause);
// The first thread of another process that has sent the waiter's a signal during the wait.
struct wait_party wakers_find_signaller(struct causes *causes, struct thread *waiter,
                                        const struct wait_cause *cause);
