// The compiled methods and stubs that HotSpot's hook reports. On aarch64 the JVM is told to keep frame
// pointers. On x86-64 that would slow it. JVMTI does not tell a frame's size, but a prologue has one of few
// forms.
#include "unwind/runtimes/jvm/jvm.h"

// A method's comes after the check of its receiver, and after it has touched each page of a large frame.
enum { END_OF_METHODS_PROLOGUE = 256, END_OF_STUBS_PROLOGUE = 24 };

static const char makes_frame_record[] = "\x55\x48\x8b\xec"; // push rbp; mov rbp, rsp

struct prologue {
	uint64_t frame_size, end; // 0 if there is none
};

static struct prologue find_prologue(const struct code *code, size_t limit)
{
	// The operand is the frame's size without RBP and the return address.
	static const struct {
		const char *start;
		size_t operand_size;
	} forms[] = {
	    {"\x55\x48\x83\xec", 1}, // push rbp; sub rsp, N
	    {"\x55\x48\x81\xec", 4}, // the same, with a wide N
	    {"\x48\x89\x6c\x24", 1}, // mov [rsp + N], rbp
	    {"\x48\x89\xac\x24", 4}, // the same, with a wide N
	    {"\x48\x89\x2c\x24", 0}, // mov [rsp], rbp
	};
	enum { START_SIZE = 4, LONGEST = START_SIZE + 4 };
	for (size_t at = 0; at < limit && at + LONGEST <= code->known_size; at++) {
		if (memcmp(code->bytes + at, makes_frame_record, START_SIZE) == 0)
			break;
		for (size_t i = 0; i < COUNT_OF(forms); i++) {
			uint64_t operand = 0;
			if (memcmp(code->bytes + at, forms[i].start, START_SIZE) != 0)
				continue;
			memcpy(&operand, code->bytes + at + START_SIZE, forms[i].operand_size);
			return (struct prologue){operand + 2 * (uint64_t)WORD, at + START_SIZE + forms[i].operand_size};
		}
	}
	return (struct prologue){0};
}

static bool makes_record_before(const struct code *code, uint64_t offset)
{
	return memmem(code->bytes, min_u64(offset, code->known_size), makes_frame_record,
	              strlen(makes_frame_record));
}

static struct rule rule_of_method(struct code *code, uint64_t offset, bool is_return_address)
{
	struct prologue prologue = find_prologue(code, END_OF_METHODS_PROLOGUE);
	// That is a native method's wrapper, or any method under -XX:+PreserveFramePointer.
	if (!prologue.frame_size && makes_record_before(code, END_OF_METHODS_PROLOGUE))
		return code_rule_by_style(code, FRAMES_FP_AT_CALLS, offset, is_return_address);
	if (!prologue.frame_size)
		return code_rule_by_decoding(code, offset, is_return_address);
	unwind_rows_t rows =
	    jvm_frame_rows(&(bytes_t){code->bytes, code->known_size}, prologue.frame_size, prologue.end);
	code->rows = rows.items;
	code->row_count = rows.count;
	return code_rule_by_rows(code, offset - is_return_address);
}

// Some stubs push their own return address, or have several entries, so decoding comes last.
static struct rule rule_of_stub(struct code *code, uint64_t offset, bool is_return_address)
{
	if (makes_record_before(code, offset))
		return (struct rule){.kind = RULE_RUNTIME};
	struct rule decoded = code_rule_by_decoding(code, offset, is_return_address);
	uint64_t frame_size = find_prologue(code, END_OF_STUBS_PROLOGUE).frame_size;
	return frame_size && (is_return_address || decoded.fp_offset)
	           ? (struct rule){(int32_t)frame_size, -2 * WORD, -WORD, RULE_FROM_SP}
	           : decoded;
}

static struct rule find_rule(struct code *code, uint64_t offset, bool is_return_address)
{
	if (HAS_LINK_REGISTER)
		return code_rule_by_style(code, FRAMES_FP_AT_CALLS, offset, is_return_address);
	code_fetch_bytes(code);
	if (is_return_address && jvm_enters_continuations(code, offset))
		return (struct rule){.kind = RULE_RUNTIME};
	return (code->is_stub ? rule_of_stub : rule_of_method)(code, offset, is_return_address);
}

static bool step_out_of_stub(struct walker *walker)
{
	return jvm_stub_unwinder.step(walker);
}

const struct runtime_unwinder jvm_compiled_unwinder = {
    .style = FRAMES_OF_HOTSPOT, .rule = find_rule, .step = step_out_of_stub};
