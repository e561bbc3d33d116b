// Where each release of Go keeps what is read of a goroutine, its runtime.g, on a 64-bit CPU.
#pragma once

#include <stdint.h>

struct go_layout {
	unsigned minor; // as in Go 1.MINOR
	uint16_t stack_low, stack_high;
	uint16_t thread;                   // m, while it is on one
	uint16_t saved_sp, saved_pc, self; // in sched
	uint16_t status, id, reason;
	uint16_t turn;             // trackingSeq, a byte that counts the times that it has stopped running
	uint32_t waiting, scanned; // a status, and a bit of it
};

// It ends with a zeroed one.
extern const struct go_layout go_layouts[];
