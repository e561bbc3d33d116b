// A call that never returns is followed by unrelated code, so paths are tried in the order of how many calls
// they cross. The ABI's alignment of SP at a call then tells a true path, and a true start, from a false one:
// a function's entry and its body differ by an odd number of words.
#include "base/containers/map.h"
#include "unwind/arch/instructions.h"
#include "unwind/flow/values_x86_64.h"

enum {
	// Each takes about 0.2 microseconds. Unrolled ciphers have thousands between two branches.
	MOST_INSTRUCTIONS = 20000,
	MOST_INSTRUCTIONS_OF_CALLEE = 1000,
	MOST_NEW_CALLEES = 200,
	MOST_WAITING_PATHS = 1024,
	NEAREST_START = 768,
	FARTHEST_START = 16 * NEAREST_START,
	CALL_ALIGNMENT = 16,
	WINDOW = 512,
};

struct reader {
	struct image *image;
	ZydisDecoder decoder;
	int budget;       // of instructions
	int callees_left; // that may still be followed to see whether they return
	uint64_t start;
	size_t size;
	uint8_t bytes[WINDOW];
};

struct path {
	uint64_t at;
	struct values values;
	// The highest at any call, and at one to a function that is not known to return.
	struct value sp_at_call, sp_at_doubtful_call;
};

typedef ARRAY(struct path) paths_t;

struct search {
	struct reader *reader;
	uint64_t low, high; // paths stay within these
	terms_t terms;
	struct map seen;
	paths_t waiting, after_calls;
	struct path path;           // before `instruction`
	struct decoded instruction; // the present one
	bool is_on_path;
};

enum returning { RETURNS = 1, MAY_RETURN, NEVER_RETURNS };

static void reader_start(struct reader *reader, struct image *image)
{
	reader->image = image;
	reader->budget = gelf_getclass(image_elf(image)) == ELFCLASS64 ? MOST_INSTRUCTIONS : 0;
	reader->callees_left = MOST_NEW_CALLEES;
	reader->start = reader->size = 0;
	ZydisDecoderInit(&reader->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

static bool read_instruction(struct reader *reader, uint64_t address, struct decoded *instruction)
{
	uint64_t into = address - reader->start;
	if (into >= reader->size || (reader->size == WINDOW && into > WINDOW - ZYDIS_MAX_INSTRUCTION_LENGTH)) {
		reader->size = image_read(reader->image, reader->start = address, reader->bytes, WINDOW);
		into = 0;
	}
	return reader->budget-- > 0 &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&reader->decoder, reader->bytes + into, reader->size - into,
	                                           &instruction->info, instruction->operands));
}

static bool is(const struct decoded *instruction, ZydisMnemonic mnemonic)
{
	return instruction->info.mnemonic == mnemonic;
}

static bool falls_through(const struct decoded *instruction)
{
	return !is(instruction, ZYDIS_MNEMONIC_RET) && !is(instruction, ZYDIS_MNEMONIC_JMP) &&
	       !is(instruction, ZYDIS_MNEMONIC_HLT) && !is(instruction, ZYDIS_MNEMONIC_UD2) &&
	       !is(instruction, ZYDIS_MNEMONIC_INT3);
}

// That of a direct jump or call, or 0.
static uint64_t target_of(const struct decoded *instruction, uint64_t at)
{
	const ZydisDecodedOperand *operand = &instruction->operands[0];
	return instruction->info.operand_count && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	               operand->imm.is_relative
	           ? at + instruction->info.length + operand->imm.value.u
	           : 0;
}

static bool is_relative_to_pc(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP;
}

static void search_start(struct search *search, struct reader *reader, uint64_t at, uint64_t low, uint64_t high)
{
	*search = (struct search){reader, low, high,
	                          .path = {at, .sp_at_call = {NO_TERM}, .sp_at_doubtful_call = {NO_TERM}}};
	values_start(&search->path.values);
	array_push(&search->waiting, search->path);
}

static void search_free(struct search *search)
{
	array_free(&search->terms);
	map_free(&search->seen);
	array_free(&search->waiting);
	array_free(&search->after_calls);
}

static void put_off(paths_t *paths, const struct path *path, uint64_t at)
{
	if (paths->count < MOST_WAITING_PATHS) {
		array_push(paths, *path);
		paths->items[paths->count - 1].at = at;
	}
}

