// Both readers of JIT files, each given the input in two pieces, and the source map's.
#include "tests/fuzz/fuzz.h"
#include "unwind/code.h"
#include "unwind/jit_files/jit_readers.h"

static void find_lines(struct cursor map)
{
	source_places_t places = {0};
	source_map_find(map, 5, &places);
	array_each (place, &places)
		if (strlen(place->file) > map.left || strlen(place->function) > map.left)
			abort();
	array_free(&places);
}

static void take(void *count, const struct jit_event *event)
{
	++*(uint64_t *)count;
	if (!event->code.size || event->code.start + event->code.size < event->code.start)
		abort();
	if (event->moved_from)
		return;
	struct code *code = code_from_generated(&event->code);
	code_rule(code, code->size / 2, code->size % 2);
	find_lines(cursor_over(code->source_map, code->source_map_size));
	code_release(code);
}

static uint64_t count_events(size_t (*read)(struct jit_reader *, struct cursor), const uint8_t *data,
                             size_t size, size_t first)
{
	uint64_t count = 0;
	struct jit_reader reader = {take, &count};
	size_t done = read(&reader, cursor_over(data, first));
	read(&reader, cursor_over(data + done, size - done));
	jit_reader_free(&reader);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (count_events(perf_map_read, data, size, size / 3) != count_events(perf_map_read, data, size, size) ||
	    count_events(jitdump_read, data, size, size / 3) != count_events(jitdump_read, data, size, size))
		abort();
	find_lines(cursor_over(data, size));
	return 0;
}
