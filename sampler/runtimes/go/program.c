#include "sampler/runtimes/go/program.h"

#include <stdio.h>

#include "base/text.h"
#include "sampler/target/target.h"
#include "unwind/runtimes/go/go.h"
#include "unwind/symbols/data_symbols.h"

typedef ARRAY(uint64_t) addresses_t;

// What the file says. Addresses are its own.
struct go_file {
	char version[32]; // "" unless it has Go's code
	uint64_t goroutines;
	addresses_t reasons; // the places where they may be
};

// From Go 1.18 the version follows a header of this size, as a length and its text.
static void read_version(struct image *image, char *version, size_t size)
{
	enum { HEADER_SIZE = 32, FLAGS_AT = 15, HAS_TEXTS = 2 };
	GElf_Shdr section;
	uint8_t bytes[HEADER_SIZE + 64] = {0};
	if (!image_section(image, ".go.buildinfo", &section))
		return;
	image_read(image, section.sh_addr, bytes, sizeof bytes - 1);
	struct cursor rest = cursor_over(bytes + HEADER_SIZE, sizeof bytes - HEADER_SIZE);
	int length = (int)min_u64(cursor_uleb(&rest), size - 1);
	snprintf(version, size, "%.*s", length, cursor_string(&rest));
	if (!(bytes[FLAGS_AT] & HAS_TEXTS) || !*version)
		snprintf(version, size, "Go before 1.18");
	text_make_printable(version);
}

// What a function's 64-bit loads, stores and LEAs address relative to the PC, on x86-64. Some may be no
// instructions at all, so the caller has to check what it finds there.
static addresses_t addresses_used_by(struct image *image, const char *name)
{
	enum { LENGTH = 7, DISPLACEMENT_AT = 3 };
	addresses_t addresses = {0};
	struct go_function function = go_function_named(image, name);
	uint8_t code[4096];
	size_t size =
	    HAS_LINK_REGISTER ? 0 : image_read(image, function.start, code, min_u64(function.size, sizeof code));
	for (size_t at = 0; at + LENGTH <= size; at++) {
		int32_t displacement;
		memcpy(&displacement, code + at + DISPLACEMENT_AT, sizeof displacement);
		bool is_move = code[at + 1] == 0x89 || code[at + 1] == 0x8b || code[at + 1] == 0x8d;
		if ((code[at] & 0xfb) == 0x48 && is_move && (code[at + 2] & 0xc7) == 0x05)
			array_push(&addresses, function.start + at + LENGTH + (uint64_t)(int64_t)displacement);
	}
	return addresses;
}

static bool has_address(const addresses_t *addresses, uint64_t address)
{
	array_each (each, addresses)
		if (*each == address)
			return true;
	return false;
}

// allgadd appends to that slice and no other, so it uses all three of its words. 0 unless just one fits.
static uint64_t find_stripped_list(struct image *image)
{
	addresses_t used = addresses_used_by(image, "runtime.allgadd");
	uint64_t found = 0;
	bool is_certain = true;
	array_each (address, &used) {
		if (has_address(&used, *address + WORD) && has_address(&used, *address + 2 * (uint64_t)WORD)) {
			is_certain &= !found || found == *address;
			found = *address;
		}
	}
	array_free(&used);
	return is_certain ? found : 0;
}

static void load(struct image *image, void *zeroed)
{
	struct go_file *file = zeroed;
	read_version(image, file->version, sizeof file->version);
	if (!*file->version)
		return;
	const struct symbol *list = data_symbols_named(image, "runtime.allgs"),
	                    *reasons = data_symbols_named(image, "runtime.waitReasonStrings");
	file->goroutines = list ? list->start : find_stripped_list(image);
	if (reasons)
		array_push(&file->reasons, reasons->start);
	else
		file->reasons = addresses_used_by(image, "runtime.goroutineheader");
}

static void clear(void *file)
{
	array_free(&((struct go_file *)file)->reasons);
}

static const struct image_table_type file_type = {sizeof(struct go_file), load, clear};

// A file that no walk has needed stays closed.
static void match_go(const struct code_range *range, void *found)
{
	struct image *image = range->code->image;
	if (image && image->opened && *((const struct go_file *)image_table(image, &file_type))->version)
		*(const struct code_range **)found = range;
}

static const struct go_layout *layout_of(const char *version)
{
	const char *number = text_after(version, "go1.");
	unsigned long minor = number ? strtoul(number, NULL, 10) : 0;
	for (const struct go_layout *layout = go_layouts; layout->minor; layout++)
		if (layout->minor == minor)
			return layout;
	return NULL;
}

static uint64_t word_at(int pid, uint64_t address)
{
	uint64_t word;
	return target_read_memory(pid, address, &word, sizeof word) == sizeof word ? word : 0;
}

static void read_reason(int pid, uint64_t table, size_t number, char *text, size_t size)
{
	uint64_t string = table + number * 2 * WORD;
	size_t length = min_u64(word_at(pid, string + WORD), size - 1);
	text[target_read_memory(pid, word_at(pid, string), text, length)] = 0;
}

static uint64_t find_reasons(const struct go_file *file, uint64_t bias, int pid)
{
	array_each (address, &file->reasons) {
		char first[32];
		read_reason(pid, *address + bias, 1, first, sizeof first);
		if (strcmp(first, "GC assist marking") == 0)
			return *address + bias;
	}
	return 0;
}

static enum go_search give_up(const struct process *process, const char *version, const char *cause)
{
	char *note = must_format("the goroutines of %s (%s) are not shown: %s", process->name, version, cause);
	log_note(process->collector->log, note);
	free(note);
	return GO_UNREADABLE;
}

enum go_search go_program_find(struct go_program *program, struct process *process)
{
	const struct code_range *range = NULL;
	space_each_module(&process->space, match_go, &range);
	if (!range)
		return GO_NOT_YET;
	const struct go_file *file = image_table(range->code->image, &file_type);
	const struct go_layout *layout = layout_of(file->version);
	if (range->code->image->is_i386)
		return give_up(process, file->version, "it is a 32-bit program");
	if (!layout)
		return give_up(process, file->version, "sonde does not know that version");
	if (!file->goroutines)
		return give_up(process, file->version, "it is stripped; build it without -ldflags=-s");
	int pid = process->pid;
	uint64_t list = file->goroutines + range->bias;
	// The first is the main goroutine. It has its id by the time that there is a second.
	uint64_t first = word_at(pid, list + WORD) > 1 ? word_at(pid, word_at(pid, list)) : 0;
	uint64_t self = first ? word_at(pid, first + layout->self) : 0,
	         id = first ? word_at(pid, first + layout->id) : 0;
	// Nothing at all can be read of a process that has just ended.
	if (!first || !word_at(pid, list))
		return GO_NOT_YET;
	if (self != first || id != 1)
		return give_up(process, file->version, "its memory is not laid out as that version's");
	*program = (struct go_program){layout, list, find_reasons(file, range->bias, pid)};
	return GO_FOUND;
}

const char *go_reason(struct go_program *program, int pid, uint8_t number)
{
	char *text = program->reasons && number < MOST_GO_REASONS ? program->reason_texts[number] : NULL;
	if (text && !*text)
		read_reason(pid, program->reasons, number, text, sizeof *program->reason_texts);
	return text && *text ? text : "a wait of Go's";
}
