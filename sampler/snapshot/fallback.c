// libunwind steps out of one frame at a time, by the CFI that is in the process's own memory. Where that has
// none it would guess, which can skip callers or invent them, so only steps that had an FDE are taken.
//
// It is loaded when it is first needed, and only by `sonde stack`: in a program's global scope it would take
// over C++ exceptions.
#include "sampler/snapshot/fallback.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <libunwind.h>

#include "sampler/target/loaded_elf.h"
#include "sampler/target/target.h"
#include "unwind/runtime.h"

#define QUOTED(text) #text
#define EXPANDED(text) QUOTED(text)
#define LIBRARY "libunwind-" EXPANDED(UNW_TARGET) ".so.8"

// It is exported for this very use, but no installed header declares it.
#define unw_search_table UNW_OBJ(dwarf_search_unwind_table)
int unw_search_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table, unw_proc_info_t *info,
                     int needs_cfi, void *context);

// CFI can have loops.
enum { MOST_READS_OF_STEP = 1 << 18, BLOCK = 512 };

static struct {
	unw_addr_space_t space; // NULL unless the library has been loaded
	__typeof__(unw_init_remote) *init;
	__typeof__(unw_step) *step;
	__typeof__(unw_get_reg) *get_register;
	__typeof__(unw_search_table) *search_table;
} library;

struct known_mapping {
	uint64_t start, end;
	uint64_t header; // where its file's first byte is mapped, or 0
	bool is_writable, is_executable;
};

struct remote {
	struct fallback fallback;
	int pid;
	ARRAY(struct known_mapping) mappings;
	uint64_t last_header, last_inode; // while those are listed
	uint64_t block_address;           // 0 if there is none
	uint8_t block[BLOCK];

	// Of the present step:
	const struct walker *walker;
	size_t reads_left;
	bool has_fde, has_read_stack;
	enum walk_end failure; // WALK_WHOLE while there is none
};

static void add_mapping(const struct mapping *mapping, void *context)
{
	struct remote *remote = context;
	// lld has several segments begin in the file's first page.
	const struct known_mapping *last =
	    remote->mappings.count ? &remote->mappings.items[remote->mappings.count - 1] : NULL;
	bool goes_on = last && last->header && last->end == mapping->start && mapping->inode == remote->last_inode;
	if (mapping->inode && !mapping->offset && !goes_on) {
		remote->last_header = mapping->start;
		remote->last_inode = mapping->inode;
	}
	array_push(&remote->mappings,
	           {mapping->start, mapping->end, mapping->inode == remote->last_inode ? remote->last_header : 0,
	            mapping->access[1] == 'w', mapping->access[2] == 'x'});
}

static const struct known_mapping *mapping_at(struct remote *remote, uint64_t address)
{
	if (!remote->mappings.count)
		target_each_mapping(remote->pid, add_mapping, remote);
	size_t count = array_count_up_to(&remote->mappings, address);
	return count && address < remote->mappings.items[count - 1].end ? &remote->mappings.items[count - 1] : NULL;
}

// Other memory than the copy of the stack may have changed since that was made, unless it is read-only.
static bool read_constant(struct remote *remote, uint64_t address, uint64_t *word)
{
	const struct known_mapping *mapping = mapping_at(remote, address);
	uint64_t block = address - address % BLOCK;
	if (!mapping || mapping->is_writable)
		return false;
	if (address % WORD)
		return target_read_memory(remote->pid, address, word, WORD) == WORD;
	if (block != remote->block_address)
		remote->block_address =
		    target_read_memory(remote->pid, block, remote->block, BLOCK) == BLOCK ? block : 0;
	memcpy(word, remote->block + address % BLOCK, WORD);
	return remote->block_address;
}

