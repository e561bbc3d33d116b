// A table's place depends on the width of every column before it, and that on the sizes of the tables that the
// column can refer to.
#include "sampler/runtimes/dotnet/metadata.h"

enum { MOST_COLUMNS = 9 };

struct column {
	uint8_t size;     // if it is fixed
	uint8_t heap;     // its bit in `wide_heaps`
	uint8_t tag_bits; // which tell the `tables` apart
	uint64_t tables;
};

// clang-format off
#define T(table) (UINT64_C(1) << (table))
#define U16 {2}
#define U32 {4}
#define TEXT {.heap = 1}
#define GUID {.heap = 2}
#define BLOB {.heap = 4}
#define ROW(table) {.tables = T(table)}
#define ONE_OF(bits, tables) {0, 0, bits, tables}
#define TYPE ONE_OF(2, T(1) | T(2) | T(0x1b))
#define METHOD ONE_OF(1, T(6) | T(0xa))
#define FILE_OR_ASSEMBLY ONE_OF(2, T(0x23) | T(0x26) | T(0x27))
#define ATTRIBUTE_OWNER ONE_OF(5, T(0) | T(1) | T(2) | T(4) | T(6) | T(8) | T(9) | T(0xa) | T(0xe) | T(0x11) | T(0x14) | \
	T(0x17) | T(0x1a) | T(0x1b) | T(0x20) | T(0x23) | T(0x26) | T(0x27) | T(0x28) | T(0x2a) | T(0x2b) | T(0x2c))

static const struct column columns[TABLE_COUNT][MOST_COLUMNS] = {
	[0x00] = {U16, TEXT, GUID, GUID, GUID},
	[0x01] = {ONE_OF(2, T(0) | T(1) | T(0x1a) | T(0x23)), TEXT, TEXT},
	[0x02] = {U32, TEXT, TEXT, TYPE, ROW(4), ROW(6)},
	[0x04] = {U16, TEXT, BLOB},
	[0x06] = {U32, U16, U16, TEXT, BLOB, ROW(8)},
	[0x08] = {U16, U16, TEXT},
	[0x09] = {ROW(2), TYPE},
	[0x0a] = {ONE_OF(3, T(1) | T(2) | T(6) | T(0x1a) | T(0x1b)), TEXT, BLOB},
	[0x0b] = {U16, ONE_OF(2, T(4) | T(8) | T(0x17)), BLOB},
	[0x0c] = {ATTRIBUTE_OWNER, ONE_OF(3, T(6) | T(0xa)), BLOB},
	[0x0d] = {ONE_OF(1, T(4) | T(8)), BLOB},
	[0x0e] = {U16, ONE_OF(2, T(2) | T(6) | T(0x20)), BLOB},
	[0x0f] = {U16, U32, ROW(2)},
	[0x10] = {U32, ROW(4)},
	[0x11] = {BLOB},
	[0x12] = {ROW(2), ROW(0x14)},
	[0x14] = {U16, TEXT, TYPE},
	[0x15] = {ROW(2), ROW(0x17)},
	[0x17] = {U16, TEXT, BLOB},
	[0x18] = {U16, ROW(6), ONE_OF(1, T(0x14) | T(0x17))},
	[0x19] = {ROW(2), METHOD, METHOD},
	[0x1a] = {TEXT},
	[0x1b] = {BLOB},
	[0x1c] = {U16, ONE_OF(1, T(4) | T(6)), TEXT, ROW(0x1a)},
	[0x1d] = {U32, ROW(4)},
	[0x20] = {U32, U16, U16, U16, U16, U32, BLOB, TEXT, TEXT},
	[0x23] = {U16, U16, U16, U16, U32, BLOB, TEXT, TEXT, BLOB},
	[0x26] = {U32, TEXT, BLOB},
	[0x27] = {U32, U32, TEXT, TEXT, FILE_OR_ASSEMBLY},
	[0x28] = {U32, U32, TEXT, FILE_OR_ASSEMBLY},
	[0x29] = {ROW(2), ROW(2)},
};
// clang-format on

static size_t size_of(const struct metadata *metadata, struct column column)
{
	bool is_wide = column.heap & metadata->wide_heaps;
	for (uint64_t rest = column.tables; rest; rest &= rest - 1)
		is_wide |= metadata->row_counts[__builtin_ctzll(rest)] >> (16 - column.tag_bits) != 0;
	return column.heap || column.tables ? 2U << is_wide : column.size;
}

static size_t offset_of(const struct metadata *metadata, unsigned table, unsigned column)
{
	size_t offset = 0;
	for (unsigned i = 0; i < column; i++)
		offset += size_of(metadata, columns[table][i]);
	return offset;
}

uint32_t metadata_cell(const struct metadata *metadata, unsigned table, uint32_t row, unsigned column)
{
	struct cursor bytes = metadata->tables[table];
	cursor_take(&bytes, (size_t)(row - 1) * offset_of(metadata, table, MOST_COLUMNS) +
	                        offset_of(metadata, table, column));
	return (uint32_t)cursor_fixed(&bytes, size_of(metadata, columns[table][column]));
}

uint32_t metadata_number(struct cursor *bytes)
{
	uint32_t first = cursor_byte(bytes), number = first < 0x80 ? first : first & 0x3f;
	for (int more = first < 0x80 ? 0 : first < 0xc0 ? 1 : 3; more; more--)
		number = number << 8 | cursor_byte(bytes);
	return number;
}

// Fails if it has one of the tables that only a debugger's edits leave.
static bool find_tables(struct metadata *metadata, struct cursor bytes)
{
	cursor_take(&bytes, 6);
	metadata->wide_heaps = (uint8_t)cursor_fixed(&bytes, 2);
	uint64_t present = cursor_fixed(&bytes, 8);
	cursor_take(&bytes, 8);
	for (size_t i = 0; i < COUNT_OF(metadata->row_counts); i++)
		metadata->row_counts[i] = present >> i & 1 ? (uint32_t)cursor_fixed(&bytes, 4) : 0;
	for (unsigned i = 0; i < TABLE_COUNT; i++) {
		size_t size = metadata->row_counts[i] * offset_of(metadata, i, MOST_COLUMNS);
		if (size > bytes.left || (metadata->row_counts[i] && !size))
			return false;
		metadata->tables[i] = cursor_take(&bytes, size);
	}
	return metadata->row_counts[TABLE_ASSEMBLY];
}

bool metadata_open(struct metadata *metadata, struct cursor bytes)
{
	enum { MAGIC = 0x424a5342 };
	struct cursor header = bytes, tables = {0};
	if (cursor_fixed(&header, 4) != MAGIC)
		return false;
	cursor_take(&header, 8);
	cursor_take(&header, cursor_fixed(&header, 4) + 2);
	for (uint64_t count = cursor_fixed(&header, 2); count && header.left; count--) {
		struct cursor rest = bytes;
		cursor_take(&rest, cursor_fixed(&header, 4));
		struct cursor stream = cursor_take(&rest, cursor_fixed(&header, 4));
		size_t length = header.left ? strnlen((const char *)header.at, header.left) : 0;
		struct cursor name = cursor_take(&header, round_up(length + 1, 4));
		if (name.left > 2 && name.at[0] == '#')
			switch (name.at[1]) {
			case '~': tables = stream; break;
			case 'S': metadata->strings = stream; break;
			case 'B': metadata->blobs = stream; break;
			case 'G': metadata->guids = stream; break;
			default: break;
			}
	}
	return find_tables(metadata, tables);
}
