// What is remembered of code objects.
//
// One can be freed, and another take its address. An agent sends the pointers to its file, name and lines,
// which mostly tells. But the allocator can give those the same addresses too, so a code object is read again
// from time to time, and the more often the younger it is.
#include "base/text.h"
#include "sampler/runtimes/python/python.h"

enum { LARGEST_HEADER = 256, MOST_CODES = 1 << 17, MOST_COPIES = 256 };

static uint32_t int_at(const uint64_t *header, unsigned offset)
{
	return (uint32_t)(header[offset / 8] >> offset % 8 * 8);
}

// The allocator keeps its own pointer where a freed object's reference count was.
static bool is_freed(const struct python *python, const uint64_t *header)
{
	return !python->layout.is_free_threaded && (!header[0] || (header[0] >> 33 & 0x7fff));
}

static uint32_t read_function(const struct python *python, struct thread *thread, const uint64_t *header)
{
	char *name = python_read_text(python, thread, header[python->layout.name / 8]),
	     *file = python_read_text(python, thread, header[python->layout.file / 8]);
	bool is_anonymous = name && text_ends_with(name, ">") && strcmp(name, "<module>") != 0;
	uint32_t function = script_function(thread->process->collector, "py", name, file,
	                                    is_anonymous ? int_at(header, python->layout.first_line) : 0);
	free(name);
	free(file);
	return function;
}

static bool read_bytecode(const struct python *python, const struct thread *thread, uint64_t address,
                          const uint64_t *header, struct python_code *code)
{
	const struct python_layout *layout = &python->layout;
	bytes_t table = {0};
	if (python_read_bytes(python, thread, header[layout->lines / 8], &table))
		python_decode_lines(layout->minor, cursor_over(table.items, table.count),
		                    int_at(header, layout->first_line), &code->lines);
	array_free(&table);
	if (layout->minor >= 11) {
		code->bytecode = address + layout->bytecode;
		code->size = 2 * header[layout->size / 8];
		code->first_traceable = 2 * (uint64_t)int_at(header, layout->first_traceable);
		return true;
	}
	code->bytecode = header[layout->bytecode / 8] + layout->bytes_data;
	return thread_read_memory(thread, header[layout->bytecode / 8] + layout->size, &code->size,
	                          sizeof code->size);
}

// Leaves what is known as it is if there is no code object now, as after the process has ended.
static void read_again(const struct python *python, struct thread *thread, uint64_t address,
                       struct python_code *code)
{
	const struct python_layout *layout = &python->layout;
	uint64_t header[LARGEST_HEADER / sizeof(uint64_t)];
	code->checked_at = clock_now();
	if (!thread_read_memory(thread, address, header,
	                        layout->minor >= 11 ? layout->bytecode : layout->lines + sizeof *header) ||
	    header[layout->type / 8] != python->code_type || is_freed(python, header))
		return;
	uint64_t identity =
	    script_identity(header + layout->file / 8, layout->lines + sizeof *header - layout->file);
	uint32_t function = read_function(python, thread, header);
	if (!function || (function == code->function && identity == code->identity))
		return;
	array_free(&code->lines);
	*code = (struct python_code){identity, code->checked_at, code->checked_at, function};
	if (!read_bytecode(python, thread, address, header, code))
		code->function = 0;
}

struct python_code *python_code_at(struct python *python, struct thread *thread, uint64_t address,
                                   uint64_t identity)
{
	struct python_code *code = map_get_pointer(&python->codes, address, 0);
	if (!code) {
		if (python->codes.count >= MOST_CODES)
			python_free_codes(python);
		map_put_pointer(&python->codes, address, 0, code = must_new(struct python_code));
	}
	if (!code->function || (identity && identity != code->identity) ||
	    script_is_due_for_check(python->now, code->checked_at, code->first_seen))
		read_again(python, thread, address, code);
	return code->function && (!identity || identity == code->identity) ? code : NULL;
}

// A free-threaded build has an array of them: their number, and a pointer for each.
uint64_t python_find_instruction(const struct python *python, const struct thread *thread, uint64_t address,
                                 struct python_code *code, uint64_t instruction)
{
	uint64_t array, count, copies[MOST_COPIES];
	if (instruction - code->bytecode < code->size)
		return instruction - code->bytecode;
	if (instruction - code->bytecode_copy >= code->size && python->layout.bytecode_copies &&
	    thread_read_memory(thread, address + python->layout.bytecode_copies, &array, sizeof array) &&
	    thread_read_memory(thread, array, &count, sizeof count) &&
	    thread_read_memory(thread, array + sizeof count, copies, min_u64(count, MOST_COPIES) * sizeof *copies))
		for (size_t i = 0; i < min_u64(count, MOST_COPIES); i++)
			code->bytecode_copy = instruction - copies[i] < code->size ? copies[i] : code->bytecode_copy;
	return min_u64(instruction - code->bytecode_copy, code->size);
}

void python_free_codes(struct python *python)
{
	map_each (entry, &python->codes)
		array_free(&((struct python_code *)entry->value)->lines);
	map_free_with_values(&python->codes);
}
