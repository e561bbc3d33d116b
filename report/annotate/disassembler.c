// Zydis decodes x86. LLVM spells aarch64, since Debian 12's Capstone rejects `retaa` and the LSE atomics. That
// library is large, so it is loaded only for such code.
#include "report/annotate/disassembler.h"

#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/containers/cursor.h"
#include "base/text.h"

enum { OLDEST_LLVM = 11, NEWEST_LLVM = 30, FIRST_LLVM_WITH_ALL = 15 };

// From llvm-c/Disassembler.h, whose interface is stable.
struct llvm {
	void *context;
	size_t (*spell)(void *context, const uint8_t *bytes, uint64_t size, uint64_t address, char *text,
	                size_t room);
};

const char *architecture_name(uint64_t machine)
{
	return machine == EM_X86_64    ? "x86-64"
	       : machine == EM_386     ? "x86"
	       : machine == EM_AARCH64 ? "aarch64"
	                               : NULL;
}

static struct llvm start_llvm(void *library, int version)
{
	static const char *const steps[] = {"LLVMInitializeAArch64TargetInfo", "LLVMInitializeAArch64TargetMC",
	                                    "LLVMInitializeAArch64Disassembler"};
	void *(*create)(const char *triple, const char *cpu, const char *features, void *, int, void *, void *) =
	    dlsym(library, "LLVMCreateDisasmCPUFeatures");
	struct llvm llvm = {.spell = dlsym(library, "LLVMDisasmInstruction")};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		void (*step)(void) = dlsym(library, steps[i]);
		if (!step || !create || !llvm.spell)
			return llvm;
		step();
	}
	llvm.context = create("aarch64-linux-gnu", "generic",
	                      version >= FIRST_LLVM_WITH_ALL
	                          ? "+all"
	                          : "+v8.6a,+crypto,+sha3,+sm4,+fullfp16,+fp16fml,+mte,+rand,+sve2,+sve2-bitperm",
	                      NULL, 0, NULL, NULL);
	return llvm;
}

static const struct llvm *load_llvm(void)
{
	static const char *const names[] = {"libLLVM-%d.so.1", "libLLVM.so.%d.1", "libLLVM-%d.so"};
	static struct llvm llvm;
	static bool has_tried;
	for (int version = NEWEST_LLVM; version >= OLDEST_LLVM && !has_tried; version--) {
		for (size_t i = 0; i < COUNT_OF(names) && !llvm.context; i++) {
			char name[32];
			snprintf(name, sizeof name, names[i], version);
			void *library = dlopen(name, RTLD_LAZY);
			llvm = library ? start_llvm(library, version) : llvm;
		}
	}
	has_tried = true;
	return &llvm;
}

bool can_spell_aarch64(void)
{
	return load_llvm()->context != NULL;
}

// LLVM gives the last operand of these as a distance.
static bool find_address_operand(uint32_t word, uint64_t address, uint64_t *operand)
{
	uint64_t high = (uint64_t)((int64_t)((uint64_t)word << 40) >> 45) << 2, low = word >> 29 & 3;
	if ((word & 0x1f000000) == 0x10000000) // adr, adrp
		*operand = word >> 31 ? (address & ~(uint64_t)0xfff) + ((high | low) << 12) : address + (high | low);
	else if ((word & 0x3b000000) == 0x18000000) // the load of a literal
		*operand = address + high;
	else
		return false;
	return true;
}

