// Opens a core and reads its headers. The file is read, never mapped: it may be cut short under us.
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/text.h"
#include "sampler/target/core/parts.h"
#include "unwind/arch/i386.h"

#define LARGEST_NOTES (512 * MIB)
#define REMEDY_FOR_CUT "check 'ulimit -c' and the free space where it was written"

static bool open_file(struct core *core, const char *path, struct error *error)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(error, "it is not a regular file; name a core file");
	core->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (core->descriptor < 0 || fstat(core->descriptor, &status))
		return fail(error, "%s; check its path and permissions", strerror(errno));
	core->size = (uint64_t)status.st_size;
	core->modified = timespec_to_ns(status.st_mtim);
	core->folder = must_strndup(path, (size_t)(text_file_name(path) - path));
	return core->size || fail(error, "it is empty; " REMEDY_FOR_CUT);
}

static bool check_start(const struct core *core, struct error *error)
{
	static const struct {
		const char *start, *verdict;
	} others[] = {
	    {"\x28\xb5\x2f\xfd", "it is compressed; unpack it with unzstd, or 'coredumpctl dump -o FILE'"},
	    {"\x04\x22\x4d\x18", "it is compressed; unpack it with unlz4, or 'coredumpctl dump -o FILE'"},
	    {"\xfd\x37\x7a\x58", "it is compressed; unpack it with unxz, or 'coredumpctl dump -o FILE'"},
	    {"\x1f\x8b", "it is compressed; unpack it with gunzip"},
	    {"SONDELOG", "it is a recording; read it with 'sonde report'"},
	    {"ProblemType:", "it is Apport's report; take the core out with apport-unpack"},
	};
	char start[16] = "";
	if (pread(core->descriptor, start, sizeof start - 1, 0) < 0)
		return fail(error, "%s; check the disk that it is on", strerror(errno));
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (text_starts_with(start, others[i].start))
			return fail(error, "%s", others[i].verdict);
	return text_starts_with(start, ELFMAG) || fail(error, "it is not a core file; make one with 'gcore PID'");
}

static bool check_header(struct core *core, Elf *elf, GElf_Ehdr *header, struct error *error)
{
	if (!gelf_getehdr(elf, header))
		return fail(error, "its ELF header is cut short or damaged; make the core again");
	if (header->e_type != ET_CORE)
		return fail(error, "it is a program or library, not a core file; name only the core");
	core->is_32_bit = header->e_ident[EI_CLASS] == ELFCLASS32;
	bool is_ours =
	    core->is_32_bit ? RUNS_I386 && header->e_machine == EM_386 : header->e_machine == NATIVE_ELF_MACHINE;
	return (is_ours && header->e_ident[EI_DATA] == ELFDATA2LSB) ||
	       fail(error, "it is from another kind of CPU; read it on a machine like the one that made it");
}

static bool read_notes(struct core *core, const GElf_Phdr *segment, uint64_t *allowance)
{
	size_t size =
	    min_u64(min_u64(segment->p_filesz, saturating_sub(core->size, segment->p_offset)), *allowance);
	*allowance -= size;
	uint8_t *bytes = must_calloc(size + 1, 1);
	ssize_t got = size ? pread(core->descriptor, bytes, size, (off_t)segment->p_offset) : 0;
	bool is_whole = core_take_notes(core, cursor_over(bytes, got < 0 ? 0 : (size_t)got));
	free(bytes);
	return is_whole;
}

static bool read_segments(struct core *core, Elf *elf, const GElf_Ehdr *header, struct error *error)
{
	GElf_Phdr segment;
	uint64_t whole_size = header->e_phoff + (uint64_t)header->e_phnum * header->e_phentsize;
	uint64_t allowance = min_u64(core->size, LARGEST_NOTES);
	bool has_good_notes = true;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_offset > INT64_MAX || segment.p_filesz > INT64_MAX - segment.p_offset)
			continue;
		whole_size = max_u64(whole_size, segment.p_filesz ? segment.p_offset + segment.p_filesz : 0);
		if (segment.p_type == PT_NOTE)
			has_good_notes &= read_notes(core, &segment, &allowance);
		else if (segment.p_type == PT_LOAD && segment.p_vaddr + segment.p_memsz > segment.p_vaddr)
			array_push(&core->segments, {segment.p_vaddr, segment.p_vaddr + segment.p_memsz, segment.p_offset,
			                             min_u64(segment.p_filesz, segment.p_memsz), segment.p_flags});
	}
	array_sort(&core->segments, compare_keys);
	array_sort(&core->mappings, compare_keys);
	bool is_cut = whole_size > core->size;
	if (!core->threads.count && is_cut)
		return fail(error,
		            "it is cut short at %" PRIu64 " of %" PRIu64 " bytes, before its list of threads; %s",
		            core->size, whole_size, REMEDY_FOR_CUT);
	if (!core->threads.count)
		return fail(error, "it is damaged, and lists no thread; make the core again");
	if (is_cut)
		fail(&core->damage,
		     "the core is cut short at %" PRIu64 " of %" PRIu64
		     " bytes, so stacks may end early; " REMEDY_FOR_CUT,
		     core->size, whole_size);
	else if (!has_good_notes)
		fail(&core->damage, "the core's notes are damaged, so threads or names may be missing; make it again");
	core->pid = core->pid ? core->pid : core->threads.items[0].tid;
	return true;
}

struct core *core_open(const char *path, struct error *error)
{
	struct core *core = must_new(struct core);
	GElf_Ehdr header;
	core->descriptor = -1;
	bool is_read = open_file(core, path, error) && check_start(core, error);
	elf_version(EV_CURRENT);
	Elf *elf = is_read ? elf_begin(core->descriptor, ELF_C_READ, NULL) : NULL;
	is_read = is_read && check_header(core, elf, &header, error) && read_segments(core, elf, &header, error);
	elf_end(elf);
	if (is_read)
		return core;
	core_close(core);
	return NULL;
}

void core_close(struct core *core)
{
	array_each (file, &core->files) {
		if (file->descriptor >= 0)
			close(file->descriptor);
		free(file->path);
		free(file->problem);
	}
	if (core->descriptor >= 0)
		close(core->descriptor);
	array_free(&core->threads);
	array_free(&core->segments);
	array_free(&core->mappings);
	array_free(&core->files);
	free(core->folder);
	free(core);
}
