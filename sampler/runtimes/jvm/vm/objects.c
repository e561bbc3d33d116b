// Objects in the Java heap. The collector may move one at any time, so no address of one is read from later.
#include "sampler/runtimes/jvm/vm/jvm.h"

#define STRING "java.lang.String"

void jvm_objects_start(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	jvm->heap = jvm_static(jvm, layout->heap, WORD);
	jvm->has_narrow_references = jvm_static(jvm, layout->has_narrow_references, 1);
	jvm->has_narrow_classes =
	    layout->has_narrow_classes == ABSENT || jvm_static(jvm, layout->has_narrow_classes, 1);
	jvm->has_compact_headers = jvm_static(jvm, layout->has_compact_headers, 1);
	jvm->has_monitor_table = jvm_static(jvm, layout->has_monitor_table, 1);
	jvm->reference_base = jvm_static(jvm, layout->reference_base, WORD);
	jvm->reference_shift = jvm_static(jvm, layout->reference_shift, 1) % 32;
	jvm->class_base = jvm_static(jvm, layout->class_base, WORD);
	jvm->class_shift = jvm_static(jvm, layout->class_shift, 1) % 32;
	jvm->moves_concurrently = jvm_static(jvm, layout->has_zgc, 1) || jvm_static(jvm, layout->has_shenandoah, 1);
	if (!jvm_static(jvm, layout->has_zgc, 1))
		return;
	jvm->has_colored_references =
	    layout->zgc_bad_bits != ABSENT &&
	    (layout->has_generational_zgc == ABSENT || jvm_static(jvm, layout->has_generational_zgc, 1));
	// JDK 21 has both kinds of ZGC, and calls the older one X.
	uint64_t globals = jvm->has_colored_references || layout->old_zgc == ABSENT ? layout->zgc : layout->old_zgc;
	jvm->zgc_bad_bits =
	    jvm_field(jvm, jvm_static(jvm, globals, WORD),
	              jvm->has_colored_references ? layout->zgc_bad_bits : layout->zgc_old_bad_bits, WORD);
}

bool jvm_is_collecting(const struct jvm *jvm)
{
	return jvm_field(jvm, jvm->heap, jvm->layout.heap_is_collecting, 1);
}

uint32_t jvm_collections(const struct jvm *jvm)
{
	return (uint32_t)jvm_field(jvm, jvm->heap, jvm->layout.heap_collections, sizeof(uint32_t));
}

// Generational ZGC keeps a color below the address. On x86-64 the address starts behind the color's top bit.
uint64_t jvm_root(const struct jvm *jvm, uint64_t reference, bool may_be_stale)
{
	enum { COLOR_BITS = 16, REMAPPED_BITS = 0xf000 };
	if (!may_be_stale && (reference & jvm_static(jvm, jvm->zgc_bad_bits, WORD)))
		return 0;
	if (!jvm->has_colored_references)
		return reference;
	if (HAS_LINK_REGISTER || !(reference & REMAPPED_BITS))
		return reference >> COLOR_BITS;
	return reference >> (__builtin_ctzll(reference & REMAPPED_BITS) + 1);
}

uint64_t jvm_class_of(const struct jvm *jvm, uint64_t object)
{
	enum { MOVED = 3 };
	struct jvm_record header;
	if (!jvm_read_record(jvm, &header, object, 2 * (uint64_t)WORD))
		return 0;
	uint64_t mark = jvm_record_field(&header, 0, WORD);
	if ((mark & MOVED) == MOVED)
		return 0;
	if (!jvm->has_narrow_classes)
		return jvm_record_field(&header, jvm->layout.object_class, WORD);
	uint64_t narrow = !jvm->has_compact_headers
	                      ? jvm_record_field(&header, jvm->layout.object_class, sizeof(uint32_t))
	                  : jvm->layout.class_shift_in_mark < 64 ? mark >> jvm->layout.class_shift_in_mark
	                                                         : 0;
	return narrow ? jvm->class_base + (narrow << jvm->class_shift) : 0;
}

uint64_t jvm_number_in(struct jvm *jvm, uint64_t object, const char *owner, const char *name, size_t size)
{
	uint64_t offset = jvm_field_offset(jvm, jvm_class_of(jvm, object), owner, name);
	return offset ? jvm_field(jvm, object, offset, size) : 0;
}

uint64_t jvm_object_in(struct jvm *jvm, uint64_t object, const char *owner, const char *name)
{
	if (!jvm->has_narrow_references)
		return jvm_root(jvm, jvm_number_in(jvm, object, owner, name, WORD), false);
	uint64_t narrow = jvm_number_in(jvm, object, owner, name, sizeof(uint32_t));
	return narrow ? jvm->reference_base + (narrow << jvm->reference_shift) : 0;
}

static uint32_t next_character(struct cursor *units, size_t unit_size)
{
	enum { HIGH = 0xd800, LOW = 0xdc00, HALF_BITS = 10, FIRST_OF_PAIRS = 0x10000 };
	uint32_t unit = (uint32_t)cursor_fixed(units, unit_size);
	if (unit - HIGH >= 1 << HALF_BITS)
		return unit;
	uint32_t low = (uint32_t)cursor_fixed(units, unit_size) - LOW;
	return low < 1 << HALF_BITS ? FIRST_OF_PAIRS + ((unit - HIGH) << HALF_BITS) + low : '?';
}

static char *put_utf8(char *to, uint32_t character)
{
	static const uint8_t first_bytes[] = {0, 0xc0, 0xe0, 0xf0};
	unsigned more = (unsigned)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	*to++ = (char)(first_bytes[more] | character >> 6 * more);
	while (more--)
		*to++ = (char)(0x80 | (character >> 6 * more & 0x3f));
	return to;
}

// An array's length follows its class. Its items are aligned to a word up to JDK 22.
struct java_name jvm_text_of_string(struct jvm *jvm, uint64_t string)
{
	struct java_name name = {""};
	uint64_t array = jvm_object_in(jvm, string, STRING, "value");
	struct java_name type = jvm_class_name(jvm, jvm_class_of(jvm, array));
	bool has_chars = strcmp(type.text, "[C") == 0;
	if (!has_chars && strcmp(type.text, "[B") != 0)
		return name;
	uint64_t length_at = jvm->layout.object_class + (jvm->has_compact_headers  ? 0
	                                                 : jvm->has_narrow_classes ? sizeof(uint32_t)
	                                                                           : WORD);
	uint64_t items_at = round_up(length_at + sizeof(int32_t), jvm->version >= 23 ? 1 : WORD);
	uint64_t size = jvm_field(jvm, array, length_at, sizeof(int32_t)) << has_chars;
	size_t unit_size = has_chars || jvm_number_in(jvm, string, STRING, "coder", 1) ? 2 : 1;
	// In UTF-8 it takes at most twice as many bytes.
	bytes_t bytes = jvm_bytes(jvm, array + items_at, min_u64(size, sizeof name.text / 2 - 2));
	char *end = name.text;
	for (struct cursor units = cursor_over(bytes.items, bytes.count); units.left;)
		end = put_utf8(end, next_character(&units, unit_size));
	array_free(&bytes);
	return name;
}
