#include "writer/mlpd/decoder.h"

#include "base/text.h"
#include "writer/mlpd/format.h"
#include "writer/vocabulary.h"

enum { LARGEST_BUFFER = 256 << 20, LONGEST_HEADER_STRING = 64 << 10 };

bool mlpd_decode_header(struct input *input, struct mlpd_header *header, struct error *error)
{
	enum { FIXED_PART = 64 };
	struct cursor bytes = input_peek(input, FIXED_PART + 3 * (4 + LONGEST_HEADER_STRING));
	size_t available = bytes.left;
	cursor_take(&bytes, 4);
	header->major = cursor_byte(&bytes);
	header->minor = cursor_byte(&bytes);
	header->version = cursor_byte(&bytes);
	cursor_byte(&bytes);
	header->date = cursor_fixed(&bytes, 8) * MILLISECOND;
	cursor_take(&bytes, header->major >= 3 ? 8 : 0);
	header->clock_cost = cursor_fixed(&bytes, 4);
	cursor_take(&bytes, 4);
	header->pid = cursor_fixed(&bytes, 4);
	header->port = cursor_fixed(&bytes, 2);
	char **texts[] = {&header->options, &header->architecture, &header->system};
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct cursor text = cursor_take(&bytes, cursor_fixed(&bytes, 4));
		text_make_printable(*texts[i] = must_strndup(cursor_string(&text), LONGEST_NAME));
	}
	if (bytes.overrun)
		return fail(error, "its header is cut short or damaged; record it again");
	input_skip(input, available - bytes.left);
	return (header->version >= MLPD_OLDEST_VERSION && header->version <= MLPD_DATA_VERSION) ||
	       fail(error,
	            "it has data version %u, and sonde reads %d to %d; use the mprof-report of the Mono that wrote "
	            "it",
	            header->version, MLPD_OLDEST_VERSION, MLPD_DATA_VERSION);
}

bool mlpd_decode_buffer(struct input *input, struct mlpd_buffer *buffer, struct event_bases *bases,
                        struct log_loss *loss)
{
	bool is_lost = false;
	struct cursor header;
	while ((header = input_peek(input, MLPD_BUFFER_HEADER_SIZE)).left == MLPD_BUFFER_HEADER_SIZE) {
		uint64_t magic = cursor_fixed(&header, 4), size = cursor_fixed(&header, 4);
		if (magic != MLPD_BUFFER_MAGIC || size > LARGEST_BUFFER) {
			loss->damaged_chunks += !is_lost;
			is_lost = true;
			input_skip(input, 1);
			continue;
		}
		bases->time = cursor_fixed(&header, 8);
		bases->pointer = cursor_fixed(&header, 8);
		bases->object = cursor_fixed(&header, 8);
		buffer->thread = cursor_fixed(&header, 8);
		bases->method = cursor_fixed(&header, 8);
		input_skip(input, MLPD_BUFFER_HEADER_SIZE);
		buffer->events = input_peek(input, size);
		input_skip(input, buffer->events.left);
		loss->is_cut = buffer->events.left < size;
		return !loss->is_cut;
	}
	loss->is_cut = header.left && !is_lost;
	return false;
}