static struct decoded of_aarch64(const uint8_t *bytes, size_t size, uint64_t address)
{
	struct cursor code = cursor_over(bytes, size);
	uint32_t word = (uint32_t)cursor_fixed(&code, 4);
	const struct llvm *llvm = load_llvm();
	char text[128];
	struct decoded decoded = {4, .branch = far_branch_at(EM_AARCH64, bytes, size, address),
	                          .is_indirect_call = (word & 0xfeff0000) == 0xd63f0000};
	if (code.overrun)
		return (struct decoded){0};
	if (!llvm->context || !llvm->spell(llvm->context, bytes, 4, address, text, sizeof text)) {
		snprintf(decoded.text, sizeof decoded.text, ".inst 0x%08" PRIx32, word);
		return decoded;
	}
	for (char *tab = text; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	uint64_t operand = decoded.branch.target;
	char *last = strrchr(text, ' '), *start = text + (*text == ' ');
	if (last && (decoded.branch.kind || find_address_operand(word, address, &operand)))
		snprintf(decoded.text, sizeof decoded.text, "%.*s 0x%" PRIx64, (int)(last - start), start, operand);
	else
		snprintf(decoded.text, sizeof decoded.text, "%s", start);
	return decoded;
}

static void make_formatter(ZydisFormatter *formatter)
{
	static const struct {
		ZydisFormatterProperty property;
		ZyanUPointer value;
	} settings[] = {
	    {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false},
	    {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, true},
	    {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
	    {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
	    {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
	};
	ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_ATT);
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		ZydisFormatterSetProperty(formatter, settings[i].property, settings[i].value);
}

static void replace_bytes(struct decoded *decoded, size_t at, size_t count, const char *text)
{
	struct decoded old = *decoded;
	snprintf(decoded->text + at, sizeof old.text - at, "%s%s", text, old.text + at + count);
}

// Zydis has other names for the conditions than binutils, whose names users know from perf and gdb.
static void respell_condition(struct decoded *decoded, const char *stem)
{
	static const char *const names[][2] = {{"z ", "e "},   {"nz ", "ne "}, {"nb ", "ae "},
	                                       {"nbe ", "a "}, {"nl ", "ge "}, {"nle ", "g "}};
	const char *condition = text_after(decoded->text, stem);
	for (size_t i = 0; condition && i < COUNT_OF(names); i++)
		if (text_starts_with(condition, names[i][0]))
			replace_bytes(decoded, (size_t)(condition - decoded->text), strlen(names[i][0]), names[i][1]);
}

static struct decoded of_x86(bool is_64_bit, const uint8_t *bytes, size_t size, uint64_t address)
{
	ZydisDecoder decoder;
	ZydisFormatter formatter;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	struct decoded decoded = {0};
	ZydisDecoderInit(&decoder, is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
	                 is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	make_formatter(&formatter);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction, operands)))
		return decoded;
	// The operands of padding mean nothing.
	if (instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
		return (struct decoded){instruction.length, "nop"};
	if (ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
	                                                instruction.operand_count_visible, decoded.text,
	                                                sizeof decoded.text, address, NULL)))
		return decoded;
	decoded.size = instruction.length;
	respell_condition(&decoded, "j");
	respell_condition(&decoded, "set");
	respell_condition(&decoded, "cmov");
	bool is_call = instruction.meta.category == ZYDIS_CATEGORY_CALL;
	if (!is_call && instruction.meta.category != ZYDIS_CATEGORY_COND_BR &&
	    instruction.meta.category != ZYDIS_CATEGORY_UNCOND_BR)
		return decoded;
	bool is_direct = operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	decoded.is_indirect_call = is_call && !is_direct;
	const char *space = strrchr(decoded.text, ' ');
	if (!is_direct && space && space[1] != '*')
		replace_bytes(&decoded, (size_t)(space - decoded.text), 1, " *");
	if (instruction.operand_count_visible &&
	    ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction, operands, address, &decoded.branch.target)))
		decoded.branch.kind = !is_direct ? BRANCH_THROUGH_SLOT : is_call ? BRANCH_CALL : BRANCH_JUMP;
	return decoded;
}

struct decoded disassemble(uint64_t machine, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct decoded decoded = machine == EM_AARCH64 ? of_aarch64(bytes, size, address)
	                                               : of_x86(machine == EM_X86_64, bytes, size, address);
	if (!decoded.size) {
		decoded.size = 1;
		snprintf(decoded.text, sizeof decoded.text, ".byte 0x%02x", *bytes);
	}
	return decoded;
}
