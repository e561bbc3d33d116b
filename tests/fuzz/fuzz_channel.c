// A collector whose one process has this input in its channel. The first byte chooses the mode, the dialect and
// the heap's interval. Each message is a byte of type, a byte of size in cells, and as much of its content as
// the input has left.
#include <sys/mman.h>
#include <unistd.h>

#include "base/containers/cursor.h"
#include "sampler/collector.h"
#include "tests/fuzz/fuzz.h"

enum { SHARED_WORDS = 16, MOST_CELLS = 4 };

static void fill(struct channel *channel, struct cursor input)
{
	struct cursor counts = cursor_take(&input, min_u64(input.left, SHARED_WORDS * sizeof(uint64_t)));
	while (input.left > 2) {
		uint32_t type = cursor_byte(&input) % 32;
		size_t size = (size_t)(1 + cursor_byte(&input) % MOST_CELLS) * CHANNEL_CELL,
		       start = offsetof(struct message, tid);
		struct cursor content = cursor_take(&input, min_u64(input.left, size - start));
		struct message *message = channel_reserve(channel, size, CHANNEL_SIZE);
		if (!message)
			break;
		message->type = type;
		memcpy((uint8_t *)message + start, content.at, content.left);
		channel_commit(message);
	}
	if (counts.left)
		memcpy(&channel->samples_waiting, counts.at, counts.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error error;
	struct cursor input = cursor_over(data, size);
	struct options options = options_default();
	uint8_t choice = cursor_byte(&input);
	options.mode = choice & 1 ? MODE_WALL : MODE_CPU;
	options.heap_interval = (choice & 6) == 4 ? 1 + (choice >> 4) * 1000u : 0;
	struct collector *collector =
	    collector_create(&(struct collector_setup){.options = &options,
	                                               .output = output_to_file("/dev/null", &error),
	                                               .dialect = choice & 2 ? DIALECT_MLPD : DIALECT_SONDE,
	                                               .pid = getpid(),
	                                               .command = "",
	                                               .engine = "",
	                                               .option_text = ""});
	struct channel *channel =
	    mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	collector_add_process(collector, &(struct process_start){getpid(), "fuzz", clock_now(), 0, channel});
	fill(channel, input);
	collector_step(collector);
	// Now the head and the tail are the input's too.
	memcpy(&channel->ends, data, min_u64(size, sizeof channel->ends));
	collector_end_process(collector, getpid());
	collector_finish(collector, 0);
	return 0;
}
