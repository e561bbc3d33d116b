// Checks and names the Java frames of a walk, where no JVMTI hook reports the code. Nothing tells of code that
// is freed, so a frame counts only if its code was seen in place after the sample was taken.
#include "sampler/runtimes/jvm/code/blobs.h"
#include "sampler/target/target.h"

// Redefining a class can free its methods without unloading it.
#define METHOD_TRUSTED_FOR (250 * MILLISECOND)

enum verdict { FRAME_STANDS, WALK_AGAIN, FRAME_IS_UNKNOWN, FRAME_IS_JUNK };

struct method_check {
	uint64_t known_since; // another method may have been there until then
	uint64_t in_use_at;   // the time of the sample for which it was last read
	uint64_t read_at;
};

static uint64_t last_unloading(struct jvm *jvm, uint64_t time)
{
	return jvm->unloading_checked_at < time ? jvm_last_unloading(jvm, jvm->walk_began) : jvm->unloading_seen_at;
}

// As the hook does, it enters each method as one byte of code.
static struct method_check *read_method(struct jvm *jvm, uint64_t method, const char *old_name, uint64_t time)
{
	char *name = jvm_method_name(jvm, method);
	if (!name)
		return NULL;
	struct method_check *check = map_get_pointer(&jvm->method_checks, method, 0);
	if (!check)
		map_put_pointer(&jvm->method_checks, method, 0, check = must_new(struct method_check));
	check->in_use_at = time;
	check->read_at = jvm->walk_began;
	if (!old_name || strcmp(old_name, name) != 0) {
		check->known_since = old_name ? jvm->walk_began : jvm_last_unloading(jvm, jvm->walk_began);
		struct code *code = code_from_generated(&(struct generated_code){method, 1, name});
		space_add(&jvm->process->space, &(struct code_range){method, method + 1, method, code});
		code_release(code);
	}
	free(name);
	return check;
}

// A method that was in use after the last unloading cannot have been one of those that it is yet to free.
static const struct code_range *find_method(struct jvm *jvm, uint64_t method, uint64_t time)
{
	const struct code_range *range = space_find(&jvm->process->space, method);
	if (range && (range->start != method || range->end != method + 1))
		return NULL;
	const struct method_check *check = range ? map_get_pointer(&jvm->method_checks, method, 0) : NULL;
	bool is_current = check && (time <= check->read_at || (check->in_use_at >= last_unloading(jvm, time) &&
	                                                       time - check->read_at < METHOD_TRUSTED_FOR));
	if (!is_current)
		check = read_method(jvm, method, range ? range->code->name : NULL, time);
	return check && time >= check->known_since ? space_find(&jvm->process->space, method) : NULL;
}

// The unwinder has put the method in place of the address, where the frame has one.
static enum verdict name_interpreted(struct jvm *jvm, const struct blob *interpreter, struct frame *frame,
                                     uint64_t time)
{
	uint64_t address = interpreter->start + (uint32_t)frame->place;
	if (frame->address == address)
		return FRAME_STANDS;
	const struct code_range *range = find_method(jvm, frame->address, time);
	if (!range)
		return FRAME_IS_UNKNOWN;
	frame->place = place_in(range, frame->address);
	return FRAME_STANDS;
}

// A rule that does not fit its instruction leads to some other word on the stack.
static bool may_return_to(const struct jvm *jvm, struct blob *blob, uint64_t address)
{
	uint64_t offset = address - blob->start;
	size_t index = array_count_up_to(&blob->returns, offset);
	if (index && blob->returns.items[index - 1] == offset)
		return true;
	uint8_t code[LONGEST_CALL];
	if (target_read_memory(jvm->process->pid, address - sizeof code, code, sizeof code) != sizeof code ||
	    call_ending_at(code, sizeof code, &(int64_t){0}) == CALL_NONE)
		return false;
	array_insert(&blob->returns, index, offset);
	return true;
}

