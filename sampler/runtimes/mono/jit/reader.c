// Finds the compiled methods of a Mono that runs without sonde's module, in the table of its root domain.
#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "sampler/runtimes/mono/jit/layout.h"
#include "sampler/target/target.h"
#include "unwind/symbols/symbols.h"

#define SEARCH_INTERVAL (100 * MILLISECOND)
enum {
	MOST_CHUNKS = 1 << 20,
	CHUNK_CAPACITY = 64,
	LARGEST_METHOD = 16 << 20,
	LARGEST_SEGMENT = 64 << 20,
	MOST_DYNAMIC = 1 << 16
};

// Only a dynamic method is ever freed. Its name holds for the samples between these times.
struct dynamic_method {
	uint64_t start, known_since, checked_at;
};

struct mono_jit {
	struct mono_runtime mono;
	uint64_t root_domain; // the address of the variable
	uint64_t next_search;
	bool is_settled;
	struct map dynamic; // by the serial of the code
};

// mono_get_root_domain is `mov variable(%rip),%rax; ret`, perhaps after an endbr64.
static uint64_t find_root_domain(const struct code_range *module)
{
	enum { ENDBR = 4, LOAD = 7 };
	uint8_t code[ENDBR + LOAD + 1] = {0};
	int32_t distance;
	array_each (symbol, symbols_of_image(module->code->image)) {
		if (symbol->is_plt || strcmp(symbol->name, "mono_get_root_domain") != 0)
			continue;
		image_read(module->code->image, symbol->start, code, sizeof code);
		size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", ENDBR) == 0 ? ENDBR : 0;
		memcpy(&distance, code + at + LOAD - sizeof distance, sizeof distance);
		if (memcmp(code + at, "\x48\x8b\x05", 3) == 0 && code[at + LOAD] == 0xc3)
			return module->bias + symbol->start + at + LOAD + (uint64_t)distance;
	}
	return 0;
}

static void read_constants(struct mono_runtime *mono, struct image *image)
{
	static const char first_kinds[] = "none\0delegate-invoke";
	array_each (segment, &image->segments) {
		if (segment->p_type != PT_LOAD || segment->p_filesz > LARGEST_SEGMENT)
			continue;
		char *bytes = must_calloc(segment->p_filesz + sizeof mono->wrapper_kinds, 1);
		size_t size = image_read(image, segment->p_vaddr, bytes, segment->p_filesz);
		const char *kinds = memmem(bytes, size, first_kinds, sizeof first_kinds);
		if (kinds)
			memcpy(mono->wrapper_kinds, kinds, sizeof mono->wrapper_kinds);
		for (const struct mono_layout *layout = mono_versions; kinds && layout->version; layout++)
			if (memmem(bytes, size, layout->version, strlen(layout->version)))
				mono->layout = layout;
		free(bytes);
	}
}

static void recognise(struct mono_jit *jit, struct process *process)
{
	static const char *const files[] = {"libmonosgen-2.0", "mono-sgen"};
	const struct code_range *module = NULL;
	jit->next_search = clock_now() + SEARCH_INTERVAL;
	for (size_t i = 0; !module && i < COUNT_OF(files); i++)
		module = process_find_module(process, files[i]);
	if (!module)
		return;
	struct image *image = module->code->image;
	jit->is_settled = true;
	jit->mono.pid = process->pid;
	jit->root_domain = image_elf(image) && !image->is_i386 && !HAS_LINK_REGISTER ? find_root_domain(module) : 0;
	if (jit->root_domain)
		read_constants(&jit->mono, image);
	if (!jit->mono.layout && !process->jit.files[JIT_MAP].is_open)
		log_note(process->collector->log,
		         "managed code has no names: this build of Mono is not known; start it under sonde");
}

static uint64_t end_of(const struct mono_runtime *mono, uint64_t info)
{
	return mono_number(mono, info + mono->layout->info_start, WORD) +
	       mono_number(mono, info + mono->layout->info_size, sizeof(int32_t));
}

static uint64_t end_of_chunk(const struct mono_runtime *mono, uint64_t chunk)
{
	return mono_number(mono, chunk + mono->layout->chunk_end, WORD);
}

