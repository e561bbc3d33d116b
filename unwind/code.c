#include "unwind/code.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/text.h"
#include "unwind/cfi/cfi.h"
#include "unwind/cfi/eh_frame.h"
#include "unwind/flow/flow.h"
#include "unwind/no_cfi.h"
#include "unwind/runtime.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/i386_stubs.h"
#include "unwind/symbols/symbols.h"

enum {
	LARGEST_DECODED_FUNCTION = 1 << 20,
	MOST_CACHED_RULES = 24000,
	// The dynamic loader's entry code has no CFI.
	LONGEST_ENTRY_CODE = 128,
};

static struct code *create(void)
{
	static atomic_uint last_serial;
	struct code *code = must_new(struct code);
	code->references = 1;
	code->serial = ++last_serial;
	return code;
}

struct code *code_from_image(struct image *image)
{
	struct code *code = create();
	code->image = image;
	return code;
}

struct code *code_from_generated(const struct generated_code *generated)
{
	struct code *code = create();
	code->name = must_strdup(generated->name);
	code->method = generated->method;
	code->is_stub = generated->is_stub;
	code->style = generated->style;
	code->runtime = runtime_of_generated(generated);
	code->pushed = generated->pushed;
	code->size = generated->size;
	code->known_size = generated->bytes ? generated->size : 0;
	code->bytes = generated->bytes ? must_memdup(generated->bytes, generated->size) : NULL;
	code->source_map_size = generated->source_map_size;
	code->source_map = code->source_map_size ? must_memdup(generated->source_map, code->source_map_size) : NULL;
	code->row_count = generated->row_count;
	code->rows = code->row_count ? must_memdup(generated->rows, code->row_count * sizeof *code->rows) : NULL;
	return code;
}

void code_fetch_bytes(struct code *code)
{
	if (code->bytes)
		return;
	size_t size = min_u64(code->size, LARGEST_DECODED_FUNCTION);
	code->bytes = must_calloc(size + 1, 1);
	code->known_size =
	    code->source.read ? code->source.read(code->source.pid, code->source.address, code->bytes, size) : 0;
}

struct debug_info *code_debug_info(struct code *code, bool may_download)
{
	// Only a runtime that owns the whole image owns address 0.
	if (code->image && !code->has_tried_debug_info && !runtime_of_address(code->image, 0)->ignores_dwarf)
		code->debug_info = debug_info_open(code->image, may_download);
	code->has_tried_debug_info = true;
	return code->debug_info;
}

struct code *code_retain(struct code *code)
{
	code->references++;
	return code;
}

void code_release(struct code *code)
{
	if (!code || --code->references)
		return;
	if (code->image)
		image_free(code->image);
	array_free(&code->rules);
	map_free(&code->rule_index);
	map_free(&code->shapes);
	map_free_with_values(&code->layouts);
	map_free_with_values(&code->i386_rows);
	debug_info_free(code->debug_info);
	free(code->name);
	free(code->bytes);
	free(code->source_map);
	free(code->rows);
	free(code);
}

bool code_function_start(struct code *code, uint64_t offset, uint64_t *start)
{
	*start = 0;
	if (!code->image || cfi_function_start(code->image, offset, start))
		return true;
	const struct symbol *symbol = symbols_find(code->image, offset);
	if (symbol)
		*start = symbol->start;
	return symbol || no_cfi_function_start(code, offset, start);
}

static struct frame_shape shape_without_start(struct image *image, uint64_t offset)
{
	enum { REACH = 512 };
	uint8_t bytes[2 * REACH];
	// A jump may lead back a little, unless the segment begins here.
	for (size_t before = REACH;; before /= 2) {
		size_t got = before <= offset ? image_read(image, offset - before, bytes, before + REACH) : 0;
		if (got > before || !before)
			return shape_from_code_ahead(bytes, got, before);
	}
}