static enum verdict check_caller(const struct jvm *jvm, struct blob *blob, struct frame *frame,
                                 const struct stack_memory *memory)
{
	uint64_t address = frame->address + 1;
	if (address == blob->deopt_handlers[0] || address == blob->deopt_handlers[1]) {
		if (stack_read(memory, frame->sp + blob->saved_pc_offset, &address) &&
		    address - 1 - blob->start < blob->size)
			*frame = (struct frame){address - 1, frame->place - frame->address + address - 1, frame->sp};
		return FRAME_STANDS;
	}
	// The stubs that find a frame's caller by RBP may be returned to from anywhere.
	return !(blob->is_method || blob->frame_size) || may_return_to(jvm, blob, address) ? FRAME_STANDS
	                                                                                   : FRAME_IS_JUNK;
}

static enum verdict load_code(struct jvm *jvm, uint64_t address, const struct blob *stale)
{
	struct space *space = &jvm->process->space;
	if (stale)
		space_remove(space, LAYER_GENERATED, stale->start, stale->start + stale->size);
	uint64_t version = space->version;
	struct blob *blob = jvm_load_blob(jvm, address);
	// An earlier sample may have been in the code that this one has replaced.
	if (blob && (stale || space->version != version))
		blob->known_since = jvm->walk_began;
	else if (blob && blob->is_method)
		blob->known_since = jvm_last_unloading(jvm, jvm->walk_began);
	return blob ? WALK_AGAIN : FRAME_IS_UNKNOWN;
}

// A signal handler's caller was interrupted anywhere.
static bool was_interrupted(const struct jvm *jvm, const struct walk *walk, size_t index)
{
	const struct frame *callee = index ? &walk->frames[index - 1] : NULL;
	const struct code_range *range = callee ? space_find(&jvm->process->space, callee->address) : NULL;
	if (!range || !range->code->image)
		return !callee;
	enum rule_kind kind = code_rule(range->code, callee->address + 1 - range->bias, true).kind;
	return kind == RULE_COMPLEX || kind == RULE_SIGNAL;
}

static enum verdict review_frame(struct jvm *jvm, const struct observation *seen, struct walk *walk,
                                 size_t index)
{
	struct frame *frame = &walk->frames[index];
	uint64_t time = seen->time ? seen->time : jvm->walk_began;
	struct blob *blob = jvm_blob_of_place(jvm, frame->place);
	if (!blob)
		return !jvm->process->reports_code && jvm_is_in_code_cache(jvm, frame->address)
		           ? load_code(jvm, frame->address, NULL)
		           : FRAME_STANDS;
	if (blob->is_interpreter)
		return name_interpreted(jvm, blob, frame, time);
	if (blob->checked_at < time) {
		uint64_t now = clock_now();
		if (!jvm_blob_is_there(jvm, blob))
			return load_code(jvm, frame->address, blob);
		blob->checked_at = now;
	}
	if (time < blob->known_since)
		return FRAME_IS_UNKNOWN;
	enum verdict verdict = index ? check_caller(jvm, blob, frame, &seen->memory) : FRAME_STANDS;
	return verdict == FRAME_IS_JUNK && was_interrupted(jvm, walk, index) ? FRAME_STANDS : verdict;
}

bool jvm_review_walk(struct jvm *jvm, const struct observation *seen, struct walk *walk)
{
	if (HAS_LINK_REGISTER || (jvm->process->reports_code && !jvm->blobs.count))
		return false;
	jvm->walk_began = clock_now();
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++) {
		enum verdict verdict = review_frame(jvm, seen, walk, i);
		if (verdict == WALK_AGAIN)
			return true;
		if (verdict == FRAME_STANDS)
			continue;
		if (i < walk->count) {
			walk->frames[i] = (struct frame){.sp = walk->frames[i].sp};
			walk->count = i + (verdict == FRAME_IS_UNKNOWN);
			walk->end = WALK_NO_RULE;
		}
		break;
	}
	return false;
}
