// The collector's side of `--heap`. It knows each live sampled block, and logs only their sums by site.
#pragma once

#include "sampler/pipeline/state.h"

// One stack of one thread.
struct heap_site {
	struct text_key key;
	uint32_t id; // in the log; 0 until its stack is known
	uint32_t thread, tid, region;
	uint32_t class_function; // for a runtime's object, or 0
	bool has_changed;
	bool is_sondes_own;
	size_t references;
	struct heap_amount allocated, live; // the first is since it was last logged
	struct walk walk;                   // its own copy, if the log rotates
};

struct heap {
	struct process *process;
	struct map blocks; // by address
	void *mappings;    // a tree of tsearch's
	size_t mapping_count;
	ARRAY(struct heap_site *) sites, changed;
	struct map sites_by_key;
	struct map frame_roles; // by place
	struct heap_site *being_walked, *found;
	size_t sweep_at; // a count of sites
	uint64_t live, logged_peak;
	uint64_t time, logged_at, resident_read_at, resident;
	struct log_heap unlogged_reading; // if it has a time
	uint32_t hooks;                   // an enum heap_hooks_state
	bool has_checked_program;
};

// sites.c
// The site of a sample. Its stack may become known only later.
struct heap_site *sites_find(struct heap *heap, struct thread *thread, struct observation *seen,
                             const char *class_name);
void sites_take_walk(struct heap *heap, struct thread *thread, const struct observation *seen,
                     struct walk *walk);
// Each holds or drops a reference too.
void site_allocate(struct heap *heap, struct heap_site *site, struct heap_amount amount);
void site_release(struct heap *heap, struct heap_site *site, struct heap_amount amount);
// Logs those that have changed. The count of uses is filled in.
void sites_log(struct heap *heap, struct log_heap record);
// For a new log.
void sites_define_again(struct heap *heap);
void sites_free(struct heap *heap);

// mappings.c. `site` is NULL unless the event is a sample, and `amount` is then what it stands for.
void mappings_apply(struct heap *heap, const struct heap_event *event, struct heap_site *site,
                    struct heap_amount amount);
void mappings_free(struct heap *heap);

// unseen.c. These say in the log which of a process's memory the hooks cannot see.
void unseen_check_program(struct heap *heap);
void unseen_check_hooks(const struct heap *heap);