static int stop(struct remote *remote, enum walk_end why)
{
	remote->failure = remote->failure == WALK_WHOLE ? why : remote->failure;
	return -UNW_ESTOPUNWIND;
}

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *word, int writes,
                         void *context)
{
	struct remote *remote = context;
	if (writes || !remote->reads_left)
		return stop(remote, WALK_NO_RULE);
	remote->reads_left--;
	bool is_in_stack = stack_read(remote->walker->memory, address, word);
	remote->has_read_stack |= is_in_stack;
	if (is_in_stack || read_constant(remote, address, word))
		return 0;
	return stop(remote, remote->has_fde ? WALK_PAST_COPY : WALK_NO_RULE);
}

// libunwind numbers the registers as DWARF does.
static int access_register(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writes,
                           void *context)
{
	struct remote *remote = context;
	const struct walker *walker = remote->walker;
	if (writes || !register_is_known(&walker->registers, (uint64_t)number))
		return stop(remote, WALK_LACKS_REGISTER);
	// It takes its first frame for an interrupted one.
	*value = walker->registers.value[number] - (number == REGISTER_PC && walker->is_return_address);
	return 0;
}

// Every linker writes .eh_frame_hdr in one encoding.
static bool find_search_table(struct remote *remote, uint64_t pc, unw_dyn_info_t *table)
{
	static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
	                                DW_EH_PE_datarel | DW_EH_PE_sdata4};
	const struct known_mapping *mapping = mapping_at(remote, pc);
	struct loaded_elf elf;
	struct {
		uint8_t encodings[sizeof usual];
		uint32_t frames, count;
	} header;
	if (!mapping || !mapping->header || !mapping->is_executable ||
	    !loaded_elf_read(&elf, remote->pid, mapping->header) || elf.is_32_bit)
		return false;
	const GElf_Phdr *segment = loaded_elf_segment(&elf, PT_GNU_EH_FRAME);
	uint64_t address = segment ? elf.bias + segment->p_vaddr : 0;
	if (!segment || target_read_memory(remote->pid, address, &header, sizeof header) != sizeof header ||
	    memcmp(header.encodings, usual, sizeof usual) != 0)
		return false;
	*table = (unw_dyn_info_t){
	    .start_ip = mapping->start,
	    .end_ip = mapping->end,
	    .format = UNW_INFO_FORMAT_REMOTE_TABLE,
	    .u.rti = {.segbase = address, .table_len = header.count, .table_data = address + sizeof header}};
	return true;
}

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info, int needs_cfi,
                          void *context)
{
	struct remote *remote = context;
	unw_dyn_info_t table;
	remote->has_fde = find_search_table(remote, pc, &table) &&
	                  library.search_table(space, pc, &table, info, needs_cfi, context) == 0;
	return remote->has_fde ? 0 : stop(remote, WALK_NO_RULE);
}

