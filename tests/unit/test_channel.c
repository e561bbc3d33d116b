#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "base/random.h"
#include "sampler/protocol/channel.h"
#include "tests/unit/unit.h"

enum { WRITERS = 3, EACH = 4000 };

static struct channel *channel;
static uint64_t next_of[WRITERS], received;

static int set_up(void)
{
	channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(next_of, 0, sizeof next_of);
	received = 0;
	return channel != MAP_FAILED;
}

// Every byte after the header has its lowest bit set, so that a stale one would pass for a ready message.
static struct message *fill(uint32_t writer, uint64_t number, size_t size)
{
	struct message *message;
	while (!(message = channel_reserve(channel, sizeof *message + size, CHANNEL_SIZE)))
		sched_yield();
	message->type = MESSAGE_SAMPLE;
	message->tid = writer;
	message->time = number;
	message->notices_lost = (uint32_t)size;
	memset(message + 1, (int)(number | 1), size);
	return message;
}

static void *write_all(void *argument)
{
	uint64_t seed = (uintptr_t)argument;
	for (uint64_t i = 0; i < EACH; i++)
		channel_commit(fill((uint32_t)(uintptr_t)argument, i, 1 + random_below(&seed, 40000)));
	return NULL;
}

static void check(UNUSED void *context, const struct message *message, size_t size)
{
	if (message->type == MESSAGE_PADDING)
		return;
	assert_int_equal(message->time, next_of[message->tid]++);
	assert_true(sizeof *message + message->notices_lost <= size);
	assert_int_equal(((const uint8_t *)(message + 1))[message->notices_lost - 1], (uint8_t)(message->time | 1));
	received++;
}

TEST(many_writers_lose_nothing)
{
	pthread_t threads[WRITERS];
	assert_true(set_up());
	for (uintptr_t i = 0; i < WRITERS; i++)
		pthread_create(&threads[i], NULL, write_all, (void *)i);
	while (received < (uint64_t)WRITERS * EACH)
		channel_drain(channel, false, check, NULL);
	for (int i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(channel_head(channel->ends), channel_tail(channel->ends));
}

TEST(messages_behind_a_killed_writer_are_recovered)
{
	assert_true(set_up());
	fill(1, 0, 1000);
	channel_commit(fill(0, 0, 1000));
	// This one dies before it has written its size.
	channel_reserve(channel, 3000, CHANNEL_SIZE)->size = 0;
	channel_commit(fill(0, 1, 1000));
	channel_drain(channel, false, check, NULL);
	assert_int_equal(received, 0);
	assert_int_equal(channel_drain(channel, true, check, NULL).unfinished, 1);
	assert_int_equal(received, 2);
}

TEST(a_full_ring_refuses)
{
	assert_true(set_up());
	for (size_t i = 0; i < CHANNEL_SHARE_OF_SAMPLES / MIB; i++)
		assert_non_null(channel_reserve(channel, MIB, CHANNEL_SHARE_OF_SAMPLES));
	assert_null(channel_reserve(channel, 1, CHANNEL_SHARE_OF_SAMPLES));
	assert_non_null(channel_reserve(channel, 1, CHANNEL_SIZE));
}

RUN_TESTS(T(many_writers_lose_nothing), T(messages_behind_a_killed_writer_are_recovered),
          T(a_full_ring_refuses))
