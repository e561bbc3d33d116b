// Unwinding records are passed over: nearly all say only "use the frame pointer", and the code's own
// instructions tell the rest.
#include "unwind/jit_files/jit_readers.h"
#include "unwind/runtime.h"

enum { MAGIC = 0x4a695444, FILE_HEADER_SIZE = 40, RECORD_HEADER_SIZE = 16, FLAG_FOREIGN_CLOCK = 1 };
enum { CODE_LOAD, CODE_MOVE, CODE_DEBUG_INFO };

// The debug record comes before its load.
static bytes_t map_lines(struct cursor record, const struct generated_code *code)
{
	struct source_map_builder builder = {0};
	struct source_place place = {"", "", 0};
	char *storage = NULL;
	uint64_t start = cursor_fixed(&record, 8), last = 0;
	for (uint64_t count = cursor_fixed(&record, 8); count && record.left && start == code->start; count--) {
		uint64_t offset = cursor_fixed(&record, 8) - start;
		place.line = (uint32_t)cursor_fixed(&record, 8); // and the column
		const char *file = cursor_string(&record);
		if (code->runtime->correct_line)
			code->runtime->correct_line(code->name, &offset, &file, &storage);
		place.file = strcmp(file, "\xff") == 0 ? place.file : file;
		if (!record.overrun && offset >= last && offset < code->size)
			source_map_add(&builder, last = offset, &place, 1);
	}
	free(storage);
	return source_map_finish(&builder);
}

static bool take_load(struct jit_reader *reader, struct cursor fields, struct jit_event *event)
{
	struct generated_code *code = &event->code;
	cursor_take(&fields, 16); // pid, tid and another address
	code->start = cursor_fixed(&fields, 8);
	code->size = cursor_fixed(&fields, 8);
	cursor_take(&fields, 8); // its index
	const char *spelt = cursor_string(&fields);
	if (!*spelt || !is_code_range(code->start, code->size))
		return false;
	char *name = runtime_parse_name(spelt, code);
	bytes_t map = map_lines(cursor_over(reader->lines.items, reader->lines.count), code);
	code->bytes = fields.left >= code->size ? fields.at : NULL;
	code->source_map = map.items;
	code->source_map_size = map.count;
	reader->take(reader->context, event);
	reader->lines.count = 0;
	array_free(&map);
	free(name);
	return true;
}

static bool take_move(struct jit_reader *reader, struct cursor fields, struct jit_event *event)
{
	cursor_take(&fields, 16);
	event->moved_from = cursor_fixed(&fields, 8);
	event->code.start = cursor_fixed(&fields, 8);
	event->code.size = cursor_fixed(&fields, 8);
	if (!event->moved_from || !is_code_range(event->code.start, event->code.size))
		return false;
	reader->take(reader->context, event);
	return true;
}

static void take_record(struct jit_reader *reader, struct cursor record)
{
	uint64_t type = cursor_fixed(&record, 4);
	cursor_take(&record, 4);
	uint64_t time = cursor_fixed(&record, 8);
	struct jit_event event = {.time = reader->has_foreign_clock ? 0 : time};
	if (type == CODE_LOAD) {
		reader->malformed += !take_load(reader, record, &event);
	} else if (type == CODE_MOVE) {
		reader->malformed += !take_move(reader, record, &event);
	} else if (type == CODE_DEBUG_INFO) {
		reader->lines.count = 0;
		bytes_append(&reader->lines, record.at, record.left);
	}
}

static void take_header(struct jit_reader *reader, struct cursor header)
{
	uint64_t magic = cursor_fixed(&header, 8) & UINT32_MAX;
	reader->to_skip = cursor_fixed(&header, 4);
	cursor_take(&header, 20);
	reader->has_foreign_clock = cursor_fixed(&header, 8) & FLAG_FOREIGN_CLOCK;
	reader->has_header = true;
	reader->is_out_of_sync = magic != MAGIC || reader->to_skip < FILE_HEADER_SIZE;
	reader->malformed += reader->is_out_of_sync;
}

size_t jitdump_read(struct jit_reader *reader, struct cursor bytes)
{
	size_t all = bytes.left;
	if (!reader->has_header && all >= FILE_HEADER_SIZE)
		take_header(reader, bytes);
	while (reader->has_header && !reader->is_out_of_sync) {
		reader->to_skip -= cursor_take(&bytes, min_u64(reader->to_skip, bytes.left)).left;
		struct cursor header = bytes;
		uint64_t size = cursor_fixed(&header, 8) >> 32;
		if (bytes.left < RECORD_HEADER_SIZE || (size > bytes.left && size <= LARGEST_DUMP_RECORD))
			break;
		// Without a size, there is no finding the next record.
		reader->is_out_of_sync = size < RECORD_HEADER_SIZE;
		if (reader->is_out_of_sync || size > LARGEST_DUMP_RECORD) {
			reader->malformed++;
			reader->to_skip = size;
		} else {
			take_record(reader, cursor_take(&bytes, size));
		}
	}
	return reader->is_out_of_sync ? all : all - bytes.left;
}
