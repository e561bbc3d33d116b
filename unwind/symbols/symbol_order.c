// A radix sort in place, since qsort took a third of the time that a large table needs to load.
#include "unwind/symbols/symbol_order.h"

enum { DIGIT_BITS = 8, BUCKETS = 1 << DIGIT_BITS, MOST_INSERTED = 24 };

static int by_start_then_rank(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->start != b->start)
		return compare_u64(a->start, b->start);
	if (a->rank != b->rank)
		return b->rank - a->rank;
	int by_length = compare_u64(strlen(a->name), strlen(b->name));
	return by_length ? by_length : strcmp(a->name, b->name);
}

static void sort_by_insertion(struct symbol *symbols, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct symbol moved = symbols[i];
		size_t at = i;
		for (; at && by_start_then_rank(&moved, &symbols[at - 1]) < 0; at--)
			symbols[at] = symbols[at - 1];
		symbols[at] = moved;
	}
}

static size_t digit_of(const struct symbol *symbol, int shift)
{
	return (symbol->start >> shift) % BUCKETS;
}

// Each swap puts one symbol into its bucket for good.
static void distribute(struct symbol *symbols, size_t count, int shift, size_t ends[BUCKETS])
{
	size_t next[BUCKETS];
	for (size_t i = 0; i < count; i++)
		ends[digit_of(&symbols[i], shift)]++;
	for (size_t bucket = 0, sum = 0; bucket < BUCKETS; bucket++) {
		next[bucket] = sum;
		ends[bucket] = sum += ends[bucket];
	}
	for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
		while (next[bucket] < ends[bucket]) {
			struct symbol *from = &symbols[next[bucket]], moved = *from;
			struct symbol *to = &symbols[next[digit_of(from, shift)]++];
			*from = *to;
			*to = moved;
		}
	}
}

// NOLINTNEXTLINE(misc-no-recursion): each level settles eight bits of the address
void symbols_sort(struct symbol *symbols, size_t count)
{
	if (count <= MOST_INSERTED) {
		sort_by_insertion(symbols, count);
		return;
	}
	uint64_t differing = 0;
	for (size_t i = 1; i < count; i++)
		differing |= symbols[i].start ^ symbols[0].start;
	if (!differing) {
		qsort(symbols, count, sizeof *symbols, by_start_then_rank);
		return;
	}
	size_t ends[BUCKETS] = {0};
	distribute(symbols, count, differing < BUCKETS ? 0 : 64 - DIGIT_BITS - __builtin_clzll(differing), ends);
	for (size_t bucket = 0, first = 0; bucket < BUCKETS; first = ends[bucket++])
		symbols_sort(symbols + first, ends[bucket] - first);
}
