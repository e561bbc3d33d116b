// The three formats of a code object's table of lines.
#include "sampler/runtimes/python/python.h"

static void add_start(line_starts_t *lines, uint64_t offset, uint32_t line)
{
	if (!lines->count || lines->items[lines->count - 1].line != line)
		array_push(lines, {offset, line});
}

// Pairs of a step in the bytecode and a signed step in the line. In 3.9 the bytecode's step comes before the
// new line starts. In 3.10 it is that line's length, and a step of -128 is code without a line.
static void decode_pairs(bool are_lengths, struct cursor table, uint32_t line, line_starts_t *lines)
{
	uint64_t offset = 0;
	if (!are_lengths)
		add_start(lines, 0, line);
	for (const uint8_t *pair = table.at; pair + 1 < table.at + table.left; pair += 2) {
		bool has_none = are_lengths && pair[1] == 0x80;
		line = (uint32_t)((int64_t)line + (has_none ? 0 : (int8_t)pair[1]));
		add_start(lines, are_lengths ? offset : offset + pair[0], has_none ? 0 : line);
		offset += pair[0];
	}
}

// Six bits a byte, lowest first, with the sign in the lowest bit of all.
static uint32_t signed_number(const uint8_t *at, const uint8_t *end)
{
	uint32_t bits = 0;
	for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
		bits |= (uint32_t)(*at & 63) << shift;
		if (!(*at++ & 64))
			break;
	}
	return bits & 1 ? -(bits >> 1) : bits >> 1;
}

// Only the first byte of an entry has its top bit set. It has a kind, and a length in instructions.
static void decode_locations(struct cursor table, uint32_t line, line_starts_t *lines)
{
	enum { FIRST_WITH_SMALL_STEP = 10, FIRST_WITH_NUMBER = 13, NO_LOCATION = 15 };
	uint64_t offset = 0;
	for (const uint8_t *at = table.at, *end = at + table.left; at < end; at++) {
		unsigned kind = *at >> 3 & 15;
		if (!(*at & 0x80))
			continue;
		if (kind >= FIRST_WITH_SMALL_STEP && kind != NO_LOCATION)
			line += kind < FIRST_WITH_NUMBER ? kind - FIRST_WITH_SMALL_STEP : signed_number(at + 1, end);
		add_start(lines, offset, kind == NO_LOCATION ? 0 : line);
		offset += 2 * (uint64_t)((*at & 7) + 1);
	}
}

void python_decode_lines(unsigned minor, struct cursor table, uint32_t first_line, line_starts_t *lines)
{
	lines->count = 0;
	if (minor >= 11)
		decode_locations(table, first_line, lines);
	else
		decode_pairs(minor == 10, table, first_line, lines);
}
