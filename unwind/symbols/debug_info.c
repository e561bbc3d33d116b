#include "unwind/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "unwind/elf/debug_file.h"
#include "unwind/elf/unpacked_copy.h"
#include "unwind/lines/function_map.h"
#include "unwind/lines/places.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/dwarf_package.h"
#include "unwind/symbols/symbols.h"

struct scope {
	uint64_t start, end;
	Dwarf_Die die;
};

typedef ARRAY(struct scope) scopes_t; // sorted

struct unit_functions {
	scopes_t scopes;
	uint64_t base; // from which the addresses in their DIEs count
};

struct debug_info {
	char *path;
	int descriptor;
	struct file_identity identity;
	uint64_t first_address;
	Dwfl_Callbacks callbacks;
	bool has_own_dwarf, may_download, is_loaded, has_symbols;
	bool knows_cost, is_costly, keeps_to_symbols;
	bool has_other_symbols; // than those that the image reads for itself
	_Atomic bool is_bare;
	Dwfl *session;
	Dwfl_Module *module;
	Dwarf_Addr bias;
	scopes_t units;
	struct map functions_of_unit; // unit_functions, by the address of the unit's DIE
	struct map names;             // by the address of the declaration's DIE
	symbols_t symbols;
	int root, shared_file;         // or -1
	struct unpacked_copy unpacked; // of the separate debug file
	Dwarf *shared;
	struct dwarf_package *package;
	bool has_tried_package;
};

struct debug_info *debug_info_open(struct image *image, bool may_download)
{
	int descriptor = image_elf(image) ? fcntl(image->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
	if (descriptor < 0)
		return NULL;
	struct debug_info *info = must_new(struct debug_info);
	*info = (struct debug_info){must_strdup(image->path),
	                            descriptor,
	                            image->identity,
	                            UINT64_MAX,
	                            .may_download = may_download,
	                            .shared_file = -1,
	                            .root = image->root < 0 ? -1 : fcntl(image->root, F_DUPFD_CLOEXEC, 0)};
	info->has_own_dwarf = image_section(image, ".debug_info", &(GElf_Shdr){0});
	// libdwfl also finds the dynamic symbols of a file that has no section headers.
	info->has_other_symbols = image_section(image, ".gnu_debugdata", &(GElf_Shdr){0}) ||
	                          !image_section(image, ".text", &(GElf_Shdr){0});
	array_each (segment, &image->segments)
		if (segment->p_type == PT_LOAD && info->first_address == UINT64_MAX)
			info->first_address = segment->p_vaddr & -segment->p_align;
	return info;
}

bool debug_info_is_costly(struct debug_info *info)
{
	enum { LARGE_FILE = 1 << 19 };
	if (info->knows_cost || info->has_own_dwarf)
		return info->is_costly;
	struct stat status;
	Elf *elf = elf_begin(info->descriptor, ELF_C_READ, NULL);
	bool is_of_system = text_starts_with(info->path, "/usr/lib") || text_starts_with(info->path, "/lib");
	int file = elf && is_of_system ? debug_file_open(elf, info->path, info->root) : -1;
	info->knows_cost = true;
	info->is_costly = file >= 0 && fstat(file, &status) == 0 && status.st_size > LARGE_FILE;
	if (file >= 0)
		close(file);
	elf_end(elf);
	return info->is_costly;
}

void debug_info_keep_to_symbols(struct debug_info *info)
{
	info->keeps_to_symbols = true;
}

bool debug_info_is_bare(const struct debug_info *info)
{
	return info->is_bare;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	map_each (entry, &info->functions_of_unit)
		array_free(&((struct unit_functions *)entry->value)->scopes);
	map_free_with_values(&info->functions_of_unit);
	map_free_with_values(&info->names);
	array_free(&info->units);
	array_free(&info->symbols);
	dwarf_package_free(info->package);
	dwfl_end(info->session);
	dwarf_end(info->shared);
	unpacked_copy_free(&info->unpacked);
	if (info->shared_file >= 0)
		close(info->shared_file);
	if (info->root >= 0)
		close(info->root);
	close(info->descriptor);
	free(info->path);
	free(info);
}

// libdwfl takes a debug file only by its descriptor, so a copy in memory has to stand in for the main file. It
// needs the path for a shared file that lies beside it.
static void prefer_unpacked_debug_file(struct debug_info *info, Elf **elf, char **file_name)
{
	char link[48], path[PATH_MAX] = "";
	int descriptor = *elf && !info->has_own_dwarf && !info->keeps_to_symbols
	                     ? debug_file_open(*elf, info->path, info->root)
	                     : -1;
	if (descriptor < 0)
		return;
	info->has_other_symbols = true;
	info->unpacked = unpacked_copy_of(descriptor);
	Elf *unpacked = info->unpacked.bytes ? elf_memory(info->unpacked.bytes, info->unpacked.size) : NULL;
	if (unpacked) {
		elf_end(*elf);
		*elf = unpacked;
	}
	snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
	if (unpacked && info->root < 0 && readlink(link, path, sizeof path - 1) > 0)
		replace_string(file_name, path);
	close(descriptor);
}

// libdwfl would map the file, which raises SIGBUS if it is then truncated.
static int find_elf(UNUSED Dwfl_Module *module, void **context, UNUSED const char *name, UNUSED Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
	struct debug_info *info = *context;
	*file_name = must_strdup(info->path);
	*elf = elf_begin(info->descriptor, ELF_C_READ, NULL);
	prefer_unpacked_debug_file(info, elf, file_name);
	return -1;
}

static bool has_same_build_id(Dwfl_Module *module, int descriptor)
{
	const unsigned char *wanted;
	const void *found = NULL;
	GElf_Addr ignored;
	int size = dwfl_module_build_id(module, &wanted, &ignored);
	Elf *elf = dwelf_elf_begin(descriptor);
	bool is_same = size <= 0 || (elf && dwelf_elf_gnu_build_id(elf, &found) == size &&
	                             memcmp(found, wanted, (size_t)size) == 0);
	elf_end(elf);
	return is_same;
}

// libdwfl checks what it finds on disk, but not what a server sends.
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *file_name, const char *link, GElf_Word checksum, char **found)
{
	struct debug_info *info = *context;
	const char *servers = getenv("DEBUGINFOD_URLS");
	Dwarf_Addr bias;
	// Once it has the DWARF, it is asking for the file that dwz shares among several, which has an id of its
	// own.
	dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
	Elf *elf = info->root >= 0 && bias == (Dwarf_Addr)-1 ? elf_begin(info->descriptor, ELF_C_READ, NULL) : NULL;
	int in_root = elf ? debug_file_open(elf, info->path, info->root) : -1;
	elf_end(elf);
	info->has_other_symbols |= in_root >= 0;
	if (in_root >= 0)
		return in_root;
	// A search that fails loads the debuginfod client even without servers, and with it 8 MB of curl and TLS.
	// At a device, it would read without end.
	enum debug_candidates candidates = debug_file_candidates(info->path, link);
	bool is_hopeful = candidates == CANDIDATES_REGULAR || bias != (Dwarf_Addr)-1;
	bool searches = (servers && *servers ? info->may_download : is_hopeful) && candidates != CANDIDATES_SPECIAL;
	int descriptor = (searches ? dwfl_standard_find_debuginfo : dwfl_build_id_find_debuginfo)(
	    module, context, name, base, file_name, link, checksum, found);
	if (descriptor < 0 || bias != (Dwarf_Addr)-1 || has_same_build_id(module, descriptor)) {
		info->has_other_symbols |= descriptor >= 0;
		return descriptor;
	}
	close(descriptor);
	free(*found);
	*found = NULL;
	return -1;
}

