// Acts on what one process's agent has put in its channel. The program can write there too, so nothing is
// trusted.
#pragma once

#include "sampler/pipeline/state.h"

// The collector's end of one channel.
struct channel_reader {
	struct process *process;
	bytes_t *notice; // a private copy of the one being read
	uint64_t drained_at, periods_claimed, messages;
	uint32_t lost_before_message;
	ARRAY(char *) notes; // for later logs
	// The channel's counts, as far as they are in the totals.
	uint64_t dropped_by_limit, dropped_when_full, notices_lost, threads_moved_to_tick, cpu_paused, time_on_tick;
};

// For channel_drain, with a channel_reader.
void take_message(void *context, const struct message *message, size_t size);
