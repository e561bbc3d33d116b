// Symbol tables, CFI and compressed sections of a damaged ELF file.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "unwind/cfi/cfi.h"
#include "unwind/code.h"
#include "unwind/elf/fingerprint.h"
#include "unwind/elf/unpacked_copy.h"
#include "unwind/flow/flow.h"
#include "unwind/i386/row.h"
#include "unwind/symbols/symbols.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	// Where a small library has its code. Tracing is slow, so each input gets a few addresses of its own.
	enum { FIRST = 0x1000, LAST = 0x1200, STEP = 151 };
	static const uint64_t words[64];
	struct stat status;
	int file = memfd_create("elf", 0);
	if (write(file, data, size) < 0 || fstat(file, &status))
		abort();
	struct unpacked_copy copy = unpacked_copy_of(file);
	unpacked_copy_free(&copy);
	struct file_identity identity = file_identity_of(&status);
	struct code *code = code_from_image(image_from_file("fuzzed", file, &identity));
	image_fingerprint(code->image);
	image_build_id(code->image);
	free(symbols_label_slot(code->image, FIRST));
	for (uint64_t offset = FIRST + fingerprint_add(FINGERPRINT_START, data, size) % STEP; offset < LAST;
	     offset += STEP) {
		struct registers registers = {.known = ALL_REGISTERS};
		bool was_signal_frame;
		code_rule(code, offset, offset % 2);
		flow_trace(code->image, offset, offset % 2, 0, &(struct traced_frame){0});
		code_sp_to_fp(code, offset, offset % 2);
		cfi_step(code->image, offset, &(struct stack_memory){{{0, sizeof words, (const uint8_t *)words}}},
		         &registers, &was_signal_frame);
		if (RUNS_I386 && code->image->is_i386)
			i386_row_at(code, offset, offset % 2);
		code_name_key(code, offset, &(struct name_key){0});
		free(code_name(code, offset).text);
	}
	code_release(code);
	return 0;
}