// In a sorted list of pointers, the first that ends beyond the address.
static uint64_t first_beyond(const struct mono_runtime *mono, uint64_t list, uint64_t count, uint64_t address,
                             uint64_t (*end)(const struct mono_runtime *, uint64_t))
{
	uint64_t low = 0;
	for (uint64_t high = count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		if (end(mono, mono_number(mono, list + middle * WORD, WORD)) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? mono_number(mono, list + low * WORD, WORD) : 0;
}

// Mono may be changing the table, so the caller checks what this finds. A table begins with its domain.
static uint64_t find_info(const struct mono_jit *jit, uint64_t address)
{
	const struct mono_runtime *mono = &jit->mono;
	const struct mono_layout *layout = mono->layout;
	uint64_t domain = mono_number(mono, jit->root_domain, WORD),
	         table = mono_number(mono, domain + layout->domain_table, WORD);
	if (!domain || mono_number(mono, table, WORD) != domain)
		return 0;
	uint64_t count = min_u64(mono_number(mono, table + layout->table_count, sizeof(int32_t)), MOST_CHUNKS);
	uint64_t chunk = first_beyond(mono, table + layout->table_chunks, count, address, end_of_chunk);
	count = min_u64(mono_number(mono, chunk + layout->chunk_count, sizeof(int32_t)), CHUNK_CAPACITY);
	return first_beyond(mono, chunk + layout->chunk_items, count, address, end_of);
}

// Returns the name, which the caller frees, or NULL.
static char *describe(const struct mono_jit *jit, uint64_t address, struct generated_code *code)
{
	// mov %r11,-0x18(%rsp); pop %r11; push %rbp
	static const uint64_t generic_entry = 0x555b41e8245c894c;
	const struct mono_runtime *mono = &jit->mono;
	uint64_t info = find_info(jit, address), start = mono_number(mono, info + mono->layout->info_start, WORD);
	// A record begins with its method, with 0 once that is freed, or with that of a trampoline.
	uint64_t method = mono_number(mono, info, WORD);
	*code = (struct generated_code){start, end_of(mono, info) - start, .style = FRAMES_OF_MONO,
	                                .is_stub = mono_number(mono, method, WORD) == start};
	if (!method || address - start >= code->size || code->size > LARGEST_METHOD)
		return NULL;
	// The stub that calls a generic trampoline leaves the address of its argument on the stack.
	code->pushed = code->is_stub && mono_number(mono, start, WORD) == generic_entry ? WORD : 0;
	char *name = code->is_stub ? must_strdup(code->pushed ? "(trampoline) generic" : "(trampoline) helper")
	                           : mono_method_name(mono, method);
	if (mono_number(mono, info, WORD) == method &&
	    mono_number(mono, info + mono->layout->info_start, WORD) == start)
		return name;
	free(name);
	return NULL;
}

static void forget_dynamic(struct mono_jit *jit, struct space *space)
{
	map_each (entry, &jit->dynamic) {
		uint64_t start = ((const struct dynamic_method *)entry->value)->start;
		space_remove(space, LAYER_GENERATED, start, start + 1);
	}
	map_free_with_values(&jit->dynamic);
}

static bool load_code(struct mono_jit *jit, struct process *process, uint64_t address)
{
	struct generated_code generated;
	uint64_t began = clock_now();
	char *name = describe(jit, address, &generated);
	if (!name)
		return false;
	if (jit->dynamic.count == MOST_DYNAMIC)
		forget_dynamic(jit, &process->space);
	generated.name = name;
	uint64_t start = generated.start;
	struct code *code = code_from_generated(&generated);
	code->source = (struct code_source){target_read_memory, process->pid, start};
	space_add(&process->space, &(struct code_range){start, start + generated.size, start, code});
	if (text_starts_with(name, "(wrapper dynamic-method)"))
		map_put_pointer(
		    &jit->dynamic, code->serial, 0,
		    must_memdup(&(struct dynamic_method){start, clock_now(), began}, sizeof(struct dynamic_method)));
	code_release(code);
	free(name);
	return true;
}

// Takes the method out of the space if it is gone.
static bool is_still_there(struct mono_jit *jit, struct space *space, const struct frame *frame)
{
	struct dynamic_method *method = map_get_pointer(&jit->dynamic, frame->place >> 32, 0);
	const struct code *known = space_find(space, frame->address)->code;
	struct generated_code found;
	method->checked_at = clock_now();
	char *name = describe(jit, frame->address, &found);
	bool is_there =
	    name && found.start == method->start && found.size == known->size && strcmp(name, known->name) == 0;
	free(name);
	if (is_there)
		return true;
	space_remove(space, LAYER_GENERATED, method->start, method->start + 1);
	map_remove(&jit->dynamic, frame->place >> 32, 0);
	free(method);
	return false;
}

static bool review_frames(struct mono_jit *jit, struct process *process, uint64_t time, struct walk *walk)
{
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++) {
		struct frame *frame = &walk->frames[i];
		if (!frame->place && frame->address && load_code(jit, process, frame->address))
			return true;
		const struct dynamic_method *method = map_get_pointer(&jit->dynamic, frame->place >> 32, 0);
		if (method && method->checked_at < (time ? time : clock_now()) &&
		    !is_still_there(jit, &process->space, frame))
			return true;
		// A blocked thread's sample has no time, and its code cannot have been freed.
		if (method && time && time < method->known_since && i < walk->count) {
			*frame = (struct frame){.sp = frame->sp};
			walk->count = i + 1;
			walk->end = WALK_NO_RULE;
			break;
		}
	}
	return false;
}

static bool has_unknown_code(const struct walk *walk)
{
	size_t count = max_u64(walk->count, walk->count_with_guess);
	return count && !walk->frames[count - 1].place;
}

static bool review_walk(void **state, struct process *process, const struct observation *seen,
                        struct walk *walk)
{
	if (process->reports_code || process->is_executing || (!*state && !has_unknown_code(walk)))
		return false;
	struct mono_jit *jit = *state = *state ? *state : must_new(struct mono_jit);
	if (!jit->is_settled && has_unknown_code(walk) && clock_now() >= jit->next_search)
		recognise(jit, process);
	return jit->mono.layout && review_frames(jit, process, seen->time, walk);
}

static void release(void *state)
{
	map_free_with_values(&((struct mono_jit *)state)->dynamic);
	free(state);
}

const struct runtime_reader mono_jit_reader = {.release = release, .review_walk = review_walk};
