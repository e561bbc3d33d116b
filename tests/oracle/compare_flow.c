// Traces frames in a file's code as if it had no CFI, and prints how they compare with its CFI.
// usage: compare_flow FILE <ADDRESSES. A line is an address in hexadecimal, and 1 if it is a
// return address.
#include <fcntl.h>
#include <stdio.h>

#include "unwind/cfi/cfi.h"
#include "unwind/flow/flow.h"

struct tally {
	size_t same, wrong, wrong_guesses;
};

static void compare(struct image *image, uint64_t pc, bool is_return_address, uint64_t start, struct rule rule,
                    struct tally *tally)
{
	struct traced_frame frame;
	// Either of two registers may be a true base.
	if (!flow_trace(image, pc, is_return_address, start, &frame) || frame.is_loaded ||
	    frame.base != (rule.kind == RULE_FROM_SP ? REGISTER_SP : REGISTER_FP))
		return;
	int32_t fp_slot = frame.slots[REGISTER_FP];
	// CFI may tell of a push late, and of a pop never.
	bool is_same = frame.cfa_offset == rule.cfa_offset &&
	               (fp_slot == rule.fp_offset || fp_slot == SLOT_LOST || !is_return_address);
	*(is_same ? &tally->same : frame.is_guess ? &tally->wrong_guesses : &tally->wrong) += 1;
	if (!is_same)
		fprintf(stderr, "%zx from %zx: CFA %d and FP %d, not %d and %d%s\n", (size_t)pc, (size_t)start,
		        frame.cfa_offset, fp_slot, rule.cfa_offset, rule.fp_offset, frame.is_guess ? " (a guess)" : "");
}

int main(int count, char **arguments)
{
	struct stat status;
	int file = count == 2 ? open(arguments[1], O_RDONLY | O_CLOEXEC) : -1;
	if (file < 0 || fstat(file, &status))
		return 2;
	struct file_identity identity = file_identity_of(&status);
	struct image *image = image_from_file(arguments[1], file, &identity);
	struct tally tally = {0};
	size_t total = 0;
	for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
		uint64_t pc = strtoull(line, &rest, 16);
		bool is_return_address = strchr(rest, '1');
		struct rule rule = cfi_rule(image, pc - is_return_address, false);
		if (rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_FP)
			continue;
		total++;
		compare(image, pc, is_return_address, 0, rule, &tally);
	}
	printf("total %zu\nsame %zu\nwrong %zu\nwrong_guesses %zu\n", total, tally.same, tally.wrong,
	       tally.wrong_guesses);
	image_free(image);
	return 0;
}
