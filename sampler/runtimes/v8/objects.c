// Bounded reads of V8's heap. Any pointer may be stale, and lead to the midst of another object.
#include "sampler/runtimes/v8/v8.h"
#include "sampler/target/target.h"

enum { MOST_TYPES = 1 << 14, MOST_STRING_PARTS = 256 };
// In the type of an external string: only a virtual call would give the address of its text.
enum { LACKS_ADDRESS = 0x10 };

uint64_t v8_word(const struct v8 *v8, uint64_t object, int64_t offset)
{
	uint64_t word;
	return v8_is_pointer(object) &&
	               target_read_memory(v8->process->pid, object - 1 + (uint64_t)offset, &word, WORD) == WORD
	           ? word
	           : 0;
}

// The maps of all the types that matter here are read-only, and stay for ever.
int64_t v8_type_in_map(struct v8 *v8, uint64_t map)
{
	uint64_t known = v8_is_pointer(map) ? map_get(&v8->types, map, 0) : 0;
	if (known)
		return (int64_t)known - 1;
	uint64_t map_of_maps = v8_word(v8, map, 0);
	if (!map_of_maps || v8_word(v8, map_of_maps, 0) != map_of_maps)
		return -1;
	if (v8->types.count == MOST_TYPES)
		map_free(&v8->types);
	uint16_t type = (uint16_t)v8_word(v8, map, v8->layout.map_type);
	map_put(&v8->types, map, 0, type + 1U);
	return type;
}

int64_t v8_type(struct v8 *v8, uint64_t object)
{
	return v8_type_in_map(v8, v8_word(v8, object, 0));
}

uint64_t v8_object(struct v8 *v8, uint64_t object, int64_t offset, int64_t type)
{
	uint64_t field = v8_word(v8, object, offset);
	return v8_type(v8, field) == type ? field : 0;
}

bool v8_is_string(struct v8 *v8, uint64_t object)
{
	return (uint64_t)v8_type(v8, object) < (uint64_t)v8->layout.first_other_than_string;
}

struct string_part {
	uint64_t string;
	size_t start, length;
};

static bool read_units(const struct v8 *v8, uint64_t address, bool is_narrow, struct string_part part,
                       utf16_t *text)
{
	size_t unit = is_narrow ? 1 : 2, size = part.length * unit;
	uint16_t *units = array_reserve(text, text->count + part.length) + text->count;
	if (target_read_memory(v8->process->pid, address + part.start * unit, units, size) != size)
		return false;
	for (size_t i = part.length; is_narrow && i > 0; i--)
		units[i - 1] = ((const uint8_t *)units)[i - 1];
	text->count += part.length;
	return true;
}

static size_t length_of(const struct v8 *v8, uint64_t string)
{
	return (uint32_t)v8_word(v8, string, v8->layout.string_length);
}

bool v8_read_string(struct v8 *v8, uint64_t string, size_t most, utf16_t *text)
{
	const struct v8_layout *layout = &v8->layout;
	struct string_part pending[MOST_STRING_PARTS + 1] = {{string, 0, min_u64(length_of(v8, string), most)}};
	size_t count = 1;
	for (int i = 0; count && i < MOST_STRING_PARTS; i++) {
		struct string_part part = pending[--count];
		int64_t type = v8_type(v8, part.string), form = type & layout->string_form_mask;
		bool is_narrow = (type & layout->string_encoding_mask) == layout->narrow_string;
		if (type < 0 || type >= layout->first_other_than_string ||
		    part.start + part.length > length_of(v8, part.string))
			return false;
		// Every form has its own fields right behind the length.
		int64_t fields = layout->string_length + (int64_t)sizeof(uint32_t);
		uint64_t first = v8_word(v8, part.string, fields), second = v8_word(v8, part.string, fields + WORD);
		if (form == layout->flat_string || form == layout->external_string) {
			uint64_t address = form == layout->flat_string ? part.string - 1 + (uint64_t)fields : second;
			if ((type & LACKS_ADDRESS) || !read_units(v8, address, is_narrow, part, text))
				return false;
		} else if (form == layout->joined_string) {
			size_t middle = length_of(v8, first), end = part.start + part.length;
			size_t start_in_second = saturating_sub(part.start, middle);
			if (end > middle)
				pending[count++] =
				    (struct string_part){second, start_in_second, end - middle - start_in_second};
			if (part.start < middle)
				pending[count++] = (struct string_part){first, part.start, min_u64(end, middle) - part.start};
		} else {
			part.start += form == layout->sliced_string ? (uint32_t)v8_small_integer(second) : 0;
			pending[count++] = (struct string_part){first, part.start, part.length};
		}
	}
	return !count;
}
