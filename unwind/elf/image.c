#include "unwind/elf/image.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "unwind/arch/i386.h"
#include "unwind/elf/fingerprint.h"

enum { MOST_SEGMENTS = 256, LONGEST_BUILD_ID = 64 };

struct image *image_from_file(const char *path, int descriptor, const struct file_identity *identity)
{
	struct image *image = must_new(struct image);
	image->path = must_strdup(path);
	image->descriptor = descriptor;
	image->identity = *identity;
	image->root = -1;
	return image;
}

struct image *image_from_vdso(void)
{
	struct image *image = image_from_file(VDSO_NAME, -1, &(struct file_identity){0});
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (header) {
		image->identity.size = header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize;
		image->memory = must_memdup(header, image->identity.size);
	}
	return image;
}

void image_free(struct image *image)
{
	array_each (table, &image->tables) {
		if (table->type->clear)
			table->type->clear(table->data);
		free(table->data);
	}
	array_free(&image->tables);
	elf_end(image->elf);
	if (image->descriptor >= 0)
		close(image->descriptor);
	if (image->root >= 0)
		close(image->root);
	array_free(&image->segments);
	free(image->memory);
	free(image->build_id);
	free(image->path);
	free(image);
}

void *image_table(struct image *image, const struct image_table_type *type)
{
	array_each (table, &image->tables)
		if (table->type == type)
			return table->data;
	void *data = must_calloc(1, type->size);
	type->load(image, data);
	array_push(&image->tables, {type, data});
	return data;
}

static void open_elf(struct image *image)
{
	elf_version(EV_CURRENT);
	Elf *elf = image->memory ? elf_memory(image->memory, image->identity.size)
	                         : elf_begin(image->descriptor, ELF_C_READ, NULL);
	GElf_Ehdr header;
	bool is_elf = gelf_getehdr(elf, &header);
	image->is_i386 =
	    RUNS_I386 && is_elf && header.e_machine == EM_386 && header.e_ident[EI_CLASS] == ELFCLASS32;
	if (!image->is_i386 &&
	    (!is_elf || header.e_machine != NATIVE_ELF_MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64)) {
		elf_end(elf);
		return;
	}
	image->elf = elf;
	image->entry = header.e_entry;
	GElf_Phdr segment;
	for (int i = 0; i < MOST_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		array_push(&image->segments, segment);
}

Elf *image_elf(struct image *image)
{
	if (!image->memory && !file_is_still(image->descriptor, &image->identity))
		return NULL;
	if (!image->opened)
		open_elf(image);
	image->opened = true;
	return image->elf;
}

const char *image_build_id(struct image *image)
{
	if (!image->build_id) {
		const void *bytes = NULL;
		Elf *elf = image_elf(image);
		ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
		image->build_id = must_calloc(2 * LONGEST_BUILD_ID + 1, 1);
		for (ssize_t i = 0; i < size && size <= LONGEST_BUILD_ID; i++)
			snprintf(image->build_id + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
	}
	return image->build_id;
}

uint64_t image_fingerprint(struct image *image)
{
	if (image->fingerprint || !image_elf(image))
		return image->fingerprint;
	image->fingerprint = FINGERPRINT_START;
	array_each (segment, &image->segments) {
		uint8_t note[FINGERPRINTED_NOTE_BYTES];
		size_t size = fingerprinted_size(image->segments.items, image->segments.count, segment);
		size = size ? image_read(image, segment->p_vaddr, note, size) : 0;
		image->fingerprint = fingerprint_add(image->fingerprint, segment, sizeof *segment);
		image->fingerprint = fingerprint_add(image->fingerprint, note, size);
	}
	return image->fingerprint;
}

static size_t read_segment(struct image *image, uint64_t address, void *bytes, size_t size)
{
	if (!image_elf(image))
		return 0;
	array_each (segment, &image->segments) {
		uint64_t into = address - segment->p_vaddr, offset = segment->p_offset + into;
		if (segment->p_type != PT_LOAD || into >= segment->p_filesz || offset >= image->identity.size)
			continue;
		size = min_u64(size, min_u64(segment->p_filesz - into, image->identity.size - offset));
		if (image->memory) {
			memcpy(bytes, image->memory + offset, size);
			return size;
		}
		ssize_t got = pread(image->descriptor, bytes, size, (off_t)offset);
		return got < 0 ? 0 : (size_t)got;
	}
	return 0;
}

static bool window_holds(const struct image_window *window, uint64_t address, size_t size)
{
	return address - window->start < window->size && size <= window->size - (address - window->start);
}

// Code is decoded a few bytes at a time, and each read would cost two system calls.
size_t image_read(struct image *image, uint64_t address, void *bytes, size_t size)
{
	struct image_window *window = &image->window;
	if (size > sizeof window->bytes / 2)
		return read_segment(image, address, bytes, size);
	if (!window_holds(window, address, size)) {
		window->start = address - address % (sizeof window->bytes / 2);
		window->size = read_segment(image, window->start, window->bytes, sizeof window->bytes);
	}
	if (!window_holds(window, address, size))
		return read_segment(image, address, bytes, size);
	memcpy(bytes, window->bytes + (address - window->start), size);
	return size;
}

bool image_address_of_offset(struct image *image, uint64_t offset, uint64_t *address)
{
	uint64_t page = (uint64_t)getpagesize();
	if (!image_elf(image))
		return false;
	array_each (segment, &image->segments) {
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && offset >= (segment->p_offset & -page) &&
		    offset < segment->p_offset + segment->p_filesz) {
			*address = segment->p_vaddr + offset - segment->p_offset;
			return true;
		}
	}
	return false;
}

Elf_Scn *image_section(struct image *image, const char *name, GElf_Shdr *header)
{
	Elf *elf = image_elf(image);
	size_t names;
	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

// glibc's own libraries can be run too.
bool image_is_program(struct image *image)
{
	if (!image->opened && !image_elf(image))
		return false;
	array_each (segment, &image->segments)
		if (segment->p_type == PT_INTERP)
			return !strstr(image->path, "/libc.so") && !strstr(image->path, "/libpthread") &&
			       !strstr(image->path, "/libc-");
	return false;
}

bool image_may_export(struct image *image, const char *name)
{
	GElf_Shdr header;
	Elf_Data *names = elf_getdata(image_section(image, ".dynstr", &header), NULL);
	return names && names->d_buf && memmem(names->d_buf, names->d_size, name, strlen(name) + 1);
}
