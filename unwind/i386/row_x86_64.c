#include "unwind/i386/row.h"

#include <dwarf.h>

#include "unwind/cfi/cfi.h"
#include "unwind/i386/decode.h"
#include "unwind/symbols/symbols.h"

enum { MOST_CACHED_ROWS = 16384 };

// libdw spells a simple rule as a few operations in the caller's storage.
static struct i386_value value_of_rule(struct expression rule)
{
	struct i386_value value = {BASE_CFA, true};
	for (const Dwarf_Op *operation = rule.operations; operation < rule.operations + rule.count; operation++) {
		if (operation->atom == DW_OP_regx)
			return (struct i386_value){operation->number < I386_REGISTERS ? (uint8_t)operation->number
			                                                              : BASE_UNKNOWN};
		if (operation->atom == DW_OP_plus_uconst)
			value.offset = (uint32_t)operation->number;
		else if (operation->atom == DW_OP_stack_value)
			value.is_loaded = false;
	}
	return value;
}

// A register without a rule counts as unchanged, even one that calls may clobber: a realigned main keeps its
// CFA in ECX while it calls a PIC thunk.
static struct i386_row row_of_frame(Dwarf_Frame *frame)
{
	struct expression cfa;
	bool is_signal_frame;
	if (dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != I386_PC ||
	    dwarf_frame_cfa(frame, &cfa.operations, &cfa.count) || !cfa.count)
		return (struct i386_row){I386_ROW_NONE};
	struct i386_row row =
	    i386_plain_row(is_signal_frame ? I386_ROW_SIGNAL : I386_ROW_CALL, (struct i386_value){BASE_UNKNOWN});
	if (cfa.count > 1 || cfa.operations->atom != DW_OP_bregx)
		row.cfa_expression = cfa;
	else if (cfa.operations->number < I386_REGISTERS)
		row.cfa =
		    (struct i386_value){(uint8_t)cfa.operations->number, false, (uint32_t)cfa.operations->number2};
	for (int i = 0; i < I386_REGISTERS; i++) {
		Dwarf_Op storage[3];
		struct expression rule;
		if (dwarf_frame_register(frame, i, storage, &rule.operations, &rule.count))
			return (struct i386_row){I386_ROW_NONE};
		// libdw marks "undefined" by an empty expression that is not NULL.
		if (!rule.count && i == I386_PC)
			return (struct i386_row){rule.operations ? I386_ROW_ROOT : I386_ROW_NONE};
		if (rule.count && rule.operations == storage)
			row.registers[i] = value_of_rule(rule);
		else
			row.expressions[i] = rule;
	}
	return row;
}

// `context` is how far above SP the kernel's struct sigcontext lies.
static struct i386_row row_of_signal(uint32_t context)
{
	static const uint8_t word_in_context[I386_REGISTERS] = {
	    [I386_EDI] = 4, [I386_ESI] = 5,  [I386_FP] = 6,   [I386_SP] = 7, [I386_EBX] = 8,
	    [I386_EDX] = 9, [I386_ECX] = 10, [I386_EAX] = 11, [I386_PC] = 14};
	struct i386_row row = {I386_ROW_SIGNAL, .cfa = {I386_SP, false, context}};
	for (int i = 0; i < I386_REGISTERS; i++)
		row.registers[i] = (struct i386_value){BASE_CFA, true, word_in_context[i] * (uint32_t)I386_WORD};
	return row;
}

