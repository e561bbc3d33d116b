// The names, files and lines of methods, spelt as runtime-hooks/jvm does.
#include "sampler/runtimes/jvm/vm/jvm.h"
#include "unwind/runtimes/jvm/method_names.h"

struct line {
	uint32_t start, number;
};

struct method {
	char *name, *file;
	ARRAY(struct line) lines;
};

struct parts {
	struct jvm_record constant;
	uint64_t pool, class;
	struct java_name owner;
};

static char *read_name(const struct jvm *jvm, uint64_t method, struct parts *parts)
{
	const struct jvm_layout *layout = &jvm->layout;
	jvm_read_record(jvm, &parts->constant, jvm_field(jvm, method, layout->method_constant, WORD),
	                layout->constant_size);
	parts->pool = jvm_record_field(&parts->constant, layout->constant_pool, WORD);
	parts->class = jvm_field(jvm, parts->pool, layout->pool_class, WORD);
	parts->owner = jvm_class_name(jvm, parts->class);
	struct java_name own = jvm_pool_text(
	    jvm, parts->pool, jvm_record_field(&parts->constant, layout->constant_name_index, sizeof(uint16_t)));
	struct java_name descriptor =
	    jvm_pool_text(jvm, parts->pool,
	                  jvm_record_field(&parts->constant, layout->constant_descriptor_index, sizeof(uint16_t)));
	return *parts->owner.text && *own.text ? java_method_name(parts->owner.text, own.text, descriptor.text)
	                                       : NULL;
}

char *jvm_method_name(const struct jvm *jvm, uint64_t method)
{
	struct parts parts;
	return read_name(jvm, method, &parts);
}

// The file lies in its package's folder.
static char *read_file(const struct jvm *jvm, const struct parts *parts)
{
	uint64_t index = jvm_field(jvm, parts->pool, jvm->layout.pool_file_index, sizeof(uint16_t)) |
	                 jvm_field(jvm, parts->class, jvm->layout.class_file_index, sizeof(uint16_t));
	struct java_name name = jvm_pool_text(jvm, parts->pool, index);
	const char *dot = strrchr(parts->owner.text, '.');
	int folder = *name.text && dot ? (int)(dot + 1 - parts->owner.text) : 0;
	char *file = must_format("%.*s%s", folder, parts->owner.text, name.text);
	for (int i = 0; i < folder; i++)
		if (file[i] == '.')
			file[i] = '/';
	return file;
}

static uint32_t signed_step(const struct jvm *jvm, struct cursor *stream)
{
	uint32_t number = jvm_packed_number(jvm, stream);
	return number >> 1 ^ -(number & 1);
}

// The table follows the bytecode. A byte holds a step in the code and one in lines, unless either is too large.
static void read_lines(const struct jvm *jvm, const struct jvm_record *constant, struct method *method)
{
	enum { LARGE_STEPS = 0xff, LINE_BITS = 3, LARGEST_TABLE = 1 << 18 };
	const struct jvm_layout *layout = &jvm->layout;
	if (layout->has_lines_flag == ABSENT ||
	    !(jvm_record_field(constant, layout->constant_flags, sizeof(uint16_t)) & layout->has_lines_flag))
		return;
	uint64_t start =
	    layout->constant_size + jvm_record_field(constant, layout->constant_code_size, sizeof(uint16_t));
	uint64_t end = jvm_record_field(constant, layout->constant_words, sizeof(int32_t)) * WORD;
	bytes_t bytes =
	    jvm_bytes(jvm, constant->address + start, min_u64(saturating_sub(end, start), LARGEST_TABLE));
	struct cursor table = cursor_over(bytes.items, bytes.count);
	struct line line = {0};
	for (uint32_t byte; (byte = cursor_byte(&table));) {
		line.start += byte == LARGE_STEPS ? signed_step(jvm, &table) : byte >> LINE_BITS;
		line.number += byte == LARGE_STEPS ? signed_step(jvm, &table) : byte % (1 << LINE_BITS);
		array_push(&method->lines, line);
	}
	array_free(&bytes);
}

struct source_place jvm_method_place(const struct jvm *jvm, struct map *methods, uint64_t address,
                                     uint32_t bytecode_index)
{
	struct method *method = map_get_pointer(methods, address, 0);
	if (!method) {
		struct parts parts;
		map_put_pointer(methods, address, 0, method = must_new(struct method));
		method->name = read_name(jvm, address, &parts);
		method->file = read_file(jvm, &parts);
		read_lines(jvm, &parts.constant, method);
	}
	const struct line *best = NULL;
	array_each (line, &method->lines)
		if (line->start <= bytecode_index && (!best || line->start > best->start))
			best = line;
	return (struct source_place){method->name, method->file, best ? best->number : 0};
}

void jvm_methods_free(struct map *methods)
{
	map_each (entry, methods) {
		struct method *method = (struct method *)entry->value;
		free(method->name);
		free(method->file);
		array_free(&method->lines);
	}
	map_free_with_values(methods);
}
