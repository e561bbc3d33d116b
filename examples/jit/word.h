// One compiled word.
#pragma once

#include <sonde.h>

enum { LONGEST_CODE = 4096 };

struct word {
	char name[32];
	uint32_t line;
	uint64_t (*entry)(uint64_t number);
	uint8_t *code;
	size_t length;
	struct sonde_unwind_row rows[4];
	size_t row_count;
};

static inline void put(struct word *word, const void *bytes, size_t size)
{
	memcpy(word->code + word->length, bytes, size);
	word->length += size;
}

// From the next instruction on.
static inline void put_row(struct word *word, int32_t to_base, int16_t saved_return)
{
	word->rows[word->row_count++] = (struct sonde_unwind_row){
	    .offset = (uint32_t)word->length, .to_base = to_base, .saved_return = saved_return};
}