static void pass_instruction(struct search *search)
{
	struct path *path = &search->path;
	const struct decoded *instruction = &search->instruction;
	uint64_t target = target_of(instruction, path->at);
	values_apply(&path->values, &search->terms, instruction);
	path->at += instruction->info.length;
	search->is_on_path = falls_through(instruction) && !is(instruction, ZYDIS_MNEMONIC_CALL);
	if (is(instruction, ZYDIS_MNEMONIC_CALL)) {
		put_off(&search->after_calls, path, path->at);
	} else if (target) {
		put_off(&search->waiting, path, target);
	}
}

// Moves to an instruction that no path has met yet. Clearing `is_on_path` ends the present path.
static bool search_next(struct search *search)
{
	if (search->is_on_path)
		pass_instruction(search);
	for (; search->reader->budget > 0; search->is_on_path = false) {
		if (!search->is_on_path && !search->waiting.count) {
			paths_t empty = search->waiting;
			search->waiting = search->after_calls;
			search->after_calls = empty;
			if (!search->waiting.count)
				return false;
		}
		if (!search->is_on_path)
			search->path = search->waiting.items[--search->waiting.count];
		uint64_t at = search->path.at;
		if (at >= search->low && at < search->high && !map_get(&search->seen, at, 0) &&
		    read_instruction(search->reader, at, &search->instruction)) {
			map_put(&search->seen, at, 0, true);
			return search->is_on_path = true;
		}
	}
	return false;
}

static struct value sp_of(const struct search *search)
{
	return search->path.values.registers[REGISTER_SP];
}

static enum returning find_returning(struct image *image, uint64_t function)
{
	struct reader reader;
	struct search search;
	enum returning found = NEVER_RETURNS;
	reader_start(&reader, image);
	reader.budget = MOST_INSTRUCTIONS_OF_CALLEE;
	for (search_start(&search, &reader, function, 0, UINT64_MAX); found != RETURNS && search_next(&search);) {
		struct value sp = sp_of(&search);
		bool is_return = is(&search.instruction, ZYDIS_MNEMONIC_RET),
		     is_as_on_entry = sp.term == REGISTER_SP && !sp.offset;
		if (is_return && is_as_on_entry)
			found = RETURNS;
		else if ((is_return && sp.term != REGISTER_SP) || (is(&search.instruction, ZYDIS_MNEMONIC_JMP) &&
		                                                   !target_of(&search.instruction, search.path.at)))
			found = MAY_RETURN;
	}
	search_free(&search);
	return found == NEVER_RETURNS && reader.budget <= 0 ? MAY_RETURN : found;
}

static void load_nothing(UNUSED struct image *image, UNUSED void *table)
{
}

static void clear_map(void *map)
{
	map_free(map);
}

// `function` is 0 for an indirect call.
static enum returning returning_of(struct reader *reader, uint64_t function)
{
	static const struct image_table_type type = {sizeof(struct map), load_nothing, clear_map};
	struct map *known = image_table(reader->image, &type);
	if (function && !map_get(known, function, 0) && reader->callees_left-- > 0)
		map_put(known, function, 0, find_returning(reader->image, function));
	uint64_t returning = map_get(known, function, 0);
	return returning ? (enum returning)returning : MAY_RETURN;
}

static void keep_higher(struct value *kept, struct value sp)
{
	if (kept->term != sp.term || kept->offset < sp.offset)
		*kept = sp;
}

// Returns whether the path may go on behind the call.
static bool judge_call(struct reader *reader, struct path *path, uint64_t function)
{
	enum returning returning = returning_of(reader, function);
	keep_higher(&path->sp_at_call, path->values.registers[REGISTER_SP]);
	if (returning == MAY_RETURN)
		keep_higher(&path->sp_at_doubtful_call, path->values.registers[REGISTER_SP]);
	return returning != NEVER_RETURNS;
}

static void judge_present_call(struct search *search)
{
	if (is(&search->instruction, ZYDIS_MNEMONIC_CALL) && search->is_on_path)
		search->is_on_path =
		    judge_call(search->reader, &search->path, target_of(&search->instruction, search->path.at));
}

static bool is_aligned_for_call(struct value sp, struct value cfa)
{
	return sp.term != cfa.term || (cfa.offset > sp.offset && (cfa.offset - sp.offset) % CALL_ALIGNMENT == 0);
}

// The caller's SP if the present instruction leaves the function. A jump through the GOT is a tail call.
static struct value cfa_at_exit(const struct search *search)
{
	const struct decoded *instruction = &search->instruction;
	bool is_jump = is(instruction, ZYDIS_MNEMONIC_JMP);
	if (is(instruction, ZYDIS_MNEMONIC_RET) || (is_jump && is_relative_to_pc(&instruction->operands[0])))
		return value_plus(sp_of(search), WORD);
	return is_jump && values_jump_returns(&search->path.values, &search->terms, instruction)
	           ? sp_of(search)
	           : (struct value){NO_TERM};
}

