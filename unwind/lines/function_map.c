#include "unwind/lines/function_map.h"

#include <dwarf.h>

#include "base/system/clock.h"
#include "unwind/lines/places.h"

// Naming a lambda takes a walk through its unit. After this much CPU time in one map, names stay unqualified.
#define MOST_TIME_FOR_NAMES (200 * MILLISECOND)

struct inlined_call {
	uint32_t caller; // 0 is the function itself
	Dwarf_Die die;
	char *name; // NULL until needed
};

struct mapper {
	const struct mapped_function *function;
	uint64_t deadline;
	ARRAY(struct inlined_call) calls;
	uint32_t *call_at; // by offset
	struct map paths;  // by the address of libdw's name
	source_places_t *files;
};

static uint32_t add_call(struct mapper *mapper, Dwarf_Die *die, uint32_t caller)
{
	uint64_t first = mapper->function->start - mapper->function->base;
	uint32_t call = (uint32_t)mapper->calls.count;
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;
	array_push(&mapper->calls, {caller, *die});
	for (int i = 0; i < MOST_RANGES_OF_ONE && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0; i++) {
		end = min_u64(saturating_sub(end, first), mapper->function->size);
		for (uint64_t at = saturating_sub(start, first); at < end; at++)
			mapper->call_at[at] = mapper->call_at[at] == caller ? call : mapper->call_at[at];
	}
	return call;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void add_calls(struct mapper *mapper, Dwarf_Die *parent, uint32_t caller, int depth)
{
	Dwarf_Die die;
	for (int status = dwarf_child(parent, &die); !status && depth < DEEPEST_NESTING;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (tag != DW_TAG_subprogram)
			add_calls(mapper, &die, tag == DW_TAG_inlined_subroutine ? add_call(mapper, &die, caller) : caller,
			          depth + 1);
	}
}

static const char *mapped_path(struct mapper *mapper, const char *file)
{
	return array_intern(mapper->files, &mapper->paths, (uintptr_t)file, 0,
	                    place_in_unit(mapper->function->unit, NULL, NULL, file, 0))
	    ->file;
}

static const char *mapped_name(struct mapper *mapper, struct inlined_call *call)
{
	if (!call->name && clock_read(CLOCK_THREAD_CPUTIME_ID) < mapper->deadline)
		call->name =
		    mapper->function->name_of_call(mapper->function->context, mapper->function->unit, &call->die);
	const char *name = call->name ? call->name : dwarf_diename(&call->die);
	return name ? name : "(inlined)";
}

static void list_places(struct mapper *mapper, uint32_t index, const char *file, int line,
                        source_places_t *places)
{
	Dwarf_Files *files = NULL;
	dwarf_getsrcfiles(mapper->function->unit, &files, NULL);
	for (places->count = 0; index; index = mapper->calls.items[index].caller) {
		struct inlined_call *call = &mapper->calls.items[index];
		array_push(places, {mapped_name(mapper, call), mapped_path(mapper, file), (uint32_t)line});
		file = dwarf_filesrc(files, die_number(&call->die, DW_AT_call_file), NULL, NULL);
		line = (int)die_number(&call->die, DW_AT_call_line);
	}
	array_push(places, {"", mapped_path(mapper, file), (uint32_t)line});
}

static bytes_t build_map(struct mapper *mapper)
{
	enum { MOST_ENTRY_BYTES = 1 << 20 };
	struct source_map_builder builder = {0};
	source_places_t places = {0};
	const char *last_file = NULL;
	int last_line = 0;
	for (uint64_t at = 0; at < mapper->function->size; at++) {
		Dwarf_Line *row = dwarf_getsrc_die(mapper->function->unit, mapper->function->start + at);
		const char *file = dwarf_linesrc(row, NULL, NULL);
		int line = 0;
		dwarf_lineno(row, &line);
		if (file == last_file && line == last_line && (!at || mapper->call_at[at] == mapper->call_at[at - 1]))
			continue;
		bool is_full = builder.entries.count > MOST_ENTRY_BYTES;
		list_places(mapper, mapper->call_at[at], last_file = file, last_line = line, &places);
		source_map_add(&builder, at, places.items, is_full ? 0 : places.count);
		if (is_full)
			break;
	}
	array_free(&places);
	return source_map_finish(&builder);
}

bytes_t function_map_build(const struct mapped_function *function, source_places_t *files)
{
	struct mapper mapper = {function, clock_read(CLOCK_THREAD_CPUTIME_ID) + MOST_TIME_FOR_NAMES,
	                        .call_at = must_calloc(function->size, sizeof(uint32_t)), .files = files};
	array_push(&mapper.calls, {0});
	if (function->die)
		add_calls(&mapper, function->die, 0, 0);
	bytes_t map = build_map(&mapper);
	array_each (call, &mapper.calls)
		free(call->name);
	array_free(&mapper.calls);
	free(mapper.call_at);
	map_free(&mapper.paths);
	return map;
}
