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
};

void screen_draw(struct screen *screen);
// Returns false for the key that quits.
bool screen_press(struct screen *screen, int key);