static void find_shared_file_in_root(struct debug_info *info, Dwarf *dwarf)
{
	const char *name;
	const void *build_id;
	ssize_t size = dwarf && info->root >= 0 ? dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id) : 0;
	info->shared_file = size > 0 ? debug_file_open_shared(name, build_id, (size_t)size, info->root) : -1;
	info->shared = info->shared_file >= 0 ? dwarf_begin(info->shared_file, DWARF_C_READ) : NULL;
	if (info->shared)
		dwarf_setalt(dwarf, info->shared);
}

static void add_ranges(scopes_t *scopes, Dwarf_Die *die, uint64_t unit_base)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;
	// The linker leaves a function that it has discarded at 0.
	for (int i = 0; i < MOST_RANGES_OF_ONE && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0; i++)
		if (start + unit_base && start < end)
			array_push(scopes, {start + unit_base, end + unit_base, *die});
}

static int by_start(const void *left, const void *right)
{
	return compare_u64(((const struct scope *)left)->start, ((const struct scope *)right)->start);
}

static struct scope *scope_at(const scopes_t *scopes, uint64_t address)
{
	size_t count = array_count_up_to(scopes, address);
	return count && address < scopes->items[count - 1].end ? &scopes->items[count - 1] : NULL;
}

// Not by .debug_aranges, which clang leaves out.
static void load(struct debug_info *info)
{
	void **context;
	info->is_loaded = true;
	info->callbacks = (Dwfl_Callbacks){.find_elf = find_elf, .find_debuginfo = find_debug_file};
	info->session = dwfl_begin(&info->callbacks);
	info->module =
	    info->session ? dwfl_report_module(info->session, info->path, info->first_address, INT64_MAX) : NULL;
	if (!info->module || dwfl_report_end(info->session, NULL, NULL))
		return;
	dwfl_module_info(info->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
	*context = info;
	if (info->keeps_to_symbols)
		return;
	Dwarf *dwarf = dwfl_module_getdwarf(info->module, &info->bias);
	info->is_bare = !dwarf && !info->has_other_symbols;
	find_shared_file_in_root(info, dwarf);
	Dwarf_Die unit;
	for (Dwarf_CU *each = NULL; dwarf && dwarf_get_units(dwarf, each, &each, NULL, NULL, &unit, NULL) == 0;)
		if (unit.addr)
			add_ranges(&info->units, &unit, 0);
	array_sort(&info->units, by_start);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void add_functions(struct unit_functions *functions, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;
	for (int status = dwarf_child(parent, &die); !status && depth < DEEPEST_NESTING;
	     status = dwarf_siblingof(&die, &die)) {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			add_ranges(&functions->scopes, &die, functions->base);
		add_functions(functions, &die, depth + 1);
	}
}

static struct dwarf_package *package_of(struct debug_info *info)
{
	if (!info->has_tried_package) {
		char *path = must_format("%s.dwp", info->path);
		info->package = dwarf_package_open(open_file_in_root(info->root, path));
		free(path);
	}
	info->has_tried_package = true;
	return info->package;
}

static const struct unit_functions *functions_of(struct debug_info *info, Dwarf_Die *unit)
{
	struct unit_functions *functions = map_get_pointer(&info->functions_of_unit, (uintptr_t)unit->addr, 0);
	if (functions)
		return functions;
	Dwarf_Die split = {0};
	uint8_t type = 0;
	functions = must_new(struct unit_functions);
	dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	bool is_split = type == DW_UT_skeleton &&
	                (split.addr || dwarf_package_unit(package_of(info), unit, &split, &functions->base));
	if (!is_split)
		functions->base = 0;
	add_functions(functions, is_split ? &split : unit, 0);
	array_sort(&functions->scopes, by_start);
	map_put_pointer(&info->functions_of_unit, (uintptr_t)unit->addr, 0, functions);
	return functions;
}

static bool enter_scope(Dwarf_Die *die, uint64_t address)
{
	Dwarf_Die child;
	for (int status = dwarf_child(die, &child); !status; status = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) {
			*die = child;
			return true;
		}
	}
	return false;
}

// The DIE that declares what this one inlines or defines.
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute attribute;
	for (int hops = 0; hops < 8 &&
	                   (dwarf_attr(&die, DW_AT_abstract_origin, &attribute) ||
	                    dwarf_attr(&die, DW_AT_specification, &attribute)) &&
	                   dwarf_formref_die(&attribute, &die);
	     hops++)
		;
	return die;
}

