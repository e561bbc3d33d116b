// Finds the code object around an address, and describes it to the unwinder.
#include "sampler/runtimes/v8/v8.h"
#include "sampler/target/target.h"
#include "unwind/runtime.h"

#define MISS_HOLDS_FOR SECOND
enum { PAGE = 4096, CODE_ALIGNMENT = 32, LARGEST_CODE = 2 << 20 };

extern const struct runtime_unwinder v8_unwinder;

// Instructions lie right behind their object's header, which begins with its map.
static uint64_t header_before(struct v8 *v8, uint64_t address)
{
	uint64_t words[PAGE / WORD], last = address & ~(uint64_t)(PAGE - 1);
	if (v8->walk_began - map_get(&v8->misses, last, 0) < MISS_HOLDS_FOR)
		return 0;
	for (uint64_t page = last;
	     last - page < LARGEST_CODE && target_read_memory(v8->process->pid, page, words, PAGE) == PAGE;
	     page -= PAGE)
		// From Node 20 on, it is the instructions that are aligned, and not always the header.
		for (uint64_t at = page + PAGE - WORD; at + WORD > page; at -= WORD)
			if (at <= address && (at + (uint64_t)v8->layout.stream_start) % CODE_ALIGNMENT == 0 &&
			    v8_type_in_map(v8, words[(at - page) / WORD]) == v8->layout.stream_type)
				return at + 1;
	map_put(&v8->misses, last, 0, v8->walk_began);
	return 0;
}

static bool read_code(struct v8 *v8, uint64_t stream, struct machine_code *found)
{
	enum { KIND_MASK = 0xf };
	const struct v8_layout *layout = &v8->layout;
	uint64_t began = clock_now();
	uint64_t code =
	    layout->stream_code ? v8_object(v8, stream, layout->stream_code, layout->code_type) : stream;
	// The code of a dead stream may have been replaced by another's.
	if (v8_type(v8, stream) != layout->stream_type ||
	    (layout->stream_code && v8_word(v8, code, layout->code_stream) != stream))
		return false;
	*found = (struct machine_code){.start = stream - 1 + (uint64_t)layout->stream_start,
	                               .size = (uint32_t)v8_word(v8, code, layout->code_size),
	                               .site = {.checked_at = began}};
	int64_t kind = (int64_t)(v8_word(v8, code, layout->code_flags) & KIND_MASK);
	uint64_t data = v8_word(v8, code, layout->code_data);
	if (kind == layout->regexp_kind) {
		found->kind = CODE_REGEXP;
	} else if (kind == layout->baseline_kind) {
		found->kind = CODE_BASELINE;
		found->site.owner = data;
	} else {
		// Code that can never be deoptimized has an empty list.
		int64_t end = layout->list_items + (int64_t)(uint32_t)v8_word(v8, data, layout->list_length) * WORD;
		uint64_t function = layout->deopt_function < end ? v8_word(v8, data, layout->deopt_function) : 0;
		function = layout->wrapper_function ? v8_word(v8, function, layout->wrapper_function) : function;
		found->site.identity = v8_identity_of(v8, function);
		found->site.owner = found->site.identity ? function : 0;
		found->kind = found->site.identity ? CODE_OPTIMIZED : CODE_WITHOUT_OWNER;
	}
	found->site.known_since = clock_now();
	return found->size && found->size <= LARGEST_CODE;
}

bool v8_load_code(struct v8 *v8, uint64_t address)
{
	struct machine_code found;
	uint64_t stream = header_before(v8, address);
	if (!stream || !read_code(v8, stream, &found) || address - found.start >= found.size)
		return false;
	// A regular expression sets up its frame at its far end.
	bool has_prologue = found.kind != CODE_REGEXP;
	struct code *code = code_from_generated(&(struct generated_code){
	    found.start, found.size, found.kind == CODE_REGEXP ? "RegExp" : MARKER_UNKNOWN,
	    .style = has_prologue ? FRAMES_OF_RUNTIME : FRAMES_FP_ALWAYS, .runtime = &v8_unwinder});
	code->source = (struct code_source){target_read_memory, v8->process->pid, found.start};
	space_add(&v8->process->space,
	          &(struct code_range){found.start, found.start + found.size, found.start, code});
	map_put_pointer(&v8->code, code->serial, 0, must_memdup(&found, sizeof found));
	code_release(code);
	return true;
}

static void remove_from_space(struct v8 *v8, uint64_t serial, const struct machine_code *code)
{
	const struct code_range *range = space_find(&v8->process->space, code->start);
	if (range && range->code->serial == serial)
		space_remove(&v8->process->space, LAYER_GENERATED, range->start, range->end);
}

bool v8_check_code(struct v8 *v8, uint32_t serial)
{
	struct machine_code *known = map_get_pointer(&v8->code, serial, 0), found;
	if (read_code(v8, known->start + 1 - (uint64_t)v8->layout.stream_start, &found) &&
	    found.size == known->size && found.kind == known->kind && found.site.owner == known->site.owner &&
	    found.site.identity == known->site.identity) {
		known->site.checked_at = found.site.checked_at;
		return true;
	}
	remove_from_space(v8, serial, known);
	map_remove(&v8->code, serial, 0);
	free(known);
	return false;
}

void v8_code_forget(struct v8 *v8)
{
	map_each (entry, &v8->code)
		remove_from_space(v8, entry->key, (const struct machine_code *)entry->value);
	map_free_with_values(&v8->code);
}
