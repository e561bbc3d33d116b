#include "sampler/protocol/program_kind.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "unwind/arch/machine.h"

static bool join(char *path, size_t size, const char *folder, size_t folder_length, const char *name)
{
	size_t length = strlen(name);
	if (folder_length + length + 2 > size)
		return false;
	memcpy(path, folder, folder_length);
	if (folder_length)
		path[folder_length++] = '/';
	memcpy(path + folder_length, name, length + 1);
	return true;
}

bool program_find(const char *name, char *path, size_t size)
{
	if (strchr(name, '/'))
		return join(path, size, "", 0, name);
	const char *folders = getenv("PATH");
	for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
		size_t length = strcspn(folders, ":");
		struct stat status = {0};
		if (join(path, size, folders, length, name) &&
		    raw_syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
		    raw_syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
			return true;
		folders += length;
		if (!*folders)
			return false;
	}
}

// ASan's runtime is always the first library needed, and its name lies in the first segment.
static bool needs_asan(long file, const Elf64_Phdr *dynamic, const Elf64_Phdr *first_load)
{
	enum { MOST_ENTRIES = 48 };
	Elf64_Dyn entries[MOST_ENTRIES] = {0};
	char name[24] = "";
	raw_syscall(SYS_pread64, file, entries, sizeof entries, dynamic->p_offset);
	for (size_t i = 1; i < MOST_ENTRIES && entries[0].d_tag == DT_NEEDED && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == DT_STRTAB)
			raw_syscall(SYS_pread64, file, name, sizeof name - 1,
			            entries[i].d_un.d_ptr - first_load->p_vaddr + entries[0].d_un.d_val);
	return strstr(name, "libasan.so") || strstr(name, "libclang_rt.asan");
}

static bool has_go_note(long file, const Elf64_Phdr *segment)
{
	char notes[512] = "";
	size_t size = min_u64(segment->p_filesz, sizeof notes);
	raw_syscall(SYS_pread64, file, notes, size, segment->p_offset);
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) + sizeof "Go" <= size;) {
		Elf64_Nhdr note;
		memcpy(&note, notes + at, sizeof note);
		if (memcmp(notes + at + sizeof note, "Go", sizeof "Go") == 0)
			return true;
		at += sizeof note + round_up(note.n_namesz, 4) + round_up(note.n_descsz, 4);
	}
	return false;
}

static enum program_kind kind_of_elf(long file, const Elf64_Ehdr *header)
{
	enum { MOST_SEGMENTS = 16 };
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != NATIVE_ELF_MACHINE)
		return PROGRAM_FOREIGN;
	Elf64_Phdr segments[MOST_SEGMENTS] = {0};
	const Elf64_Phdr *first_load = NULL, *dynamic = NULL;
	char loader[128] = "";
	raw_syscall(SYS_pread64, file, segments, min_u64(header->e_phnum, MOST_SEGMENTS) * sizeof *segments,
	            header->e_phoff);
	for (const Elf64_Phdr *segment = segments; segment < segments + MOST_SEGMENTS; segment++) {
		if (segment->p_type == PT_NOTE && has_go_note(file, segment))
			return PROGRAM_GO;
		if (segment->p_type == PT_INTERP)
			raw_syscall(SYS_pread64, file, loader, sizeof loader - 1, segment->p_offset);
		else if (segment->p_type == PT_DYNAMIC)
			dynamic = segment;
		else if (segment->p_type == PT_LOAD && !first_load)
			first_load = segment;
	}
	if (!*loader)
		return PROGRAM_STATIC;
	if (strstr(loader, "ld-musl"))
		return PROGRAM_MUSL;
	return dynamic && first_load && needs_asan(file, dynamic, first_load) ? PROGRAM_ASAN : PROGRAM_DYNAMIC;
}

static bool changes_identity(const struct stat *status)
{
	return ((status->st_mode & S_ISUID) && status->st_uid != raw_syscall(SYS_getuid)) ||
	       ((status->st_mode & S_ISGID) && status->st_gid != raw_syscall(SYS_getgid));
}

enum program_kind program_kind_of(const char *path)
{
	enum { MOST_INTERPRETERS = 4 };
	union {
		Elf64_Ehdr elf;
		char text[256];
	} start = {0};
	for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
		struct stat status = {0};
		if (raw_syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) || !S_ISREG(status.st_mode))
			return PROGRAM_UNKNOWN;
		long file = raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		const char *name = depth || !strchr(path, '/') ? "" : strrchr(path, '/');
		memset(&start, 0, sizeof start);
		raw_syscall(SYS_read, file, start.text, sizeof start.text - 1);
		bool is_script = start.text[0] == '#' && start.text[1] == '!';
		enum program_kind kind =
		    memcmp(start.text, ELFMAG, SELFMAG) == 0 ? kind_of_elf(file, &start.elf) : PROGRAM_UNKNOWN;
		raw_syscall(SYS_close, file);
		// The loader itself, run as a command, heeds LD_PRELOAD.
		if (kind == PROGRAM_STATIC && (strstr(name, "/ld-linux") || strstr(name, "/ld.so")))
			return PROGRAM_UNKNOWN;
		bool can_keep_agent = !program_refuses_agent(kind) || kind == PROGRAM_MUSL;
		if (!is_script)
			return can_keep_agent && changes_identity(&status) ? PROGRAM_SETUID : kind;
		char *interpreter = start.text + 2 + strspn(start.text + 2, " \t");
		interpreter[strcspn(interpreter, " \t\n")] = 0;
		path = interpreter;
	}
	return PROGRAM_UNKNOWN;
}

const char *program_describe(enum program_kind kind)
{
	switch (kind) {
	case PROGRAM_STATIC: return "it is statically linked";
	case PROGRAM_GO: return "it is a Go program";
	case PROGRAM_SETUID: return "it is setuid or setgid";
	case PROGRAM_FOREIGN: return "it is built for another CPU or word size";
	case PROGRAM_MUSL: return "it is built for musl";
	case PROGRAM_WITHOUT_VARIABLES: return "its environment lacks sonde's variables";
	case PROGRAM_CANNOT_READ_AGENT: return "it cannot read sonde's lib folder";
	case PROGRAM_SANDBOXED: return "its seccomp filter forbids the agent's system calls";
	case PROGRAM_OF_OTHER_RECORDING: return "its agent reports to another sonde";
	default: return NULL;
	}
}
