// From the other side of a wait to the threads of the profile, and to words.
#pragma once

#include "report/model/profile.h"

struct party_thread {
	uint64_t key; // its pid and tid
	uint32_t thread;
};

typedef ARRAY(struct party_thread) party_index_t;

party_index_t party_index_of(const struct profile *profile);

// An exec or a reused id gives one tid several threads. A party without a tid has all of its process's.
struct party_threads {
	const struct party_thread *first, *end;
};

struct party_threads party_threads(const party_index_t *index, const struct wait_party *party);

// The caller frees each of these texts.
// As in "worker (tid 12)", or for the first thread of a process, "make (pid 11)".
char *describe_thread(const struct profile *profile, uint32_t index);
char *describe_party(const struct profile *profile, const party_index_t *index, const struct wait_party *party);
// As in "mutex table_lock", or "" if nothing is known.
char *describe_object(const struct log_wait *wait);
