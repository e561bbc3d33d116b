#include "unwind/arch/branches.h"

#include "base/containers/cursor.h"

static uint64_t signed_field(uint64_t word, unsigned lowest, unsigned width)
{
	return (uint64_t)((int64_t)(word << (64 - lowest - width)) >> (64 - width));
}

static struct branch of_aarch64(struct cursor code, uint64_t address)
{
	uint64_t word = cursor_fixed(&code, 4);
	if ((word & 0x7c000000) == 0x14000000) // b, bl
		return (struct branch){word >> 31 ? BRANCH_CALL : BRANCH_JUMP, address + 4 * signed_field(word, 0, 26)};
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) // b.cond, cbz, cbnz
		return (struct branch){BRANCH_JUMP, address + 4 * signed_field(word, 5, 19)};
	if ((word & 0x7e000000) == 0x36000000) // tbz, tbnz
		return (struct branch){BRANCH_JUMP, address + 4 * signed_field(word, 5, 14)};
	return (struct branch){BRANCH_NONE};
}

static struct branch of_x86(struct cursor code, uint64_t address, bool is_64_bit)
{
	uint8_t first = cursor_byte(&code), second = first == 0x0f || first == 0xff ? cursor_byte(&code) : 0;
	enum branch_kind kind = BRANCH_NONE;
	if (first == 0xe8)
		kind = BRANCH_CALL;
	else if (first == 0xe9 || (first == 0x0f && (second & 0xf0) == 0x80))
		kind = BRANCH_JUMP;
	else if (first == 0xff && (second == 0x15 || second == 0x25) && is_64_bit)
		kind = BRANCH_THROUGH_SLOT;
	else
		return (struct branch){BRANCH_NONE};
	uint64_t target = address + (second ? 6 : 5) + signed_field(cursor_fixed(&code, 4), 0, 32);
	return (struct branch){code.overrun ? BRANCH_NONE : kind, is_64_bit ? target : (uint32_t)target};
}

struct branch far_branch_at(uint64_t machine, const uint8_t *bytes, size_t size, uint64_t address)
{
	return machine == EM_AARCH64 ? of_aarch64(cursor_over(bytes, size), address)
	                             : of_x86(cursor_over(bytes, size), address, machine == EM_X86_64);
}