// Trampolines are known by their bytes. glibc's have no CFI, and that of the vDSO need not cover the byte
// before them.
static void find_trampoline(struct image *image, uint64_t offset, bool is_return_address, struct i386_row *row)
{
	enum { CONTEXT_IN_RT_FRAME = 160 };
	static const struct {
		uint8_t bytes[8], size;
		uint8_t at; // where the PC is among the bytes
		enum i386_row_kind kind;
		uint32_t context;
	} known[] = {
#define SIGRETURN "\x58\xb8\x77\0\0\0\xcd\x80", 8 // pop %eax; mov $119, %eax; int $0x80
#define RT_SIGRETURN "\xb8\xad\0\0\0\xcd\x80", 7  // mov $173, %eax; int $0x80
	    {SIGRETURN, 0, I386_ROW_SIGNAL, I386_WORD},
	    {SIGRETURN, 1, I386_ROW_SIGNAL, 0},
	    {SIGRETURN, 6, I386_ROW_SIGNAL, 0},
	    {SIGRETURN, 8, I386_ROW_SIGNAL, 0},
	    {RT_SIGRETURN, 0, I386_ROW_SIGNAL, CONTEXT_IN_RT_FRAME},
	    {RT_SIGRETURN, 5, I386_ROW_SIGNAL, CONTEXT_IN_RT_FRAME},
	    {RT_SIGRETURN, 7, I386_ROW_SIGNAL, CONTEXT_IN_RT_FRAME},
	    // Where glibc's makecontext has a coroutine return: lea (%esp,%ebx,4), %esp; cmpl $0, (%esp)
	    {"\x8d\x24\x9c\x83\x3c\x24\0", 7, 0, I386_ROW_ROOT},
	};
	uint8_t around[2 * sizeof known->bytes] = {0}, *pc = around + sizeof known->bytes;
	image_read(image, offset - sizeof known->bytes, around, sizeof around);
	for (size_t i = 0; i < COUNT_OF(known); i++) {
		if ((is_return_address && known[i].at) || memcmp(pc - known[i].at, known[i].bytes, known[i].size) != 0)
			continue;
		*row = row_of_signal(known[i].context);
		row->kind = known[i].kind;
		row->is_trampoline = !known[i].at;
		return;
	}
}

// Go ends each goroutine's stack with a made-up return address in this function.
static bool is_goexit(struct code *code, uint64_t offset)
{
	const struct symbol *symbol = code->image ? symbols_find(code->image, offset) : NULL;
	return symbol && strcmp(symbol->name, "runtime.goexit") == 0;
}

static struct i386_row find_row(struct code *code, uint64_t offset, bool is_return_address)
{
	struct i386_row row = {I386_ROW_NONE};
	int64_t displacement;
	Dwarf_Frame *frame = code->image ? cfi_frame(code->image, offset - is_return_address) : NULL;
	if (frame)
		row = row_of_frame(frame);
	free(frame);
	// The byte before a trampoline may be another function's, and so may the byte after it.
	if (code->image && (is_return_address || row.kind == I386_ROW_NONE))
		find_trampoline(code->image, offset, is_return_address, &row);
	if (row.kind == I386_ROW_ROOT || row.kind == I386_ROW_SIGNAL)
		return row;
	// A call has the same length in both modes. The check also catches wrong CFI in hand-written code.
	if (is_return_address && code_call_before(code, offset, &displacement) == CALL_NONE)
		return (struct i386_row){is_goexit(code, offset) ? I386_ROW_ROOT : I386_ROW_FALSE_RETURN};
	return row.kind == I386_ROW_NONE ? i386_decode_row(code, offset, is_return_address) : row;
}

enum use { AT_INTERRUPT, AT_RETURN_ADDRESS, WITHOUT_CFI };

static const struct i386_row *cached_row(struct code *code, uint64_t offset, enum use use)
{
	struct i386_row *row = map_get_pointer(&code->i386_rows, offset, use);
	if (row)
		return row;
	if (code->i386_rows.count == MOST_CACHED_ROWS)
		map_free_with_values(&code->i386_rows);
	row = must_new(struct i386_row);
	*row = use == WITHOUT_CFI ? i386_decode_row(code, offset, false)
	                          : find_row(code, offset, use == AT_RETURN_ADDRESS);
	map_put_pointer(&code->i386_rows, offset, use, row);
	return row;
}

const struct i386_row *i386_row_at(struct code *code, uint64_t offset, bool is_return_address)
{
	return cached_row(code, offset, is_return_address ? AT_RETURN_ADDRESS : AT_INTERRUPT);
}

const struct i386_row *i386_row_without_cfi(struct code *code, uint64_t offset)
{
	return cached_row(code, offset, WITHOUT_CFI);
}
