// Mono: code from its JIT, and images from its AOT compiler.
#include "base/text.h"
#include "unwind/runtime.h"

#define AOT_SYMBOL "mono_aot_file_info"

static void detect_aot(struct image *image, void *is_aot)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!image_may_export(image, AOT_SYMBOL))
		return;
	Elf_Data *exports = elf_getdata(image_section(image, ".dynsym", &header), NULL);
	for (int i = 0; exports && gelf_getsym(exports, i, &symbol); i++) {
		const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
		*(bool *)is_aot |= name && symbol.st_shndx != SHN_UNDEF && strcmp(name, AOT_SYMBOL) == 0;
	}
}

static bool is_aot_image(struct image *image, UNUSED uint64_t address)
{
	static const struct image_table_type type = {sizeof(bool), detect_aot};
	return *(bool *)image_table(image, &type);
}

static char *parse_name(const char *spelt, struct generated_code *code)
{
	code->is_stub = text_starts_with(spelt, "(null)");
	return code->is_stub ? must_strdup(spelt) : NULL;
}

// On x86-64, Mono turns a hardware exception into a call from the faulting instruction, on a lowered stack. No
// call instruction precedes that return address.
static struct rule rule_at(struct code *code, uint64_t offset, bool is_return_address)
{
	int64_t displacement;
	if (!code->image && is_return_address && code_call_before(code, offset, &displacement) == CALL_NONE)
		return (struct rule){.kind = RULE_RUNTIME};
	return code_rule_by_decoding(code, offset, is_return_address);
}

static void restore_registers_at_fault(const struct stack_memory *memory, struct registers *registers)
{
	enum { CONTEXT_SP = 4 * WORD, CONTEXT_FP = 5 * WORD, CONTEXT_PC = 16 * WORD, SEARCHED = 4 * WORD };
	uint64_t sp = registers->value[REGISTER_SP], pc, saved_sp, saved_fp;
	// After SIGSEGV a copy of the registers lies just above. After SIGFPE only the red zone was skipped.
	for (uint64_t context = sp; context - sp <= SEARCHED; context += WORD) {
		if (stack_read(memory, context + CONTEXT_PC, &pc) && pc == registers->value[REGISTER_PC] &&
		    stack_read(memory, context + CONTEXT_SP, &saved_sp) && saved_sp > context &&
		    stack_read(memory, context + CONTEXT_FP, &saved_fp)) {
			register_set(registers, REGISTER_SP, saved_sp);
			register_set(registers, REGISTER_FP, saved_fp);
			return;
		}
	}
	register_set(registers, REGISTER_SP, sp + RED_ZONE);
}

// The walk visits the frame again, as one that was interrupted.
static bool step_to_fault(struct walker *walker)
{
	if (!HAS_LINK_REGISTER)
		restore_registers_at_fault(walker->memory, &walker->registers);
	walker->is_return_address = false;
	walker->walk->count--;
	return true;
}

const struct runtime_unwinder mono_unwinder = {
    .owns = is_aot_image,
    .style = FRAMES_OF_MONO,
    .parse_name = parse_name,
    .rule = rule_at,
    .shape = shape_from_prologue,
    .step = step_to_fault,
    // An AOT image's line table is a stub, and its .debug_frame misplaces the rows of epilogues.
    .ignores_dwarf = true,
    .has_managed_symbols = true,
};