static struct frame_shape shape_at(struct code *code, uint64_t offset, bool is_return_address)
{
	enum { LOOK_AHEAD = 16 };
	struct frame_shape shape = unknown_shape;
	uint64_t start;
	if (!code->image) {
		code_fetch_bytes(code);
		return code->runtime->shape
		           ? code->runtime->shape(code->bytes, code->known_size, offset, is_return_address,
		                                  code->pushed)
		           : shape_of_generated(code->bytes, code->known_size, offset, is_return_address);
	}
	if (!code_function_start(code, offset - is_return_address, &start))
		return shape_without_start(code->image, offset);
	if (offset - start > LARGEST_DECODED_FUNCTION)
		return shape;
	size_t length = offset - start;
	size_t whole = max_u64(length + LOOK_AHEAD,
	                       min_u64(cfi_next_function(code->image, start) - start, LARGEST_DECODED_FUNCTION));
	uint8_t *bytes = must_calloc(whole, 1);
	size_t got = image_read(code->image, start, bytes, whole);
	const struct runtime_unwinder *runtime = runtime_of_address(code->image, start);
	if (got >= length && runtime->shape) {
		shape = runtime->shape(bytes, got, length, is_return_address, 0);
	} else if (got >= length) {
		shape = shape_from_whole_function(bytes, length);
		// An alloca further on may have run already, in a loop or out of line.
		if (has_variable_frame(bytes, got))
			shape.sp_to_fp = UNKNOWN_DISTANCE;
	}
	free(bytes);
	return shape;
}

enum call_kind code_call_before(struct code *code, uint64_t offset, int64_t *displacement)
{
	size_t size = min_u64(offset, LONGEST_CALL);
	if (!code->image) {
		code_fetch_bytes(code);
		return offset <= code->known_size ? call_ending_at(code->bytes + offset - size, size, displacement)
		                                  : CALL_NONE;
	}
	uint8_t bytes[LONGEST_CALL];
	return image_read(code->image, offset - size, bytes, size) == size
	           ? call_ending_at(bytes, size, displacement)
	           : CALL_NONE;
}

struct rule code_rule_by_style(struct code *code, enum frame_style style, uint64_t offset,
                               bool is_return_address)
{
	if (style == FRAMES_FP_ALWAYS || (style == FRAMES_FP_AT_CALLS && is_return_address))
		return frame_record_rule;
	struct rule rule = rule_from_shape(shape_at(code, offset, is_return_address));
	return rule.kind == RULE_NONE ? frame_record_rule : rule;
}

struct rule code_rule_by_rows(const struct code *code, uint64_t offset)
{
	const struct unwind_row *row = code->rows + code->row_count;
	while (row > code->rows && row[-1].offset > offset)
		row--;
	if (row-- == code->rows)
		return (struct rule){.kind = RULE_NONE};
	return (struct rule){row->cfa_offset, row->fp_offset, row->return_offset,
	                     row->is_from_fp ? RULE_FROM_FP : RULE_FROM_SP};
}

struct rule code_rule_by_decoding(struct code *code, uint64_t offset, bool is_return_address)
{
	uint64_t start;
	int64_t displacement;
	if (code->image && is_return_address && code_call_before(code, offset, &displacement) == CALL_NONE) {
		// makecontext ends a coroutine's stack with the address of a function.
		bool starts_function = cfi_function_start(code->image, offset, &start) && start == offset;
		return (struct rule){.kind = starts_function ? RULE_ROOT : RULE_NONE};
	}
	return rule_from_shape(shape_at(code, offset, is_return_address));
}

static struct rule rule_by_runtime(const struct runtime_unwinder *runtime, struct code *code, uint64_t offset,
                                   bool is_return_address)
{
	struct rule rule =
	    runtime->rule ? runtime->rule(code, offset, is_return_address) : (struct rule){.kind = RULE_RUNTIME};
	while (runtime_unwinders[rule.runtime] != runtime)
		rule.runtime++;
	return rule;
}

