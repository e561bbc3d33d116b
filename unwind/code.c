#include "unwind/code.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/text.h"
#include "unwind/cfi.h"
#include "unwind/demangle.h"
#include "unwind/go_table.h"
#include "unwind/symbols.h"

enum {
	LARGEST_DECODED_FUNCTION = 1 << 20,
	MOST_CACHED_RULES = 24000,
	// The dynamic loader's entry code has no CFI.
	LONGEST_ENTRY_CODE = 128,
};

static struct code *create(size_t size)
{
	static atomic_uint last_serial;
	struct code *code = must_calloc(1, sizeof *code + size);
	code->references = 1;
	code->serial = ++last_serial;
	code->size = size;
	return code;
}

struct code *code_from_image(struct image *image)
{
	struct code *code = create(0);
	code->image = image;
	return code;
}

struct code *code_from_bytes(const char *name, const uint8_t *bytes, size_t size, bool is_stub, unsigned pushed)
{
	struct code *code = create(size);
	code->name = must_strdup(name);
	code->is_stub = is_stub;
	code->pushed = pushed;
	memcpy(code->bytes, bytes, size);
	return code;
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
	map_free(&code->rules);
	map_free(&code->shapes);
	free(code->name);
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
	return symbol != NULL;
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
	if (!code->image)
		return shape_from_prologue(code->bytes, code->size, offset, is_return_address, code->pushed);
	if (!code_function_start(code, offset - is_return_address, &start))
		return shape_without_start(code->image, offset);
	if (offset - start > LARGEST_DECODED_FUNCTION)
		return shape;
	size_t length = offset - start;
	size_t whole = max_u64(length + LOOK_AHEAD,
	                       min_u64(cfi_next_function(code->image, start) - start, LARGEST_DECODED_FUNCTION));
	uint8_t *bytes = must_calloc(whole, 1);
	size_t got = image_read(code->image, start, bytes, whole);
	if (got >= length && symbols_show_mono_aot(code->image)) {
		shape = shape_from_prologue(bytes, got, length, is_return_address, 0);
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
	if (!code->image)
		return offset <= code->size ? call_ending_at(code->bytes + offset - size, size, displacement)
		                            : CALL_NONE;
	uint8_t bytes[LONGEST_CALL];
	return image_read(code->image, offset - size, bytes, size) == size
	           ? call_ending_at(bytes, size, displacement)
	           : CALL_NONE;
}

static struct rule rule_without_cfi(struct code *code, uint64_t offset, bool is_return_address)
{
	struct image *image = code->image;
	uint64_t start;
	int64_t displacement;
	if (image && image->entry && offset - image->entry < LONGEST_ENTRY_CODE)
		return (struct rule){.kind = RULE_ROOT};
	if (is_return_address && code_call_before(code, offset, &displacement) == CALL_NONE) {
		if (!image)
			return (struct rule){.kind = RULE_PLANTED};
		// makecontext ends a coroutine's stack with the address of a function.
		bool starts_function = cfi_function_start(image, offset, &start) && start == offset;
		return (struct rule){.kind = starts_function ? RULE_ROOT : RULE_NONE};
	}
	return rule_from_shape(shape_at(code, offset, is_return_address));
}

struct rule code_rule(struct code *code, uint64_t offset, bool is_return_address)
{
	uint64_t packed = map_get(&code->rules, offset, is_return_address);
	if (packed)
		return rule_unpack(packed);
	struct rule rule = {.kind = RULE_NONE};
	bool is_go = code->image && go_table_rule(code->image, offset - is_return_address, &rule);
	if (code->image && !is_go)
		rule = cfi_rule(code->image, offset - is_return_address);
	if (rule.kind == RULE_NONE && !is_go)
		rule = rule_without_cfi(code, offset, is_return_address);
	if (code->rules.count == MOST_CACHED_RULES)
		map_free(&code->rules);
	map_put(&code->rules, offset, is_return_address, rule_pack(rule));
	return rule;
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

struct code_name code_name(struct code *code, uint64_t offset)
{
	if (!code->image)
		return (struct code_name){must_strdup(code->name), (uint32_t)code->size, !code->is_stub, code->is_stub};
	struct go_function function;
	if (go_table_function(code->image, offset, &function))
		return (struct code_name){.text = must_strdup(function.name), .size = (uint32_t)function.size};
	const struct symbol *symbol = symbols_find(code->image, offset);
	if (!symbol) {
		uint64_t start;
		if (!cfi_function_start(code->image, offset, &start))
			start = offset;
		return (struct code_name){.text =
		                              must_format("%s+0x%" PRIx64, text_file_name(code->image->path), start)};
	}
	struct code_name name = {.text = demangle(symbol->name), .size = (uint32_t)symbol->size};
	if (symbol->is_plt) {
		char *target = name.text;
		name.text = must_format("%s@plt", target);
		free(target);
	}
	return name;
}
