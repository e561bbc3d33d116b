#include "sampler/protocol/channel.h"

static struct message *cell_at(struct channel *channel, uint32_t position)
{
	return (struct message *)(channel->buffer +
	                          (size_t)(position % CHANNEL_SIZE / CHANNEL_CELL) * CHANNEL_CELL);
}

static void release_up_to(struct channel *channel, uint32_t tail)
{
	uint64_t ends = atomic_load(&channel->ends);
	while (!atomic_compare_exchange_weak(&channel->ends, &ends, channel_ends(channel_head(ends), tail)))
		;
}

// Another CPU has written it. Asking for all of a small one at once spares a wait at every frame.
static void prefetch(const struct message *message, size_t size)
{
	enum { CACHE_LINE = 64, MOST = 8 << 10 };
	for (size_t at = 0; at < min_u64(size + CHANNEL_CELL, MOST); at += CACHE_LINE)
		__builtin_prefetch((const uint8_t *)message + at);
}

struct drained channel_drain(struct channel *channel, bool writers_are_gone, message_visitor *visit,
                             void *context)
{
	enum { RELEASE_STEP = 256 << 10 };
	uint64_t ends = atomic_load(&channel->ends);
	uint32_t head = channel_head(ends), tail = channel_tail(ends), released = tail, samples = 0;
	struct drained drained = {.bytes = head - tail};
	if (!drained.bytes || drained.bytes > CHANNEL_SIZE || (head | tail) % CHANNEL_CELL)
		return (struct drained){0};
	while (tail != head) {
		struct message *message = cell_at(channel, tail);
		uint32_t word = atomic_load_explicit(&message->size, memory_order_acquire),
		         size = word & ~(CHANNEL_CELL - 1u);
		bool fits = size && size <= head - tail && size <= CHANNEL_SIZE - tail % CHANNEL_SIZE;
		if (fits && (word & MESSAGE_READY)) {
			samples += message->type == MESSAGE_SAMPLE;
			prefetch(message, size);
			visit(context, message, size);
		} else if (writers_are_gone) {
			drained.unfinished += fits;
			size = fits ? size : CHANNEL_CELL;
		} else {
			drained.is_held_up = true;
			break;
		}
		for (uint32_t end = tail + size; tail != end; tail += CHANNEL_CELL)
			atomic_store_explicit(&cell_at(channel, tail)->size, 0, memory_order_relaxed);
		if (tail - released >= RELEASE_STEP) {
			channel->samples_waiting -= samples;
			samples = 0;
			release_up_to(channel, released = tail);
		}
	}
	channel->samples_waiting -= samples;
	uint64_t caught_up = channel_ends(tail, released);
	if (!atomic_compare_exchange_strong(&channel->ends, &caught_up, 0))
		release_up_to(channel, tail);
	return drained;
}
