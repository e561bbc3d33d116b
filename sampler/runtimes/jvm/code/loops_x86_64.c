// Finds the loops of a compiled method that poll for a safepoint. HotSpot puts a poll where the bytecode jumps
// back, so the poll's scope tells whose loop it is.
//
// Only the innermost such loops count. One around them may have lost its own poll, and have a copy of theirs
// from an iteration that was peeled off.
#include <Zydis/Zydis.h>

#include "sampler/runtimes/jvm/code/blobs.h"

enum { NO_TARGET = UINT32_MAX, MOST_BEFORE_POLL = 3, LARGEST_CODE = 1 << 20, STEPS_FOR_INSTRUCTION = 64 };

struct instruction {
	uint64_t offset;
	uint32_t target; // of a direct jump: its offset at first, then its index
	uint32_t loop;   // from 1
	bool falls_through, is_target, is_poll;
	bool is_after_head, is_before_end; // of the loop that is being tried
};

typedef ARRAY(struct instruction) instructions_t;

struct back_edge {
	uint64_t length; // in instructions
	size_t jump;
};

// `test [memory], eax`
static bool is_poll(const bytes_t *code, uint64_t offset)
{
	enum { REX_B = 0x41, TEST = 0x85, MODE_AND_REGISTER = 0xf8 };
	offset += offset < code->count && code->items[offset] == REX_B;
	return offset + 1 < code->count && code->items[offset] == TEST &&
	       !(code->items[offset + 1] & MODE_AND_REGISTER);
}

static bool has_poll(const bytes_t *code, const offsets_t *points)
{
	array_each (point, points)
		if (is_poll(code, *point))
			return true;
	return false;
}

static bool is_listed(const offsets_t *points, uint64_t offset)
{
	size_t count = array_count_up_to(points, offset);
	return count && points->items[count - 1] == offset;
}

// The last item marks the end of the code.
static instructions_t decode(const bytes_t *code, const offsets_t *points)
{
	instructions_t all = {0};
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
	bool is_after_call = false;
	for (uint64_t at = 0; at < code->count;) {
		ZydisDecodedInstruction info;
		if (!ZYAN_SUCCESS(
		        ZydisDecoderDecodeInstruction(&decoder, NULL, code->items + at, code->count - at, &info)))
			info = (ZydisDecodedInstruction){.mnemonic = ZYDIS_MNEMONIC_HLT, .length = 1};
		bool is_call = info.mnemonic == ZYDIS_MNEMONIC_CALL;
		uint64_t target = at + info.length + info.raw.imm[0].value.u;
		array_push(
		    &all,
		    {at, info.raw.imm[0].is_relative && !is_call && target < code->count ? (uint32_t)target : NO_TARGET,
		     .falls_through = info.mnemonic != ZYDIS_MNEMONIC_JMP && info.mnemonic != ZYDIS_MNEMONIC_RET &&
		                      info.mnemonic != ZYDIS_MNEMONIC_HLT,
		     .is_poll = !is_after_call && is_poll(code, at) && is_listed(points, at)});
		is_after_call = is_call;
		at += info.length;
	}
	array_push(&all, {code->count, NO_TARGET});
	return all;
}

static void link_jumps(instructions_t *all)
{
	array_each (each, all) {
		if (each->target == NO_TARGET)
			continue;
		size_t index = array_count_up_to(all, each->target) - 1;
		bool is_whole = all->items[index].offset == each->target;
		all->items[index].is_target |= is_whole;
		each->target = is_whole ? (uint32_t)index : NO_TARGET;
	}
}

static bool set(bool *flag, bool value)
{
	bool is_new = value && !*flag;
	*flag |= value;
	return is_new;
}

// Marks the paths from `head` to `end` that stay between the two. Fails if the budget runs out.
static bool mark_paths(struct instruction *all, size_t head, size_t end, int64_t *budget)
{
	for (size_t i = head; i <= end; i++) {
		all[i].is_after_head = i == head;
		all[i].is_before_end = i == end;
	}
	for (bool has_grown = true; has_grown;) {
		if ((*budget -= (int64_t)(end - head + 1)) < 0)
			return false;
		has_grown = false;
		for (size_t up = head, down = end - 1; up < end; up++, down--) {
			const struct instruction *from = &all[up];
			has_grown |= set(&all[up + 1].is_after_head, from->is_after_head && from->falls_through);
			if (from->target >= head && from->target <= end)
				has_grown |= set(&all[from->target].is_after_head, from->is_after_head);
			struct instruction *back = &all[down];
			has_grown |= set(&back->is_before_end, (back->falls_through && back[1].is_before_end) ||
			                                           (back->target >= head && back->target <= end &&
			                                            all[back->target].is_before_end));
		}
	}
	return all[end].is_after_head;
}

static bool is_on_path(const struct instruction *instruction)
{
	return instruction->is_after_head && instruction->is_before_end;
}

// A counted loop polls only after each strip of iterations, at its exit. Gives that poll's index, or `end`.
static size_t poll_at_exit(const instructions_t *all, size_t end)
{
	for (size_t i = end + 1; i < all->count && i <= end + 1 + MOST_BEFORE_POLL; i++) {
		const struct instruction *each = &all->items[i];
		if (!each[-1].falls_through || each->is_target || each->target != NO_TARGET)
			break;
		if (each->is_poll)
			return i;
	}
	return end;
}

static void try_loop(instructions_t *all, size_t end, uint32_t number, int64_t *budget)
{
	size_t head = all->items[end].target, last = poll_at_exit(all, end);
	if (*budget < 0 || !mark_paths(all->items, head, end, budget))
		return;
	bool polls = last != end;
	for (const struct instruction *each = &all->items[head]; each <= &all->items[end]; each++) {
		if (is_on_path(each) && each->loop)
			return;
		polls |= is_on_path(each) && each->is_poll;
	}
	for (size_t i = head; polls && i <= last; i++)
		if (i > end || is_on_path(&all->items[i]))
			all->items[i].loop = number;
}

loop_parts_t jvm_find_loops(const bytes_t *code, const offsets_t *points)
{
	loop_parts_t parts = {0};
	if (code->count > LARGEST_CODE || !has_poll(code, points))
		return parts;
	instructions_t all = decode(code, points);
	link_jumps(&all);
	ARRAY(struct back_edge) edges = {0};
	for (size_t i = 0; i < all.count; i++)
		if (all.items[i].target < i)
			array_push(&edges, {i - all.items[i].target, i});
	array_sort(&edges, compare_keys);
	int64_t budget = STEPS_FOR_INSTRUCTION * (int64_t)all.count;
	for (size_t i = 0; i < edges.count; i++)
		try_loop(&all, edges.items[i].jump, (uint32_t)i + 1, &budget);
	array_each (each, &all)
		if (each->loop != (parts.count ? parts.items[parts.count - 1].loop : 0))
			array_push(&parts, {each->offset, each->loop});
	array_free(&edges);
	array_free(&all);
	return parts;
}
