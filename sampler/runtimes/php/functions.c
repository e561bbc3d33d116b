// What is remembered of functions.
//
// A closure has a copy of its function, which soon goes, and without OPcache all go at the end of a request. So
// one is read again from time to time, and the more often the younger it is.
#include "base/text.h"
#include "sampler/runtimes/php/php.h"

enum { LARGEST_HEADER = 256, LONGEST_TEXT = 1024, MOST_INSTRUCTIONS = 1 << 17, MOST_FUNCTIONS = 1 << 17 };
enum { TYPE_BITS = 15, LAST_FUNCTION_TYPE = 4 };

static uint32_t int_at(const uint64_t *words, unsigned offset)
{
	return (uint32_t)(words[offset / 8] >> offset % 8 * 8);
}

// An anonymous class's name goes on after a zero byte, with a number that differs from run to run.
static bool read_text(const struct php_layout *layout, const struct thread *thread, uint64_t address,
                      char text[LONGEST_TEXT])
{
	uint64_t header[4];
	if (!thread_read_memory(thread, address, header, layout->text) ||
	    (int_at(header, layout->text_type) & TYPE_BITS) != layout->string_type)
		return false;
	size_t length = min_u64(header[layout->text_length / 8], LONGEST_TEXT - 1);
	text[length] = 0;
	return length && thread_read_memory(thread, address + layout->text, text, length);
}

static uint32_t read_name(const struct php_layout *layout, struct thread *thread, const uint64_t *header,
                          bool is_internal)
{
	char name[LONGEST_TEXT] = "{main}", scope[LONGEST_TEXT] = "", file[LONGEST_TEXT] = "";
	uint64_t has_name = header[layout->name / 8], class = has_name ? header[layout->scope / 8] : 0, class_name;
	if ((is_internal && !has_name) || (has_name && !read_text(layout, thread, has_name, name)) ||
	    (class && !(thread_read_memory(thread, class + layout->class_name, &class_name, sizeof class_name) &&
	                read_text(layout, thread, class_name, scope))) ||
	    (!is_internal && !read_text(layout, thread, header[layout->file / 8], file)))
		return 0;
	char *whole = must_format("%s%s%s", scope, class ? "::" : "", name);
	uint32_t id = script_function(
	    thread->process->collector, "php", whole, file,
	    !is_internal && text_ends_with(name, "{closure}") ? int_at(header, layout->file + sizeof *header) : 0);
	free(whole);
	return id;
}

static void read_lines(const struct php_layout *layout, const struct thread *thread, size_t count,
                       struct php_function *function)
{
	uint64_t *words = must_calloc(count + 1, layout->instruction_size);
	if (thread_read_memory(thread, function->instructions, words, count * layout->instruction_size))
		for (size_t i = 0; i < count; i++)
			array_push(&function->lines, int_at(words + i * layout->instruction_size / 8, layout->line));
	free(words);
}

// Leaves what is known as it is if the address now has something else.
static void read_again(struct php *php, struct thread *thread, uint64_t address, uint64_t wanted,
                       struct php_function *function)
{
	const struct php_layout *layout = php->layout;
	uint64_t header[LARGEST_HEADER / sizeof(uint64_t)], now = function->checked_at = clock_now();
	if (!thread_read_memory(thread, address, header, layout->scope + sizeof *header) ||
	    (uint8_t)*header > LAST_FUNCTION_TYPE)
		return;
	bool is_internal = (uint8_t)*header == layout->internal_type;
	if (is_internal) {
		uint32_t id = read_name(layout, thread, header, true);
		if (id && !(int_at(header, layout->flags) & layout->closure_flag))
			map_put(&php->internals, address, 0, id);
		if (!wanted || !function->id || function->is_internal) {
			array_free(&function->lines);
			*function = (struct php_function){id, true};
		}
		return;
	}
	if (!thread_read_memory(thread, address, header, layout->file + php_identity_size(layout)))
		return;
	uint64_t identity = script_identity(header + layout->file / 8, php_identity_size(layout)),
	         instructions = header[layout->instructions / 8];
	uint32_t id = wanted && wanted != identity ? 0 : read_name(layout, thread, header, false);
	if (!id || (id == function->id && identity == function->identity && instructions == function->instructions))
		return;
	function->lines.count = 0;
	*function = (struct php_function){id, false, instructions, identity, now, now, function->lines};
	read_lines(layout, thread, min_u64(int_at(header, layout->instruction_count), MOST_INSTRUCTIONS), function);
}

const struct php_function *php_function_of(struct php *php, struct thread *thread,
                                           const struct captured_frame *frame, uint64_t identity,
                                           bool is_doubted)
{
	// Only the address tells apart functions that share their lines, but each closure has another.
	uint64_t address = script_function_of(frame),
	         key = identity && frame->words[2] & php->layout->closure_call_flag ? 1 : address;
	if (php->functions.count >= MOST_FUNCTIONS)
		php_free_functions(php);
	php->internal = (struct php_function){(uint32_t)map_get(&php->internals, address, 0), true};
	if (php->internal.id)
		return &php->internal;
	struct php_function *function = map_get_pointer(&php->functions, key, identity);
	if (!function)
		map_put_pointer(&php->functions, key, identity, function = must_new(struct php_function));
	if (!function->id || is_doubted ||
	    script_is_due_for_check(php->now, function->checked_at, function->first_seen))
		read_again(php, thread, address, identity, function);
	return function->id ? function : NULL;
}

void php_free_functions(struct php *php)
{
	map_each (entry, &php->functions)
		array_free(&((struct php_function *)entry->value)->lines);
	map_free_with_values(&php->functions);
	map_free(&php->internals);
}