static struct rule find_rule(struct code *code, uint64_t offset, bool is_return_address)
{
	struct image *image = code->image;
	uint64_t address = offset - is_return_address;
	uint8_t bytes[2 * sizeof(uint32_t)];
	if (code->rows)
		return code_rule_by_rows(code, address);
	if (image && HAS_LINK_REGISTER && is_signal_return(bytes, image_read(image, offset, bytes, sizeof bytes)))
		return (struct rule){.kind = RULE_SIGNAL};
	if (image && is_return_address && runtime_starts_fiber(code, offset))
		return (struct rule){.kind = RULE_ROOT};
	// Finding an image's runtime loads its symbols, which code with .eh_frame can do without.
	struct rule rule = image ? cfi_rule(image, address, false) : (struct rule){.kind = RULE_NONE};
	if (rule.kind != RULE_NONE)
		return rule;
	const struct runtime_unwinder *runtime = image ? runtime_of_address(image, address) : code->runtime;
	if (image && !runtime->describes_all_frames) {
		if (!runtime->ignores_dwarf && (rule = cfi_rule(image, address, true)).kind != RULE_NONE)
			return rule;
		if (image->entry && offset - image->entry < LONGEST_ENTRY_CODE &&
		    flow_runs_straight(image, image->entry, address))
			return (struct rule){.kind = RULE_ROOT};
	}
	if (runtime->rule || runtime->step)
		return rule_by_runtime(runtime, code, offset, is_return_address);
	return image ? no_cfi_rule(code, offset, is_return_address)
	             : code_rule_by_style(code, code->style, offset, is_return_address);
}

struct rule code_rule(struct code *code, uint64_t offset, bool is_return_address)
{
	if (code->rules.count > MOST_CACHED_RULES) {
		map_free(&code->rule_index);
		code->rules.count = 0;
	}
	return *array_intern(&code->rules, &code->rule_index, offset, is_return_address,
	                     find_rule(code, offset, is_return_address));
}

int64_t code_sp_to_fp(struct code *code, uint64_t offset, bool is_return_address)
{
	enum { BIAS = 2 }; // keeps UNKNOWN_DISTANCE and 0 from being stored as 0
	uint64_t biased = map_get(&code->shapes, offset, is_return_address);
	if (!biased) {
		biased = (uint64_t)(shape_at(code, offset, is_return_address).sp_to_fp + BIAS);
		map_put(&code->shapes, offset, is_return_address, biased);
	}
	return (int64_t)biased - BIAS;
}

bool code_name_key(struct code *code, uint64_t offset, struct name_key *key)
{
	// The FDE of a signal's trampoline covers little else.
	enum { LONGER_THAN_TRAMPOLINE = 2 * LONGEST_SIGNAL_RETURN };
	struct image *image = code->image;
	if (!image || image->is_i386 || runtime_of_address(image, offset)->name)
		return false;
	const struct symbol *symbol = symbols_find(image, offset);
	uint64_t end;
	*key = (struct name_key){symbol ? symbol->start : 0, symbol != NULL};
	return symbol || (eh_frame_function(image, offset, &key->start, &end) == EH_FOUND &&
	                  end - key->start > LONGER_THAN_TRAMPOLINE && offset + 1 < end);
}

struct code_name code_name(struct code *code, uint64_t offset)
{
	if (!code->image)
		return (struct code_name){must_strdup(code->name), (uint32_t)code->size, !code->is_stub, code->is_stub};
	const struct runtime_unwinder *runtime = runtime_of_address(code->image, offset);
	if (runtime->name)
		return runtime->name(code->image, offset);
	const struct symbol *symbol = symbols_find(code->image, offset);
	char *thunk = !symbol && code->image->is_i386 ? i386_thunk_name(code->image, offset) : NULL;
	if (thunk)
		return (struct code_name){thunk, .start = offset};
	// A signal's frame returns to the very start of this function, so the byte before lies outside it.
	uint8_t bytes[LONGEST_SIGNAL_RETURN];
	if (!symbol && !HAS_LINK_REGISTER &&
	    is_signal_return(bytes, image_read(code->image, offset + 1, bytes, sizeof bytes)))
		return (struct code_name){must_strdup("__restore_rt"), .start = offset};
	if (!symbol) {
		uint64_t start;
		if (!code_function_start(code, offset, &start))
			start = offset;
		return (struct code_name){.text =
		                              must_format("%s+0x%" PRIx64, text_file_name(code->image->path), start),
		                          .lacks_symbol = true,
		                          .start = start};
	}
	struct code_name name = {
	    .text = demangle(symbol->name), .size = (uint32_t)symbol->size, .start = symbol->start};
	if (symbol->is_plt) {
		char *target = name.text;
		name.text = must_format("%s@plt", target);
		free(target);
	}
	return name;
}
