// Spells a method as .NET does, so that its precompiled and its recompiled code are one function.
#include <stdio.h>

#include "sampler/runtimes/dotnet/metadata.h"

enum { LONGEST_NAME = 4096, DEEPEST = 32 };

// Columns.
enum {
	TYPE_REF_SCOPE = 0,
	TYPE_NAME = 1,
	TYPE_NAMESPACE = 2,
	TYPE_METHODS = 5,
	METHOD_NAME = 3,
	METHOD_SIGNATURE = 4,
	ASSEMBLY_NAME = 7,
	ASSEMBLY_REF_NAME = 6
};

enum element {
	POINTER = 0x0f,
	REFERENCE,
	VALUE_TYPE,
	CLASS,
	TYPE_PARAMETER,
	ARRAY_WITH_RANK,
	GENERIC_INSTANCE,
	FUNCTION_POINTER = 0x1b,
	VECTOR = 0x1d,
	METHOD_PARAMETER,
	REQUIRED_MODIFIER,
	OPTIONAL_MODIFIER,
	// Only precompiled code has these.
	ANY_CLASS = 0x3e,
	IN_OTHER_MODULE,
};

struct speller {
	const struct metadata *metadata;
	struct cursor *signature;
	bytes_t text;
	unsigned depth;
	bool has_failed;
};

static void put(struct speller *speller, const char *text)
{
	if (speller->text.count < LONGEST_NAME)
		bytes_append(&speller->text, text, strlen(text));
}

// Returns whether it has any text.
static bool put_cell(struct speller *speller, unsigned table, uint32_t row, unsigned column)
{
	struct cursor text = speller->metadata->strings;
	cursor_take(&text, metadata_cell(speller->metadata, table, row, column));
	size_t length = text.left ? strnlen((const char *)text.at, min_u64(text.left, LONGEST_NAME)) : 0;
	if (speller->text.count < LONGEST_NAME)
		bytes_append(&speller->text, text.at, length);
	return length;
}