static uint64_t callee_before(struct image *image, uint64_t return_address)
{
	uint8_t bytes[LONGEST_CALL];
	int64_t displacement;
	return image_read(image, return_address - sizeof bytes, bytes, sizeof bytes) == sizeof bytes &&
	               call_ending_at(bytes, sizeof bytes, &displacement) == CALL_DIRECT
	           ? return_address + (uint64_t)displacement
	           : 0;
}

static bool trace_ahead(struct image *image, uint64_t pc, bool is_return_address, struct traced_frame *frame)
{
	struct reader reader;
	struct search search;
	bool is_found = false;
	reader_start(&reader, image);
	search_start(&search, &reader, pc, 0, UINT64_MAX);
	if (is_return_address && !judge_call(&reader, &search.waiting.items[0], callee_before(image, pc)))
		search.waiting.count = 0;
	while (!is_found && search_next(&search)) {
		struct value cfa = cfa_at_exit(&search);
		is_found = cfa.term != NO_TERM && is_aligned_for_call(search.path.sp_at_doubtful_call, cfa) &&
		           values_frame_at_start(&search.path.values, &search.terms, cfa, frame);
		// A function that can return may still not do so for these arguments.
		frame->is_guess = search.path.sp_at_doubtful_call.term != NO_TERM ||
		                  !is_aligned_for_call(search.path.sp_at_call, cfa);
		judge_present_call(&search);
	}
	search_free(&search);
	return is_found;
}

enum verdict { UNDECIDED, IS_START, IS_NO_START };

// What the present instruction says about whether the search began at a function's entry.
static enum verdict judge_start(const struct search *search)
{
	const struct value sp = sp_of(search), cfa = {REGISTER_SP, WORD};
	struct traced_frame frame;
	bool is_call = is(&search->instruction, ZYDIS_MNEMONIC_CALL);
	if (sp.term == REGISTER_SP && sp.offset > 0)
		return IS_NO_START;
	if (!is_call && !is(&search->instruction, ZYDIS_MNEMONIC_RET))
		return UNDECIDED;
	if (sp.term == REGISTER_SP)
		return (is_call ? is_aligned_for_call(sp, cfa) : !sp.offset) ? IS_START : IS_NO_START;
	return values_frame_at_end(&search->path.values, &frame) && frame.slots[REGISTER_FP] < 0 ? IS_START
	                                                                                         : IS_NO_START;
}

// Follows the code from `start` to the instruction that holds `address`.
static bool trace_from(struct reader *reader, uint64_t start, bool is_guess, uint64_t address,
                       struct traced_frame *frame)
{
	struct search search;
	enum verdict verdict = is_guess ? UNDECIDED : IS_START;
	bool is_found = false;
	search_start(&search, reader, start, is_guess ? start : 0,
	             is_guess ? address + FARTHEST_START : UINT64_MAX);
	while (verdict != IS_NO_START && !(is_found && verdict == IS_START) && search_next(&search)) {
		struct value sp = sp_of(&search);
		verdict = verdict == UNDECIDED ? judge_start(&search) : verdict;
		if (sp.term == REGISTER_SP && sp.offset > 0) {
			search.is_on_path = false;
		} else if (!is_found && address - search.path.at < search.instruction.info.length) {
			is_found = values_frame_at_end(&search.path.values, frame) &&
			           !(is_guess && judge_start(&search) == IS_NO_START);
			frame->is_guess = search.path.sp_at_doubtful_call.term != NO_TERM;
		}
		judge_present_call(&search);
	}
	search_free(&search);
	return is_found && verdict == IS_START;
}