// By where it is written. GCC says that of a lambda's function, but not always of its type.
static char *name_of_unnamed(Dwarf_Die *type, Dwarf_Die *member)
{
	Dwarf_Die *placed =
	    dwarf_hasattr(member, DW_AT_decl_line) && !dwarf_hasattr(type, DW_AT_decl_line) ? member : type;
	const char *member_name = dwarf_diename(member), *file = dwarf_decl_file(placed);
	return must_format("{%s at %s:%u:%u}",
	                   member_name && text_starts_with(member_name, "operator()") ? "lambda" : "unnamed",
	                   file ? text_file_name(file) : "?", die_number(placed, DW_AT_decl_line),
	                   die_number(placed, DW_AT_decl_column));
}

// GCC gives no linkage name to a lambda, or to what is in an anonymous namespace.
static char *qualified_name(Dwarf_Die *declaration)
{
	Dwarf_Die *scopes = NULL;
	char *name = must_strdup(dwarf_diename(declaration) ? dwarf_diename(declaration) : "(inlined)");
	int count = dwarf_getscopes_die(declaration, &scopes);
	for (int i = 1; i < count - 1 && i < DEEPEST_NESTING; i++) {
		int tag = dwarf_tag(&scopes[i]);
		const char *own = dwarf_diename(&scopes[i]);
		if (tag == DW_TAG_lexical_block)
			continue;
		char *scope = own                       ? must_strdup(own)
		              : tag == DW_TAG_namespace ? must_strdup("(anonymous namespace)")
		                                        : name_of_unnamed(&scopes[i], &scopes[i - 1]);
		char *longer = must_format("%s::%s", scope, name);
		free(scope);
		free(name);
		name = longer;
	}
	free(scopes);
	return name;
}

