// Compiled code has no frame pointer, but its frame has one size from the prologue to each epilogue. The
// caller's RBP is saved next to the return address.
#include "unwind/runtimes/jvm/jvm.h"

enum { LONGEST_PROLOGUE = 160, POP_RBP = 0x5d };

static void add_row(unwind_rows_t *rows, uint64_t offset, uint64_t size, bool has_saved_fp)
{
	struct unwind_row row = {(uint32_t)offset, false, (int32_t)size, has_saved_fp ? -2 * WORD : 0, -WORD};
	const struct unwind_row *last = rows->count ? &rows->items[rows->count - 1] : NULL;
	if (!last || last->cfa_offset != row.cfa_offset || last->fp_offset != row.fp_offset)
		array_push(rows, row);
}

static void add_prologue(unwind_rows_t *rows, const bytes_t *code, uint64_t complete)
{
	for (size_t offset = 1; offset < complete; offset++) {
		struct frame_shape shape = shape_from_whole_function(code->items, offset);
		if (shape.sp_to_cfa >= WORD)
			add_row(rows, offset, (uint64_t)shape.sp_to_cfa, shape.fp_slot);
	}
}

// The length of an instruction that polls for a safepoint between the pop and the return, or 0.
static size_t length_of_poll(const uint8_t *code, size_t size)
{
	static const struct {
		const char *start;
		size_t length;
	} polls[] = {{"\x85\x05", 6},  {"\x41\x85\x02", 3}, {"\x4d\x8b\x97", 7}, {"\x4d\x8b\x57", 4},
	             {"\x49\xba", 10}, {"\x49\x3b\xa7", 7}, {"\x49\x3b\x67", 4}, {"\x0f\x87", 6}};
	for (size_t i = 0; i < COUNT_OF(polls); i++)
		if (size >= polls[i].length && memcmp(code, polls[i].start, strlen(polls[i].start)) == 0)
			return polls[i].length;
	return 0;
}

// An epilogue is `add rsp, N; pop rbp`, and then leaves by a return or a jump.
static void add_epilogues(unwind_rows_t *rows, const bytes_t *code, uint64_t frame_size, size_t from,
                          size_t end)
{
	uint64_t rest = frame_size - 2 * (uint64_t)WORD;
	bytes_t epilogue = {0};
	bytes_append(&epilogue, rest <= INT8_MAX ? "\x48\x83\xc4" : "\x48\x81\xc4", 3);
	bytes_fixed(&epilogue, rest, rest <= INT8_MAX ? 1 : sizeof(int32_t));
	bytes_byte(&epilogue, POP_RBP);
	for (const uint8_t *found;
	     from < end && (found = memmem(code->items + from, end - from, epilogue.items, epilogue.count));) {
		from = (size_t)(found - code->items) + epilogue.count;
		add_row(rows, from - 1, 2 * (uint64_t)WORD, true);
		add_row(rows, from, WORD, false);
		for (size_t length; (length = length_of_poll(code->items + from, end - from));)
			from += length;
		add_row(rows, ++from, frame_size, true);
	}
	array_free(&epilogue);
}

unwind_rows_t jvm_frame_rows(const bytes_t *code, uint64_t frame_size, uint64_t complete)
{
	unwind_rows_t rows = {0};
	add_row(&rows, 0, WORD, false);
	if (frame_size < 2 * (uint64_t)WORD)
		return rows;
	complete = complete && complete < min_u64(code->count, LONGEST_PROLOGUE) ? complete : 1;
	add_prologue(&rows, code, complete);
	add_row(&rows, complete, frame_size, true);
	add_epilogues(&rows, code, frame_size, complete, code->count);
	return rows;
}