// How many rows have at most that value in a column by which they are sorted.
static uint32_t count_up_to(const struct metadata *metadata, unsigned table, unsigned column, uint32_t value)
{
	uint32_t low = 0;
	for (uint32_t high = metadata->row_counts[table]; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (metadata_cell(metadata, table, middle + 1, column) <= value)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// 0 unless the type is nested.
static uint32_t outer_type(const struct metadata *metadata, unsigned table, uint32_t row)
{
	enum { IN_TYPE_REF = 3 };
	if (table == TABLE_TYPE_REF) {
		uint32_t scope = metadata_cell(metadata, table, row, TYPE_REF_SCOPE);
		return (scope & 3) == IN_TYPE_REF ? scope >> 2 : 0;
	}
	uint32_t nesting = count_up_to(metadata, TABLE_NESTING, 0, row);
	return metadata_cell(metadata, TABLE_NESTING, nesting, 0) == row
	           ? metadata_cell(metadata, TABLE_NESTING, nesting, 1)
	           : 0;
}

static void put_type_name(struct speller *speller, unsigned table, uint32_t row, const char *separator)
{
	enum { IN_ASSEMBLY_REF = 2 };
	uint32_t rows[DEEPEST] = {row};
	size_t count = 1;
	while (count < DEEPEST && (row = outer_type(speller->metadata, table, row)))
		rows[count++] = row;
	uint32_t scope =
	    table == TABLE_TYPE_REF ? metadata_cell(speller->metadata, table, rows[count - 1], TYPE_REF_SCOPE) : 0;
	if ((scope & 3) == IN_ASSEMBLY_REF) {
		put(speller, "[");
		put_cell(speller, TABLE_ASSEMBLY_REF, scope >> 2, ASSEMBLY_REF_NAME);
		put(speller, "]");
	}
	while (count--) {
		if (put_cell(speller, table, rows[count], TYPE_NAMESPACE))
			put(speller, ".");
		put_cell(speller, table, rows[count], TYPE_NAME);
		put(speller, count ? separator : "");
	}
}

static void put_token(struct speller *speller, const char *before, uint32_t token, const char *after)
{
	put(speller, before);
	if ((token & 3) < 2)
		put_type_name(speller, token & 1 ? TABLE_TYPE_REF : TABLE_TYPE, token >> 2, "/");
	put(speller, after);
}

static void put_rank(struct speller *speller)
{
	uint32_t rank = metadata_number(speller->signature);
	put(speller, "[");
	for (uint32_t i = 0; i < min_u64(rank, DEEPEST); i++)
		put(speller, i ? ",0..." : "0...");
	put(speller, "]");
	// Its sizes, and its lower bounds.
	for (int list = 0; list < 2; list++)
		for (uint32_t count = metadata_number(speller->signature); count && speller->signature->left; count--)
			metadata_number(speller->signature);
}

// NOLINTBEGIN(misc-no-recursion): DEEPEST bounds it
static void put_type(struct speller *speller);

static void put_types(struct speller *speller, const char *before, uint32_t count, const char *after)
{
	put(speller, before);
	for (uint32_t i = 0; i < count && !speller->has_failed; i++) {
		put(speller, i ? "," : "");
		put_type(speller);
	}
	put(speller, after);
}

// All that comes before a method's name. Returns the number of its parameters.
static uint32_t put_result(struct speller *speller)
{
	enum { IS_GENERIC = 0x10, HAS_THIS = 0x20 };
	unsigned convention = cursor_byte(speller->signature);
	if (convention & IS_GENERIC)
		metadata_number(speller->signature);
	uint32_t count = metadata_number(speller->signature);
	put_types(speller, convention & HAS_THIS ? "instance " : "", 1, " ");
	return count;
}

static void put_composed_type(struct speller *speller, unsigned element)
{
	struct cursor *signature = speller->signature;
	char number[16];
	switch (element) {
	case POINTER: put_types(speller, "", 1, "*"); break;
	case REFERENCE: put_types(speller, "", 1, "&"); break;
	case VECTOR: put_types(speller, "", 1, "[]"); break;
	case VALUE_TYPE: put_token(speller, "valuetype ", metadata_number(signature), ""); break;
	case CLASS: put_token(speller, "class ", metadata_number(signature), ""); break;
	case TYPE_PARAMETER:
	case METHOD_PARAMETER:
		snprintf(number, sizeof number, "%s%u", element == TYPE_PARAMETER ? "!" : "!!",
		         metadata_number(signature));
		put(speller, number);
		break;
	case ARRAY_WITH_RANK:
		put_type(speller);
		put_rank(speller);
		break;
	case GENERIC_INSTANCE:
		put_type(speller);
		put_types(speller, "<", metadata_number(signature), ">");
		break;
	case FUNCTION_POINTER:
		put(speller, "method ");
		put_types(speller, "*(", put_result(speller), ")");
		break;
	case REQUIRED_MODIFIER:
	case OPTIONAL_MODIFIER: {
		uint32_t token = metadata_number(signature);
		put_type(speller);
		put_token(speller, element == REQUIRED_MODIFIER ? " modreq(" : " modopt(", token, ")");
		break;
	}
	case IN_OTHER_MODULE:
		metadata_number(signature);
		put_type(speller);
		break;
	default: speller->has_failed = true;
	}
}

static void put_type(struct speller *speller)
{
	static const char *const simple[ANY_CLASS + 1] = {NULL,
	                                                  "void",
	                                                  "bool",
	                                                  "char",
	                                                  "int8",
	                                                  "uint8",
	                                                  "int16",
	                                                  "uint16",
	                                                  "int32",
	                                                  "uint32",
	                                                  "int64",
	                                                  "uint64",
	                                                  "float32",
	                                                  "float64",
	                                                  "string",
	                                                  [0x16] = "typedref",
	                                                  [0x18] = "native int",
	                                                  "native uint",
	                                                  [0x1c] = "object",
	                                                  [ANY_CLASS] = "System.__Canon"};
	unsigned element = cursor_byte(speller->signature);
	speller->has_failed |= ++speller->depth > DEEPEST;
	if (element < COUNT_OF(simple) && simple[element])
		put(speller, simple[element]);
	else if (!speller->has_failed)
		put_composed_type(speller, element);
	speller->depth--;
}
// NOLINTEND(misc-no-recursion)

static uint32_t type_of_method(const struct metadata *metadata, uint32_t row)
{
	return count_up_to(metadata, TABLE_TYPE, TYPE_METHODS, row);
}

char *metadata_method_name(const struct metadata *metadata, uint32_t row)
{
	struct cursor blobs = metadata->blobs;
	cursor_take(&blobs, metadata_cell(metadata, TABLE_METHOD, row, METHOD_SIGNATURE));
	struct cursor signature = cursor_take(&blobs, metadata_number(&blobs));
	struct speller speller = {metadata, &signature};
	uint32_t count = row ? put_result(&speller) : 0;
	put(&speller, "[");
	put_cell(&speller, TABLE_ASSEMBLY, 1, ASSEMBLY_NAME);
	put(&speller, row ? "] " : "] (precompiled code)");
	if (row) {
		put_type_name(&speller, TABLE_TYPE, type_of_method(metadata, row), "+");
		put(&speller, "::");
		put_cell(&speller, TABLE_METHOD, row, METHOD_NAME);
		put_types(&speller, "(", count, ")");
	}
	bytes_byte(&speller.text, 0);
	return (char *)speller.text.items;
}

// The row of the type that a signature starts with, or 0 unless that is one of this assembly's.
static uint32_t own_type(struct cursor signature)
{
	unsigned element = cursor_byte(&signature);
	element = element == GENERIC_INSTANCE ? cursor_byte(&signature) : element;
	uint32_t token = metadata_number(&signature);
	return (element == CLASS || element == VALUE_TYPE) && !(token & 3) ? token >> 2 : 0;
}

bool metadata_read_instance(const struct metadata *metadata, struct cursor *signature, uint32_t *row)
{
	enum {
		HAS_ARGUMENTS = 0x04,
		IS_SLOT = 0x08,
		IS_REFERENCE = 0x10,
		IS_CONSTRAINED = 0x20,
		HAS_OWNER = 0x40,
		HAS_MODULE = 0x80
	};
	struct speller speller = {metadata, signature};
	uint32_t flags = metadata_number(signature);
	if (flags & HAS_MODULE)
		metadata_number(signature);
	uint32_t owner = own_type(*signature);
	put_types(&speller, "", (flags & HAS_OWNER) != 0, "");
	*row = metadata_number(signature);
	if ((flags & (IS_SLOT | IS_REFERENCE | HAS_MODULE)) ||
	    ((flags & HAS_OWNER) && owner != type_of_method(metadata, *row)))
		*row = 0;
	put_types(&speller, "", flags & HAS_ARGUMENTS ? metadata_number(signature) : 0, "");
	put_types(&speller, "", (flags & IS_CONSTRAINED) != 0, "");
	array_free(&speller.text);
	return !speller.has_failed && flags <= UINT8_MAX;
}
