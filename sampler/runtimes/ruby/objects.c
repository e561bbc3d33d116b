// Strings and paths.
#include "sampler/runtimes/ruby/ruby.h"
#include "sampler/target/target.h"

enum { LONGEST_TEXT = 1024, SMALLEST_OBJECT = 40 };

// Numbers, symbols and nil are no addresses.
static bool read_object(const struct ruby_layout *layout, const struct thread *thread, uint64_t address,
                        uint32_t type, uint64_t *object)
{
	return address % sizeof *object == 0 && thread_read_memory(thread, address, object, SMALLEST_OBJECT) &&
	       (object[0] & layout->type_mask) == type;
}

char *ruby_read_string(const struct ruby_layout *layout, const struct thread *thread, uint64_t address)
{
	uint64_t object[SMALLEST_OBJECT / sizeof(uint64_t)];
	char text[LONGEST_TEXT];
	if (!read_object(layout, thread, address, layout->string_type, object))
		return NULL;
	// A text within its object ends in a zero byte.
	bool is_apart = object[0] & layout->string_is_apart;
	size_t size = target_read_memory(
	    thread->task, is_apart ? object[layout->string_pointer / 8] : address + layout->string_embedded, text,
	    is_apart ? min_u64(object[layout->string_length / 8], sizeof text) : sizeof text);
	return must_strndup(text, size);
}

// It is a string, or an array of the path as it was given and the real path, which may be nil.
char *ruby_read_path(const struct ruby_layout *layout, const struct thread *thread, uint64_t address)
{
	uint64_t object[SMALLEST_OBJECT / sizeof(uint64_t)], paths[2];
	if (!read_object(layout, thread, address, layout->array_type, object))
		return ruby_read_string(layout, thread, address);
	uint64_t items = object[0] & layout->array_is_embedded ? address + layout->array_embedded
	                                                       : object[layout->array_pointer / 8];
	if (!thread_read_memory(thread, items, paths, sizeof paths))
		return NULL;
	char *real = ruby_read_string(layout, thread, paths[1]);
	return real ? real : ruby_read_string(layout, thread, paths[0]);
}
