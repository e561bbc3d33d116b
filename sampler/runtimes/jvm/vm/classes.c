// The names and fields of classes.
#include "sampler/runtimes/jvm/vm/jvm.h"

static struct java_name text_of_symbol(const struct jvm *jvm, uint64_t symbol)
{
	struct java_name name = {""};
	struct jvm_record record;
	uint64_t start = jvm->layout.symbol_text;
	if (!jvm_read_record(jvm, &record, symbol, start + sizeof name.text - 1) || start >= record.size)
		return name;
	uint64_t length = jvm_record_field(&record, jvm->layout.symbol_length, sizeof(uint16_t));
	length = min_u64(length, record.size - start);
	// Modified UTF-8 has no NUL, so that would be other memory.
	if (!memchr(record.bytes + start, 0, length))
		memcpy(name.text, record.bytes + start, length);
	return name;
}

struct java_name jvm_class_name(const struct jvm *jvm, uint64_t class)
{
	struct java_name name = text_of_symbol(jvm, jvm_field(jvm, class, jvm->layout.class_name, WORD));
	for (char *slash = name.text; (slash = strchr(slash, '/'));)
		*slash = '.';
	// A hidden class's name ends in an address.
	char *plus = strstr(name.text, "+0x");
	if (plus)
		*plus = '.';
	return name;
}

struct java_name jvm_pool_text(const struct jvm *jvm, uint64_t pool, uint64_t index)
{
	bool is_known = index && jvm->layout.pool_size != ABSENT;
	return text_of_symbol(jvm, is_known ? jvm_field(jvm, pool, jvm->layout.pool_size + index * WORD, WORD) : 0);
}

static bytes_t read_array(const struct jvm *jvm, uint64_t class, uint64_t field, size_t item_size)
{
	uint64_t array = jvm_field(jvm, class, field, WORD);
	return jvm_bytes(jvm, array + jvm->layout.array_data,
	                 jvm_field(jvm, array, jvm->layout.array_length, sizeof(int32_t)) * item_size);
}

// Up to JDK 20.
static uint64_t find_in_table(const struct jvm *jvm, uint64_t class, uint64_t pool, const char *name)
{
	const struct jvm_layout *layout = &jvm->layout;
	bytes_t bytes = read_array(jvm, class, layout->class_fields, sizeof(uint16_t));
	struct cursor fields = cursor_over(bytes.items, bytes.count);
	uint64_t offset = 0, count = jvm_field(jvm, class, layout->class_field_count, sizeof(uint16_t));
	for (; count && fields.left && !offset && layout->field_tag_bits < 32; count--) {
		struct cursor field = cursor_take(&fields, layout->field_slots * sizeof(uint16_t));
		uint64_t index = jvm_field_in(field, layout->field_name_slot * sizeof(uint16_t), sizeof(uint16_t));
		if (strcmp(jvm_pool_text(jvm, pool, index).text, name) == 0)
			offset = jvm_field_in(field, layout->field_offset_slot * sizeof(uint16_t), sizeof(uint32_t)) >>
			         layout->field_tag_bits;
	}
	array_free(&bytes);
	return offset;
}

// It begins with the counts of declared and injected fields. Each field has its name, type, offset, access
// flags and further flags, three of which add a number.
static uint64_t find_in_stream(const struct jvm *jvm, uint64_t class, uint64_t pool, const char *name)
{
	const struct jvm_layout *layout = &jvm->layout;
	const uint64_t adding[] = {layout->field_has_value_bit, layout->field_is_generic_bit,
	                           layout->field_is_contended_bit};
	bytes_t bytes = read_array(jvm, class, layout->class_field_stream, 1);
	struct cursor stream = cursor_over(bytes.items, bytes.count);
	uint64_t offset = 0, count = (uint16_t)jvm_packed_number(jvm, &stream);
	jvm_packed_number(jvm, &stream);
	for (; count && stream.left && !offset; count--) {
		enum { NAME, TYPE, OFFSET, ACCESS, FLAGS, NUMBER_COUNT };
		uint32_t numbers[NUMBER_COUNT];
		for (size_t i = 0; i < NUMBER_COUNT; i++)
			numbers[i] = jvm_packed_number(jvm, &stream);
		for (size_t i = 0; i < COUNT_OF(adding); i++)
			if (adding[i] < 32 && (numbers[FLAGS] >> adding[i] & 1))
				jvm_packed_number(jvm, &stream);
		if (strcmp(jvm_pool_text(jvm, pool, numbers[NAME]).text, name) == 0)
			offset = numbers[OFFSET];
	}
	array_free(&bytes);
	return offset;
}

static uint64_t find_field(const struct jvm *jvm, uint64_t class, const char *owner, const char *name)
{
	enum { MOST_ANCESTORS = 64 };
	for (int i = 0; class && i < MOST_ANCESTORS; i++) {
		if (strcmp(jvm_class_name(jvm, class).text, owner) == 0)
			return (jvm->layout.class_field_stream == ABSENT ? find_in_table : find_in_stream)(
			    jvm, class, jvm_field(jvm, class, jvm->layout.class_pool, WORD), name);
		class = jvm_field(jvm, class, jvm->layout.class_super, WORD);
	}
	return 0;
}

uint64_t jvm_field_offset(struct jvm *jvm, uint64_t class, const char *owner, const char *name)
{
	enum { MOST_KEPT = 4096 };
	// Another class can take the address of one that was unloaded, but then has another name.
	uint64_t symbol = jvm_field(jvm, class, jvm->layout.class_name, WORD);
	if (!symbol)
		return 0;
	if (jvm->field_offsets.count == MOST_KEPT)
		map_free(&jvm->field_offsets);
	uint64_t key = map_key_of_text(name, map_key_of_text(owner, symbol).key).key;
	uint64_t offset = map_get(&jvm->field_offsets, class, key);
	if (!offset)
		map_put(&jvm->field_offsets, class, key, offset = find_field(jvm, class, owner, name) + 1);
	return offset - 1;
}
