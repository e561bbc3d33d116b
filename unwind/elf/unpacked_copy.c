#include "unwind/elf/unpacked_copy.h"

#include <sys/mman.h>

#ifdef SONDE_HAS_LIBDEFLATE
#include <libdeflate.h>
#include <libelf.h>
#include <unistd.h>

#include "base/containers/bytes.h"
#include "base/text.h"

#define LARGEST_COPY (1024 * MIB)
#define HUGE_PAGE (2 * MIB)
enum { ALIGNMENT = 64, BEST_COMPRESSION = 1032 };

struct part {
	Elf64_Shdr header; // as the copy has it
	uint64_t offset, size;
	bool is_packed;
};

struct layout {
	ARRAY(struct part) parts; // one for each section
	uint64_t size;
	bool has_packed_part;
};

static bool read_exactly(int file, void *bytes, size_t size, uint64_t offset)
{
	return offset <= INT64_MAX && pread(file, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool add_part(struct layout *layout, int file, const Elf64_Shdr *header, const char *name)
{
	struct part part = {*header, header->sh_offset, header->sh_size, header->sh_flags & SHF_COMPRESSED};
	Elf64_Chdr packing;
	if (part.is_packed && name && text_starts_with(name, ".debug_loc"))
		part.header.sh_type = SHT_NOBITS;
	if (part.header.sh_type == SHT_NOBITS || part.header.sh_type == SHT_NULL) {
		part.header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		array_push(&layout->parts, {part.header});
		return true;
	}
	if (part.is_packed) {
		if (part.size < sizeof packing || !read_exactly(file, &packing, sizeof packing, part.offset) ||
		    packing.ch_type != ELFCOMPRESS_ZLIB || packing.ch_size / BEST_COMPRESSION > part.size)
			return false;
		part.offset += sizeof packing;
		part.size -= sizeof packing;
		part.header.sh_size = packing.ch_size;
		part.header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		part.header.sh_addralign = 1;
		layout->has_packed_part = true;
	}
	part.header.sh_offset = round_up(layout->size, ALIGNMENT);
	layout->size = part.header.sh_offset + min_u64(part.header.sh_size, LARGEST_COPY);
	array_push(&layout->parts, part);
	return part.size < LARGEST_COPY && layout->size < LARGEST_COPY;
}

// The ELF header and the segments' headers come first, then the sections' headers, and then the sections.
static bool plan(struct layout *layout, int file, Elf64_Ehdr *header)
{
	Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	const Elf64_Ehdr *own = elf64_getehdr(elf);
	bool is_usual = own && own->e_ident[EI_DATA] == ELFDATA2LSB && own->e_type != ET_REL &&
	                own->e_phoff == sizeof *own && own->e_phnum != PN_XNUM &&
	                own->e_shentsize == sizeof(Elf64_Shdr);
	if (is_usual) {
		*header = *own;
		header->e_shoff = sizeof *header + header->e_phnum * sizeof(Elf64_Phdr);
		layout->size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
	}
	for (size_t i = 0; is_usual && i < header->e_shnum; i++) {
		const Elf64_Shdr *section = elf64_getshdr(elf_getscn(elf, i));
		is_usual =
		    section && add_part(layout, file, section, elf_strptr(elf, header->e_shstrndx, section->sh_name));
	}
	elf_end(elf);
	return is_usual && layout->has_packed_part;
}

static bool fill(uint8_t *copy, const struct layout *layout, int file, const Elf64_Ehdr *header)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	Elf64_Shdr *sections = (Elf64_Shdr *)(copy + header->e_shoff);
	bytes_t packed = {0};
	bool is_good = decompressor && read_exactly(file, copy, header->e_shoff, 0);
	memcpy(copy, header, sizeof *header);
	// They would point to where the notes were.
	for (Elf64_Phdr *segment = (Elf64_Phdr *)(copy + sizeof *header); (void *)segment < (void *)sections;
	     segment++)
		segment->p_type = segment->p_type == PT_NOTE ? PT_NULL : segment->p_type;
	array_each (part, &layout->parts) {
		*sections++ = part->header;
		if (!is_good || !part->size)
			continue;
		uint8_t *to = copy + part->header.sh_offset;
		is_good =
		    read_exactly(file, part->is_packed ? array_reserve(&packed, part->size) : to, part->size,
		                 part->offset) &&
		    (!part->is_packed || libdeflate_zlib_decompress(decompressor, packed.items, part->size, to,
		                                                    part->header.sh_size, NULL) == LIBDEFLATE_SUCCESS);
	}
	array_free(&packed);
	libdeflate_free_decompressor(decompressor);
	return is_good;
}

struct unpacked_copy unpacked_copy_of(int descriptor)
{
	struct layout layout = {0};
	struct unpacked_copy copy = {0};
	Elf64_Ehdr header;
	size_t size = plan(&layout, descriptor, &header) ? round_up(layout.size, HUGE_PAGE) : 0;
	void *bytes =
	    size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
	if (bytes != MAP_FAILED) {
		copy = (struct unpacked_copy){bytes, size};
		// A fault for each small page costs half as much as the unpacking. But a huge page at the end would be
		// mostly waste.
		if (size > HUGE_PAGE)
			madvise(bytes, layout.size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
		if (!fill(bytes, &layout, descriptor, &header))
			unpacked_copy_free(&copy);
	}
	array_free(&layout.parts);
	return copy;
}
#else
struct unpacked_copy unpacked_copy_of(UNUSED int descriptor)
{
	return (struct unpacked_copy){0};
}
#endif

void unpacked_copy_free(struct unpacked_copy *copy)
{
	if (copy->bytes)
		munmap(copy->bytes, copy->size);
	copy->bytes = NULL;
}
