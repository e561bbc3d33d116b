// What `sonde top` draws, and what its keys do.
#pragma once

#include "report/analysis/tables.h"

struct screen {
	struct profile *profile; // of the last few seconds, or NULL
	uint64_t span;           // how long those are
	bool is_paused, is_over;
	enum { PAGE_FUNCTIONS, PAGE_THREADS, PAGE_CALLERS } page;
	enum table_order order;
	uint32_t thread; // 0 for all
	// By name, since functions get new numbers with each profile.
	char *function;
	size_t row; // that is selected
	// The first profile that is mostly managed code settles it, unless the user has.
	enum { FRAMES_UNDECIDED, FRAMES_MANAGED, FRAMES_ALL } frames;
	uint32_t *whole_nodes; // by row, while the profile's rows have those without native frames
};

// Takes over the profile, which may be NULL, and frees the one before.
void screen_set_profile(struct screen *screen, struct profile *profile);
void screen_draw(struct screen *screen);
// Returns false for the key that quits.
bool screen_press(struct screen *screen, int key);
