// The lines of an instruction sequence.
//
// It has an array of entries, and an index of the positions at which each begins. For each of the first
// positions, the index has the number of entries so far. For later ones it has blocks with a bit for each.
#include "sampler/runtimes/ruby/ruby.h"

enum { COUNTED = 54, COUNTS_IN_WORD = 9, COUNT_BITS = 7, IN_BLOCK = 512, BLOCK_HEAD = 2, BLOCK_WORDS = 10 };
enum { MOST_POSITIONS = 1 << 20 };

static size_t index_words(uint64_t positions)
{
	size_t counts = (min_u64(positions, COUNTED) + COUNTS_IN_WORD - 1) / COUNTS_IN_WORD;
	return counts + (saturating_sub(positions, COUNTED) + IN_BLOCK - 1) / IN_BLOCK * BLOCK_WORDS;
}

static bool begins_entry(const uint64_t *index, uint64_t position, size_t entries_before)
{
	if (position < COUNTED)
		return (index[position / COUNTS_IN_WORD] >> position % COUNTS_IN_WORD * COUNT_BITS &
		        ((1 << COUNT_BITS) - 1)) > entries_before;
	position -= COUNTED;
	const uint64_t *block = index + COUNTED / COUNTS_IN_WORD + position / IN_BLOCK * BLOCK_WORDS;
	return block[BLOCK_HEAD + position % IN_BLOCK / 64] >> position % 64 & 1;
}

void ruby_read_lines(const struct thread *thread, const struct ruby_layout *layout, const uint64_t *body,
                     struct ruby_iseq *iseq)
{
	size_t count = ruby_int_at(body, layout->entry_count), words = index_words(iseq->words);
	if (!count || count > iseq->words || iseq->words > MOST_POSITIONS)
		return;
	uint8_t *entries = must_calloc(count, layout->entry_size);
	uint64_t *index = must_calloc(words, sizeof *index);
	// A single entry has no index.
	index[0] = 1;
	bool is_read =
	    thread_read_memory(thread, body[layout->entries / 8], entries, count * layout->entry_size) &&
	    (count == 1 || thread_read_memory(thread, body[layout->entry_index / 8], index, words * sizeof *index));
	for (size_t position = 0, entry = 0; is_read && position < iseq->words && entry < count; position++) {
		uint32_t line;
		if (!begins_entry(index, position, entry))
			continue;
		memcpy(&line, entries + entry++ * layout->entry_size + layout->entry_line, sizeof line);
		if (line && (!iseq->lines.count || iseq->lines.items[iseq->lines.count - 1].line != line))
			array_push(&iseq->lines, {position, line});
	}
	free(entries);
	free(index);
}

uint32_t ruby_line_at(const struct ruby_iseq *iseq, uint64_t pc)
{
	size_t count = pc != iseq->bytecode && ruby_iseq_has(iseq, pc)
	                   ? array_count_up_to(&iseq->lines, (pc - iseq->bytecode) / sizeof(uint64_t) - 1)
	                   : 0;
	return count ? iseq->lines.items[count - 1].line : iseq->first_line;
}