static void put_unwind_info(UNUSED unw_addr_space_t space, UNUSED unw_proc_info_t *info, UNUSED void *context)
{
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind's signature
static int find_dynamic_list(UNUSED unw_addr_space_t space, UNUSED unw_word_t *address, UNUSED void *context)
{
	return -UNW_ENOINFO;
}

static bool load(void)
{
	static unw_accessors_t accessors = {find_procedure, put_unwind_info, find_dynamic_list, access_memory,
	                                    access_register};
	static bool has_tried;
	void *handle = has_tried ? NULL : dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
	has_tried = true;
	__typeof__(unw_create_addr_space) *create_space =
	    handle ? dlsym(handle, EXPANDED(unw_create_addr_space)) : NULL;
	if (create_space && (library.init = dlsym(handle, EXPANDED(unw_init_remote))) &&
	    (library.step = dlsym(handle, EXPANDED(unw_step))) &&
	    (library.get_register = dlsym(handle, EXPANDED(unw_get_reg))) &&
	    (library.search_table = dlsym(handle, EXPANDED(unw_search_table))))
		library.space = create_space(&accessors, 0);
	return library.space;
}

static bool step_by_libunwind(struct remote *remote, struct walker *walker)
{
	const struct registers *callee = &walker->registers;
	struct registers caller = {0};
	unw_cursor_t cursor;
	uint8_t code[LONGEST_SIGNAL_RETURN];
	remote->walker = walker;
	remote->reads_left = MOST_READS_OF_STEP;
	remote->has_fde = remote->has_read_stack = false;
	remote->failure = WALK_WHOLE;
	int status = library.init(&cursor, library.space, remote) ? -1 : library.step(&cursor);
	if (remote->failure != WALK_WHOLE || !remote->has_fde || status <= 0) {
		// A null return address proves nothing after a guess.
		bool is_root = remote->has_fde && !status && !(walker->is_guessing && remote->has_read_stack);
		walker->walk->end = remote->failure != WALK_WHOLE ? remote->failure
		                    : is_root                     ? WALK_WHOLE
		                                                  : WALK_NO_RULE;
		return false;
	}
	bool was_signal =
	    is_signal_return(code, target_read_memory(remote->pid, callee->value[REGISTER_PC], code, sizeof code));
	uint64_t wanted = was_signal
	                      ? ALL_REGISTERS
	                      : CALLEE_SAVED_REGISTERS | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_PC);
	// libunwind gives the PC for the link register.
	wanted &= HAS_LINK_REGISTER ? ~REGISTER_BIT(REGISTER_RETURN) : ALL_REGISTERS;
	for (unsigned i = 0; i < REGISTER_COUNT; i++) {
		unw_word_t value;
		if ((wanted & REGISTER_BIT(i)) &&
		    library.get_register(&cursor, i == REGISTER_PC ? UNW_REG_IP : (unw_regnum_t)i, &value) == 0)
			register_set(&caller, i, i == REGISTER_PC ? plain_address(value) : value);
	}
	// Only a function that keeps its return address in a register can do without a frame.
	uint64_t least_sp = callee->value[REGISTER_SP] + (!HAS_LINK_REGISTER || walker->is_return_address);
	if (!register_is_known(&caller, REGISTER_PC) || !register_is_known(&caller, REGISTER_SP) ||
	    (!was_signal && caller.value[REGISTER_SP] < least_sp))
		return false;
	walker->registers = caller;
	walker->is_return_address = !was_signal;
	return true;
}

// A call through a bad pointer faults before anything has moved its return address.
static bool step_out_of_bad_call(struct walker *walker)
{
	struct registers *registers = &walker->registers;
	uint64_t sp = registers->value[REGISTER_SP], pc = plain_address(registers->value[REGISTER_RETURN]);
	if (HAS_LINK_REGISTER
	        ? !register_is_known(registers, REGISTER_RETURN) || pc == registers->value[REGISTER_PC]
	        : !stack_read(walker->memory, sp, &pc))
		return false;
	const struct code_range *range = space_find(walker->space, pc - 1);
	if (!range || code_call_before(range->code, pc - range->bias, &(int64_t){0}) == CALL_NONE)
		return false;
	registers->known &= CALLEE_SAVED_REGISTERS;
	register_set(registers, REGISTER_SP, sp + (HAS_LINK_REGISTER ? 0 : WORD));
	register_set(registers, REGISTER_PC, pc);
	walker->is_return_address = true;
	// It may have been a return to a bad address instead.
	if (!walker->count_before_guess)
		walker->count_before_guess = walker->walk->count;
	return true;
}

static bool step(struct fallback *fallback, struct walker *walker)
{
	struct remote *remote = (struct remote *)fallback;
	uint64_t pc = walker->registers.value[REGISTER_PC] - walker->is_return_address;
	const struct known_mapping *mapping = mapping_at(remote, pc);
	walker->walk->end = WALK_NO_RULE;
	if (walker->sp_is_lower_bound)
		return false;
	// A living process may have mapped code since its mappings were listed.
	if (!mapping || !mapping->is_executable)
		return !walker->is_return_address && target_is_core(remote->pid) && step_out_of_bad_call(walker);
	return mapping->header && load() && step_by_libunwind(remote, walker);
}

struct fallback *fallback_create(int pid)
{
	struct remote *remote = must_new(struct remote);
	*remote = (struct remote){{step}, pid};
	return &remote->fallback;
}

void fallback_free(struct fallback *fallback)
{
	array_free(&((struct remote *)fallback)->mappings);
	free(fallback);
}