static char *name_of(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *linked = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
	linked = linked ? linked : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
	// In C, a linkage name is an alias for internal use.
	if (linked && (text_starts_with(linked, "_Z") || text_starts_with(linked, "_R")) &&
	    !is_rust_closure(linked))
		return demangle(linked);
	Dwarf_Die declaration = declaration_of(*die);
	// Finding the scopes takes a walk through the unit.
	int language = dwarf_srclang(unit);
	if ((language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	     language == DW_LANG_C11 || language == DW_LANG_Go) &&
	    dwarf_diename(&declaration))
		return must_strdup(dwarf_diename(&declaration));
	if (!map_get(&info->names, (uintptr_t)declaration.addr, 0))
		map_put_pointer(&info->names, (uintptr_t)declaration.addr, 0, qualified_name(&declaration));
	return must_strdup(map_get_pointer(&info->names, (uintptr_t)declaration.addr, 0));
}

static void find_places(struct debug_info *info, Dwarf_Die *unit, uint64_t address, source_places_t *places)
{
	ARRAY(Dwarf_Die) calls = {0};
	const struct unit_functions *functions = functions_of(info, unit);
	struct scope *function = scope_at(&functions->scopes, address);
	Dwarf_Die die = function ? function->die : *unit;
	for (int depth = 0; function && depth < DEEPEST_NESTING && enter_scope(&die, address - functions->base);
	     depth++)
		if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
			array_push(&calls, die);
	Dwarf_Files *files = NULL;
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	const char *file = dwarf_linesrc(row, NULL, NULL);
	int line = 0;
	dwarf_lineno(row, &line);
	dwarf_getsrcfiles(unit, &files, NULL);
	while (calls.count) {
		Dwarf_Die *call = &calls.items[--calls.count];
		array_push(places, place_in_unit(unit, call, name_of(info, unit, call), file, line));
		file = dwarf_filesrc(files, die_number(call, DW_AT_call_file), NULL, NULL);
		line = (int)die_number(call, DW_AT_call_line);
	}
	if (file || places->count)
		array_push(places, place_in_unit(unit, function ? &function->die : NULL, must_strdup(""), file, line));
	array_free(&calls);
}

static bool is_readable(struct debug_info *info)
{
	if (info->is_bare || !file_is_still(info->descriptor, &info->identity))
		return false;
	if (!info->is_loaded)
		load(info);
	return info->module && !info->is_bare;
}

static const struct symbol *symbol_at(struct debug_info *info, uint64_t address)
{
	if (!info->has_symbols)
		info->symbols = symbols_of_module(info->module);
	info->has_symbols = true;
	return symbols_around(&info->symbols, address);
}

struct debug_answer debug_info_find(struct debug_info *info, uint64_t address, bool wants_symbol)
{
	struct debug_answer answer = {0};
	if (!is_readable(info))
		return answer;
	struct scope *unit = scope_at(&info->units, address - info->bias);
	if (unit)
		find_places(info, &unit->die, address - info->bias, &answer.places);
	const struct symbol *symbol = wants_symbol ? symbol_at(info, address) : NULL;
	struct scope *closure = unit && symbol && is_rust_closure(symbol->name)
	                            ? scope_at(&functions_of(info, &unit->die)->scopes, address - info->bias)
	                            : NULL;
	answer.symbol = closure ? name_of(info, &unit->die, &closure->die) : symbol ? demangle(symbol->name) : NULL;
	answer.sizeless_start = symbol && symbol->limit ? symbol->start : 0;
	return answer;
}

char *debug_info_label(struct debug_info *info, uint64_t address)
{
	const struct symbol *symbol = is_readable(info) ? symbol_at(info, address) : NULL;
	return symbol && !symbol->limit ? symbol_label(symbol, address) : NULL;
}

static char *name_of_call(void *info, Dwarf_Die *unit, Dwarf_Die *call)
{
	return name_of(info, unit, call);
}

struct debug_answer debug_info_map(struct debug_info *info, uint64_t start, size_t size)
{
	struct scope *unit = is_readable(info) ? scope_at(&info->units, start - info->bias) : NULL;
	if (!unit)
		return (struct debug_answer){0};
	start -= info->bias;
	const struct unit_functions *functions = functions_of(info, &unit->die);
	struct scope *function = scope_at(&functions->scopes, start);
	struct mapped_function mapped = {
	    &unit->die, function ? &function->die : NULL, start, size, functions->base, name_of_call, info};
	struct debug_answer answer = {0};
	answer.source_map = function_map_build(&mapped, &answer.places);
	return answer;
}

void debug_answer_free(struct debug_answer *answer)
{
	array_each (place, &answer->places) {
		free((char *)place->function);
		free((char *)place->file);
		free((char *)place->start_file);
	}
	array_free(&answer->places);
	array_free(&answer->source_map);
	free(answer->symbol);
}
