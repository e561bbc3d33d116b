// Runs in the signal handler.
#include "sampler/protocol/channel.h"

static struct message *message_at(struct channel *channel, uint32_t position)
{
	return (struct message *)(channel->buffer + position % CHANNEL_SIZE);
}

struct message *channel_reserve(struct channel *channel, size_t size, uint32_t limit)
{
	if (size > CHANNEL_SIZE / 2)
		return NULL;
	uint32_t cells = (uint32_t)round_up(size, CHANNEL_CELL), head, padding;
	uint64_t ends = atomic_load(&channel->ends);
	do {
		head = channel_head(ends);
		uint32_t until_wrap = CHANNEL_SIZE - head % CHANNEL_SIZE;
		padding = cells > until_wrap ? until_wrap : 0;
		if ((uint64_t)(head - channel_tail(ends)) + padding + cells > limit)
			return NULL;
	} while (!atomic_compare_exchange_weak(&channel->ends, &ends,
	                                       channel_ends(head + padding + cells, channel_tail(ends))));

	if (padding) {
		message_at(channel, head)->type = MESSAGE_PADDING;
		atomic_store_explicit(&message_at(channel, head)->size, padding | MESSAGE_READY, memory_order_release);
	}
	struct message *message = message_at(channel, head + padding);
	atomic_store_explicit(&message->size, cells, memory_order_relaxed);
	// If the process is killed from here on, the reader knows how much to skip.
	atomic_signal_fence(memory_order_seq_cst);
	message->notices_lost = (uint32_t)atomic_load_explicit(&channel->notices_lost, memory_order_relaxed);
	return message;
}

void channel_commit(struct message *message)
{
	uint32_t size = atomic_load_explicit(&message->size, memory_order_relaxed);
	atomic_store_explicit(&message->size, size | MESSAGE_READY, memory_order_release);
}