// A function starts behind an instruction that control may not pass, and behind any padding.
static uint64_t guess_start_within(struct image *image, uint64_t address, uint64_t reach,
                                   struct traced_frame *frame)
{
	struct reader reader;
	struct decoded instruction;
	ARRAY(uint64_t) starts = {0};
	uint64_t at = saturating_sub(address, reach), found = 0;
	array_each (segment, &image->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			at = max_u64(at, segment->p_vaddr);
	reader_start(&reader, image);
	for (bool may_start = at > saturating_sub(address, reach), follows_call = false;
	     at <= address && reader.budget > 0;) {
		bool is_valid = read_instruction(&reader, at, &instruction);
		if (is_valid && !is(&instruction, ZYDIS_MNEMONIC_NOP) && !is(&instruction, ZYDIS_MNEMONIC_INT3)) {
			bool is_prologue =
			    is(&instruction, ZYDIS_MNEMONIC_PUSH) || is(&instruction, ZYDIS_MNEMONIC_ENDBR64);
			if (may_start || (follows_call && (is_prologue || at % CALL_ALIGNMENT == 0)))
				array_push(&starts, at);
			follows_call = is(&instruction, ZYDIS_MNEMONIC_CALL);
			may_start = !falls_through(&instruction) ||
			            (follows_call && returning_of(&reader, target_of(&instruction, at)) == NEVER_RETURNS);
		}
		at = is_valid ? at + instruction.info.length : reader.size ? at + 1 : UINT64_MAX;
	}
	reader_start(&reader, image);
	for (size_t i = starts.count; i > 0 && !found && reader.budget > 0; i--)
		if (trace_from(&reader, starts.items[i - 1], true, address, frame))
			found = starts.items[i - 1];
	array_free(&starts);
	return found;
}

static uint64_t guess_start(struct image *image, uint64_t address, struct traced_frame *frame)
{
	uint64_t found = 0;
	for (uint64_t reach = NEAREST_START; !found && reach <= FARTHEST_START; reach *= 4)
		found = guess_start_within(image, address, reach, frame);
	return found;
}

uint64_t flow_guess_start(struct image *image, uint64_t address)
{
	return guess_start(image, address, &(struct traced_frame){0});
}

bool flow_trace(struct image *image, uint64_t pc, bool is_return_address, uint64_t start,
                struct traced_frame *frame)
{
	struct reader reader;
	struct traced_frame from_start;
	uint64_t address = pc - is_return_address;
	bool is_found = trace_ahead(image, pc, is_return_address, frame);
	// Code that switches stacks returns on another one, which the way from its start does not depend on.
	bool is_plain = is_found && (frame->base == REGISTER_SP || frame->base == REGISTER_FP);
	if (is_plain && !frame->is_guess)
		return true;
	reader_start(&reader, image);
	if (start ? !trace_from(&reader, start, false, address, &from_start)
	          : !guess_start(image, address, &from_start))
		return is_found;
	// Each way has crossed a call that may not return, and there is no telling which is right.
	if (is_plain && from_start.is_guess && frame->base == from_start.base &&
	    frame->cfa_offset != from_start.cfa_offset)
		return false;
	*frame = from_start;
	frame->is_guess |= !start;
	return true;
}

uint64_t flow_end_of_function(struct image *image, uint64_t start, uint64_t limit)
{
	struct reader reader;
	struct search search;
	uint64_t end = start;
	reader_start(&reader, image);
	for (search_start(&search, &reader, start, start, limit); search_next(&search); judge_present_call(&search))
		end = max_u64(end, search.path.at + search.instruction.info.length);
	search_free(&search);
	return min_u64(end, limit);
}

bool flow_runs_straight(struct image *image, uint64_t from, uint64_t to)
{
	struct reader reader;
	struct decoded instruction;
	for (reader_start(&reader, image); read_instruction(&reader, from, &instruction);
	     from += instruction.info.length)
		if (to - from < instruction.info.length || !falls_through(&instruction))
			return to - from < instruction.info.length;
	return false;
}

// Behind the system call, the child clears FP, which is the ABI's mark of an outermost frame.
bool flow_starts_thread(struct image *image, uint64_t return_address)
{
	static const char system_call[] = "\x0f\x05", clear_fp[] = "\x31\xed";
	uint8_t bytes[20];
	size_t size = image_read(image, return_address - sizeof bytes, bytes, sizeof bytes);
	const uint8_t *call = memmem(bytes, size, system_call, 2);
	struct traced_frame frame;
	return call && memmem(call, size - (size_t)(call - bytes), clear_fp, 2) &&
	       !callee_before(image, return_address) && !trace_ahead(image, return_address, true, &frame);
}

bool flow_takes_address(struct image *image, uint64_t address)
{
	enum { REACH = 128 };
	struct reader reader;
	struct decoded instruction;
	reader_start(&reader, image);
	for (uint64_t at = saturating_sub(address, REACH); at < address; at++)
		if (read_instruction(&reader, at, &instruction) && is(&instruction, ZYDIS_MNEMONIC_LEA) &&
		    is_relative_to_pc(&instruction.operands[1]) &&
		    at + instruction.info.length + (uint64_t)instruction.operands[1].mem.disp.value == address)
			return true;
	return false;
}
