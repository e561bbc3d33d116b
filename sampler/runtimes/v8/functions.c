// Names a function as V8's own perf map does: NAME FILE:LINE:COLUMN.
#include "sampler/runtimes/v8/v8.h"

enum { LONGEST_STRING = 1024, LONGEST_SOURCE = 64 << 20, MOST_LINES = 4 << 20 };

typedef ARRAY(uint64_t) line_starts_t;

uint64_t v8_script_of(struct v8 *v8, uint64_t function)
{
	enum { DEBUG_INFO_WORDS = 6 };
	const struct v8_layout *layout = &v8->layout;
	uint64_t field = v8_word(v8, function, layout->function_script), script = 0;
	if (v8_type(v8, field) == layout->script_type)
		return field;
	// Up to Node 20, a debugger or coverage puts a record of its own in between.
	for (int64_t i = 1; i < DEBUG_INFO_WORDS && !script && v8_word(v8, field, WORD) == function; i++)
		script = v8_object(v8, field, i * WORD, layout->script_type);
	return script;
}

// A script's id is never used again.
uint64_t v8_identity_of(struct v8 *v8, uint64_t function)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t script = v8_type(v8, function) == layout->function_type ? v8_script_of(v8, function) : 0;
	if (!script)
		return 0;
	uint64_t parts[] = {v8_word(v8, script, layout->script_id), v8_word(v8, function, layout->function_scope)};
	return map_key_of_bytes(parts, sizeof parts, 0).key | 1;
}

static void append_utf8(bytes_t *bytes, uint32_t point)
{
	static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
	unsigned more = (unsigned)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	bytes_byte(bytes, marks[more] | point >> 6 * more);
	while (more--)
		bytes_byte(bytes, 0x80 | (point >> 6 * more & 0x3f));
}

// What is no string counts as empty.
static bool append_string(struct v8 *v8, bytes_t *bytes, uint64_t string)
{
	utf16_t text = {0};
	bool is_read = v8_is_string(v8, string) ? v8_read_string(v8, string, LONGEST_STRING, &text)
	                                        : v8_is_small_integer(string) || v8_type(v8, string) >= 0;
	for (size_t i = 0; i < text.count; i++) {
		uint32_t point = text.items[i];
		if ((point & 0xfc00) == 0xd800 && i + 1 < text.count && (text.items[i + 1] & 0xfc00) == 0xdc00)
			point = 0x10000 + ((point & 0x3ff) << 10) + (text.items[++i] & 0x3ffU);
		append_utf8(bytes, point < ' ' ? '?' : point);
	}
	array_free(&text);
	return is_read;
}

static void forget_lines(struct v8 *v8)
{
	map_each (entry, &v8->lines)
		array_free((line_starts_t *)entry->value);
	map_free_with_values(&v8->lines);
	v8->line_count = 0;
}

// V8 makes its own table of lines only when it needs one.
static const line_starts_t *lines_of(struct v8 *v8, uint64_t script)
{
	enum { LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR };
	uint64_t id = v8_word(v8, script, v8->layout.script_id);
	uint64_t source = v8_word(v8, script, v8->layout.script_source);
	line_starts_t *lines = map_get_pointer(&v8->lines, script, id);
	if (lines)
		return lines;
	utf16_t text = {0};
	// The collector may move the source while it is read.
	if (v8_read_string(v8, source, LONGEST_SOURCE, &text) &&
	    v8_word(v8, script, v8->layout.script_source) == source) {
		if (v8->line_count > MOST_LINES)
			forget_lines(v8);
		map_put_pointer(&v8->lines, script, id, lines = must_new(line_starts_t));
		array_push(lines, 0);
		for (size_t i = 0; i < text.count && lines->count < MOST_LINES; i++) {
			uint16_t unit = text.items[i];
			if (unit == '\n' || unit == LINE_SEPARATOR || unit == PARAGRAPH_SEPARATOR ||
			    (unit == '\r' && (i + 1 == text.count || text.items[i + 1] != '\n')))
				array_push(lines, i + 1);
		}
		v8->line_count += lines->capacity;
	}
	array_free(&text);
	return lines;
}

// A function's scope lists its variables, and then has its name, a slot, the name that V8 has inferred, and in
// older versions its position. The top level of a script has neither name nor position of its own.
static bool read_scope(struct v8 *v8, uint64_t scope, bytes_t *name, uint64_t *position)
{
	enum { KIND_MASK = 0xf };
	const struct v8_layout *layout = &v8->layout;
	if ((int64_t)(v8_word(v8, scope, layout->scope_flags) & KIND_MASK) != layout->scope_of_function)
		return true;
	int64_t count = v8_small_integer(v8_word(v8, scope, layout->scope_variable_count));
	int64_t at = layout->scope_variables + WORD * (count + (count < layout->scope_table_from ? count : 1));
	uint64_t start = v8_word(v8, scope, layout->scope_start ? layout->scope_start : at + 3L * WORD);
	*position = (uint32_t)v8_small_integer(start);
	return count >= 0 && v8_is_small_integer(start) && append_string(v8, name, v8_word(v8, scope, at)) &&
	       (name->count || append_string(v8, name, v8_word(v8, scope, at + 2L * WORD)));
}

static char *read_name(struct v8 *v8, uint64_t function)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t scope = v8_object(v8, function, layout->function_scope, layout->scope_type);
	uint64_t script = v8_script_of(v8, function), position = 0;
	const line_starts_t *lines = scope && script ? lines_of(v8, script) : NULL;
	bytes_t name = {0}, file = {0};
	char *text = NULL;
	if (lines && read_scope(v8, scope, &name, &position) &&
	    append_string(v8, &file, v8_word(v8, script, layout->script_name))) {
		int64_t line = (int64_t)array_count_up_to(lines, position);
		int64_t column = (int64_t)(position - lines->items[line - 1]) + 1;
		column += line == 1 ? v8_small_integer(v8_word(v8, script, layout->script_first_column)) : 0;
		line += v8_small_integer(v8_word(v8, script, layout->script_first_line));
		bytes_string(&name, name.count ? "" : "(anonymous)");
		bytes_string(&file, "");
		text = must_format("%s %s:%ld:%ld", name.items, file.items, line, column);
	}
	array_free(&name);
	array_free(&file);
	return text;
}

const struct code_range *v8_function_range(struct v8 *v8, uint64_t function, uint64_t identity)
{
	struct space *space = &v8->process->space;
	const struct code_range *range = space_find(space, function);
	if (range && range->end - range->start != 1)
		return NULL;
	if (range && map_get(&v8->functions, function, 0) == identity)
		return range;
	char *name = read_name(v8, function);
	// What has been read belongs together only if the function is still there.
	bool is_read = name && v8_identity_of(v8, function) == identity;
	if (is_read) {
		struct code *code = code_from_generated(&(struct generated_code){function, 1, name});
		space_add(space, &(struct code_range){function, function + 1, function, code});
		code_release(code);
		map_put(&v8->functions, function, 0, identity);
	}
	free(name);
	return is_read ? space_find(space, function) : NULL;
}

void v8_functions_forget(struct v8 *v8)
{
	map_each (entry, &v8->functions)
		space_remove(&v8->process->space, LAYER_GENERATED, entry->key, entry->key + 1);
	map_free(&v8->functions);
	forget_lines(v8);
}
