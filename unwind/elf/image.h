// An ELF file, read only as far as it is asked about. Addresses are the file's own, before relocation.
//
// The file is read, never mapped: one that is truncated under us must not raise SIGBUS.
#pragma once

#include <gelf.h>

#include "base/containers/array.h"
#include "unwind/elf/file_identity.h"

struct image;

// Something that is parsed from an image on first use, and kept with it.
struct image_table_type {
	size_t size;
	void (*load)(struct image *image, void *table); // the table starts zeroed
	void (*clear)(void *table);                     // may be NULL
};

struct image_table {
	const struct image_table_type *type;
	void *data;
};

// The bytes around the last small read.
struct image_window {
	uint64_t start, size;
	uint8_t bytes[1024];
};

struct image {
	char *path;
	struct file_identity identity;
	int descriptor; // -1 for the vDSO and for a file that could not be opened
	bool opened;
	bool is_i386; // known once it is opened
	Elf *elf;
	char *memory; // the vDSO's bytes
	char *build_id;
	int root; // of the first process that mapped it, if that is not sonde's own; or -1. It is closed with the
	          // image
	bool has_asked_root;
	uint64_t entry, fingerprint;
	ARRAY(GElf_Phdr) segments;
	ARRAY(struct image_table) tables;
	struct image_window window;
};

// Takes over the descriptor, which may be -1.
struct image *image_from_file(const char *path, int descriptor, const struct file_identity *identity);
// This process's vDSO, which is every 64-bit process's.
struct image *image_from_vdso(void);
void image_free(struct image *image);
void *image_table(struct image *image, const struct image_table_type *type);

// NULL if the file is unreadable, is not ELF for this CPU, or has changed since it was loaded.
Elf *image_elf(struct image *image);
// In hexadecimal, or "".
const char *image_build_id(struct image *image);
// See fingerprint.h. 0 if the file cannot be read.
uint64_t image_fingerprint(struct image *image);
// Returns how many bytes the file has there, up to `size`.
size_t image_read(struct image *image, uint64_t address, void *bytes, size_t size);
// The address of a file offset that was mapped as code.
bool image_address_of_offset(struct image *image, uint64_t offset, uint64_t *address);
Elf_Scn *image_section(struct image *image, const char *name, GElf_Shdr *header);
// Whether it is a program, and not a library.
bool image_is_program(struct image *image);
// Whether its dynamic symbols have that name, defined or not. This is much quicker than loading them.
bool image_may_export(struct image *image, const char *name);
