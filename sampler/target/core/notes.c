// The notes of a core: its threads, its signal and its mapped files. The offsets are those of the kernel's
// elf_prstatus, elf_prpsinfo and siginfo_t, for either size of word.
#include <elf.h>
#include <limits.h>
#include <signal.h>

#include "sampler/target/core/parts.h"
#include "unwind/elf/notes.h"

enum { MOST_THREADS = 1 << 20 };

static size_t word_of(const struct core *core)
{
	return core->is_32_bit ? 4 : 8;
}

static uint64_t field(struct cursor contents, size_t offset, size_t size)
{
	cursor_take(&contents, offset);
	return cursor_fixed(&contents, size);
}

// The thread that took the signal comes first. gcore stops a living process with SIGSTOP.
static bool take_status(struct core *core, struct cursor contents)
{
	size_t word = word_of(core);
	struct core_thread thread = {(uint32_t)field(contents, 16 + 2 * word, 4)};
	int signal = (int)field(contents, 12, 2);
	cursor_take(&contents, 32 + 10 * word);
	if (!thread.tid || core->threads.count == MOST_THREADS ||
	    !core_thread_take_registers(&thread, contents, core->is_32_bit))
		return false;
	if (!core->threads.count && signal != SIGSTOP)
		core->signal = (struct core_signal){signal, thread.tid};
	array_push(&core->threads, thread);
	return true;
}

static void take_process(struct core *core, struct cursor contents)
{
	size_t name_at = core->is_32_bit ? 28 : 40;
	core->pid = (uint32_t)field(contents, name_at - 16, 4);
	cursor_take(&contents, name_at);
	struct cursor name = cursor_take(&contents, sizeof core->name - 1),
	              command = cursor_take(&contents, sizeof core->command - 1);
	if (contents.overrun)
		return;
	memcpy(core->name, name.at, name.left);
	memcpy(core->command, command.at, command.left);
	for (size_t length = strlen(core->command); length && core->command[length - 1] == ' ';)
		core->command[--length] = 0;
}

static void take_signal(struct core *core, struct cursor contents)
{
	struct core_signal *signal = &core->signal;
	size_t details_at = round_up(12, word_of(core));
	if (core->threads.count != 1 || (int)field(contents, 0, 4) != signal->number)
		return;
	signal->has_details = true;
	signal->code = (int)field(contents, 8, 4);
	signal->address = field(contents, details_at, word_of(core));
	signal->sender = (uint32_t)field(contents, details_at, 4);
}

static void take_auxiliary_vector(struct core *core, struct cursor contents)
{
	while (contents.left) {
		uint64_t type = cursor_fixed(&contents, word_of(core)), value = cursor_fixed(&contents, word_of(core));
		if (type == AT_SYSINFO_EHDR)
			core->vdso = value;
	}
}

// A file that is mapped again from its start, after a gap, has been loaded twice.
static void add_mapping(struct core *core, struct core_mapping mapping, const char *path)
{
	const struct core_mapping *last =
	    core->mappings.count ? &core->mappings.items[core->mappings.count - 1] : NULL;
	bool goes_on = last && strcmp(core->files.items[last->file].path, path) == 0 &&
	               (mapping.offset || last->end == mapping.start);
	if (!goes_on)
		array_push(&core->files,
		           {must_strndup(path, PATH_MAX), mapping.offset ? 0 : mapping.start, .descriptor = -1});
	mapping.file = core->files.count - 1;
	array_push(&core->mappings, mapping);
}

static bool take_files(struct core *core, struct cursor contents)
{
	size_t word = word_of(core);
	uint64_t count = cursor_fixed(&contents, word), page_size = cursor_fixed(&contents, word);
	struct cursor ranges = cursor_take(&contents, min_u64(count, UINT32_MAX) * 3 * word);
	while (ranges.left && !contents.overrun) {
		struct core_mapping mapping = {cursor_fixed(&ranges, word)};
		mapping.end = cursor_fixed(&ranges, word);
		mapping.offset = cursor_fixed(&ranges, word) * page_size;
		const char *path = cursor_string(&contents);
		if (!contents.overrun && mapping.start < mapping.end)
			add_mapping(core, mapping, path);
	}
	return !contents.overrun;
}

bool core_take_notes(struct core *core, struct cursor notes)
{
	bool is_good = true;
	for (struct note note; note_next(&notes, &note);) {
		if (note_is_of(&note, "LINUX") && core->threads.count)
			core_thread_take_note(&core->threads.items[core->threads.count - 1], note.type, note.contents);
		switch (note_is_of(&note, "CORE") ? note.type : 0) {
		case NT_PRSTATUS: is_good &= take_status(core, note.contents); break;
		case NT_PRPSINFO: take_process(core, note.contents); break;
		case NT_SIGINFO: take_signal(core, note.contents); break;
		case NT_AUXV: take_auxiliary_vector(core, note.contents); break;
		case NT_FILE: is_good &= take_files(core, note.contents); break;
		default: break;
		}
	}
	return is_good && !notes.overrun;
}
