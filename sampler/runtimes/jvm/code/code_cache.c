// Finds the blob around an address, and describes it to the unwinder.
#include "base/text.h"
#include "sampler/runtimes/jvm/code/blobs.h"
#include "sampler/target/target.h"
#include "unwind/runtimes/jvm/jvm.h"

enum { LARGEST_BLOB = 16 << 20, LARGEST_FRAME = 1 << 20 };

static void add_heap(struct jvm *jvm, uint64_t address)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t memory = address + layout->code_heap_memory;
	struct code_heap heap = {
	    jvm_field(jvm, memory, layout->memory_start, WORD), jvm_field(jvm, memory, layout->memory_limit, WORD),
	    jvm_field(jvm, address + layout->code_heap_segment_map, layout->memory_start, WORD),
	    (unsigned)jvm_field(jvm, address, layout->code_heap_segment_bits, sizeof(int32_t))};
	if (heap.start && heap.segment_map && heap.segment_bits < 16)
		jvm->code_heaps[jvm->code_heap_count++] = heap;
}

void jvm_code_cache_start(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t heaps = jvm_static(jvm, layout->code_heaps, WORD),
	         items = jvm_field(jvm, heaps, layout->vector_data, WORD);
	uint64_t count = jvm_field(jvm, heaps, layout->vector_length, sizeof(int32_t));
	if (layout->only_code_heap != ABSENT)
		add_heap(jvm, jvm_static(jvm, layout->only_code_heap, WORD));
	else
		for (size_t i = 0; i < min_u64(count, MOST_CODE_HEAPS); i++)
			add_heap(jvm, jvm_field(jvm, items, i * WORD, WORD));
}

static const struct code_heap *heap_around(const struct jvm *jvm, uint64_t address)
{
	for (size_t i = 0; i < jvm->code_heap_count; i++)
		if (address >= jvm->code_heaps[i].start && address < jvm->code_heaps[i].end)
			return &jvm->code_heaps[i];
	return NULL;
}

bool jvm_is_in_code_cache(const struct jvm *jvm, uint64_t address)
{
	return heap_around(jvm, address) != NULL;
}

// The map has a byte for each segment: 0 for a block's first, or how far to go back towards that.
static uint64_t find_block(const struct jvm *jvm, uint64_t address)
{
	enum { FREE = 0xff, MOST_STEPS = 4096 };
	const struct code_heap *heap = heap_around(jvm, address);
	uint64_t segment = heap ? (address - heap->start) >> heap->segment_bits : 0;
	for (int i = 0; heap && i < MOST_STEPS; i++) {
		uint8_t back = FREE;
		target_read_memory(jvm->process->pid, heap->segment_map + segment, &back, 1);
		if (back == FREE || back > segment)
			break;
		if (!back)
			return heap->start + (segment << heap->segment_bits);
		segment -= back;
	}
	return 0;
}

// Fails if the block is free.
static bool read_header(const struct jvm *jvm, uint64_t block, struct jvm_record *header)
{
	uint64_t skipped = jvm->layout.block_size;
	if (!jvm_read_record(jvm, header, block, skipped + jvm->layout.compiled_size) || header->size <= skipped ||
	    !jvm_record_field(header, jvm->layout.block_is_used, 1))
		return false;
	header->address += skipped;
	header->size -= skipped;
	memmove(header->bytes, header->bytes + skipped, header->size);
	return true;
}

static uint64_t identity_of(const struct jvm *jvm, const struct jvm_record *header, bool is_method)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t parts[] = {jvm_record_field(header, layout->blob_name, WORD),
	                    jvm_record_field(header, layout->blob_size, sizeof(int32_t)),
	                    is_method ? jvm_record_field(header, layout->compiled_id, sizeof(int32_t)) : 0,
	                    is_method ? jvm_record_field(header, layout->compiled_method, WORD) : 0};
	return map_key_of_bytes(parts, sizeof parts, 0).key;
}

bool jvm_blob_is_there(const struct jvm *jvm, const struct blob *blob)
{
	struct jvm_record header;
	return read_header(jvm, blob->block, &header) &&
	       identity_of(jvm, &header, blob->is_method) == blob->identity;
}

// Some versions keep the address, and others its distance from the header.
static uint64_t address_in(const struct jvm_record *header, uint64_t address_field, uint64_t offset_field)
{
	return address_field != ABSENT ? jvm_record_field(header, address_field, WORD)
	                               : header->address + jvm_record_field(header, offset_field, sizeof(int32_t));
}

static struct java_name read_blob_name(const struct jvm *jvm, const struct jvm_record *header)
{
	struct java_name name = {""};
	uint64_t address = jvm_record_field(header, jvm->layout.blob_name, WORD);
	target_read_memory(jvm->process->pid, address, name.text, sizeof name.text - 1);
	return name;
}

static struct blob describe_blob(const struct jvm *jvm, const struct jvm_record *header, const char *name)
{
	const struct jvm_layout *layout = &jvm->layout;
	int32_t frame_words = (int32_t)jvm_record_field(header, layout->blob_frame_words, sizeof(int32_t));
	struct blob blob = {.block = header->address - layout->block_size,
	                    .start = address_in(header, layout->blob_code, layout->blob_code_offset),
	                    .frame_size = frame_words > 0 ? (uint64_t)frame_words * WORD : 0,
	                    .is_interpreter = strcmp(name, "Interpreter") == 0,
	                    .is_method = strcmp(name, "nmethod") == 0 || strcmp(name, "native nmethod") == 0};
	blob.size = address_in(header, ABSENT, layout->blob_data_offset) - blob.start;
	blob.identity = identity_of(jvm, header, blob.is_method);
	if (strcmp(name, "nmethod") == 0) {
		blob.deopt_handlers[0] =
		    address_in(header, layout->compiled_deopt_handler, layout->compiled_deopt_offset);
		blob.deopt_handlers[1] =
		    address_in(header, layout->compiled_handle_deopt_handler, layout->compiled_handle_deopt_offset);
		blob.saved_pc_offset = jvm_record_field(header, layout->compiled_saved_pc_offset, sizeof(int32_t));
	}
	return blob;
}

static void free_blob(struct blob *blob)
{
	array_free(&blob->returns);
	free(blob);
}

// Forgets the blobs that others have pushed out of the space.
static void sweep(struct jvm *jvm)
{
	struct map kept = {0};
	map_each (entry, &jvm->blobs) {
		struct blob *blob = (struct blob *)entry->value;
		const struct code_range *range = space_find(&jvm->process->space, blob->start);
		if (range && range->code->serial == entry->key)
			map_put_pointer(&kept, entry->key, 0, blob);
		else
			free_blob(blob);
	}
	map_free(&jvm->blobs);
	jvm->blobs = kept;
	jvm->blobs_when_swept = kept.count;
}

static struct blob *add_blob(struct jvm *jvm, const struct blob *blob, struct generated_code *generated)
{
	if (jvm->blobs.count > 2 * jvm->blobs_when_swept)
		sweep(jvm);
	generated->size = blob->size;
	struct code *code = code_from_generated(generated);
	struct blob *kept = must_memdup(blob, sizeof *blob);
	code->source = (struct code_source){target_read_memory, jvm->process->pid, blob->start};
	space_add(&jvm->process->space,
	          &(struct code_range){blob->start, blob->start + blob->size, blob->start, code});
	map_put_pointer(&jvm->blobs, code->serial, 0, kept);
	code_release(code);
	return kept;
}

// The stubs that share a blob have no names in the tables. Only that through which native code calls Java can
// be told, by the call in it, which therefore becomes a blob of its own.
static void narrow_to_stub(const struct jvm *jvm, struct blob *blob, uint64_t address, const char **name)
{
	uint64_t call = jvm_static(jvm, jvm->layout.call_stub_return, WORD) - 1, end = blob->start + blob->size;
	if (call - blob->start >= blob->size)
		return;
	*name = address == call ? "call_stub" : *name;
	blob->start = address == call ? call : address > call ? call + 1 : blob->start;
	blob->size = (address == call ? call + 1 : address < call ? call : end) - blob->start;
}

static struct blob *add_with_rows(struct jvm *jvm, const struct jvm_record *header, struct blob *blob,
                                  const char *name)
{
	const struct jvm_layout *layout = &jvm->layout;
	char *method =
	    blob->is_method ? jvm_method_name(jvm, jvm_record_field(header, layout->compiled_method, WORD)) : NULL;
	bytes_t code = blob->frame_size ? jvm_bytes(jvm, blob->start, blob->size) : (bytes_t){0};
	bytes_t source = blob->deopt_handlers[0] ? jvm_read_scopes(jvm, header, &code, blob) : (bytes_t){0};
	unwind_rows_t rows = {0};
	if (!HAS_LINK_REGISTER)
		rows = jvm_frame_rows(&code, blob->frame_size,
		                      jvm_record_field(header, layout->blob_frame_complete, sizeof(int16_t)));
	struct blob *kept = NULL;
	// What has been read belongs together only if the blob is still there.
	if ((method || !blob->is_method) && jvm_blob_is_there(jvm, blob))
		kept = add_blob(jvm, blob,
		                &(struct generated_code){.name = method ? method : name,
		                                         .is_stub = !method,
		                                         .source_map = source.items,
		                                         .source_map_size = source.count,
		                                         .rows = rows.items,
		                                         .row_count = rows.count});
	else
		array_free(&blob->returns);
	free(method);
	array_free(&code);
	array_free(&source);
	array_free(&rows);
	return kept;
}

static bool has_no_frames(const char *name)
{
	return text_is_in_list(name, "vtable chunks,InlineCacheBuffer,MethodHandles adapters,flush_icache_stub",
	                       ',');
}

static const struct runtime_unwinder *unwinder_of_stub(const struct blob *blob, const char *name)
{
	if (blob->is_interpreter)
		return &jvm_interpreter_unwinder;
	return strcmp(name, "I2C/C2I adapters") == 0 ? &jvm_adapter_unwinder : &jvm_stub_unwinder;
}

struct blob *jvm_load_blob(struct jvm *jvm, uint64_t address)
{
	struct jvm_record header;
	uint64_t now = clock_now();
	if (!read_header(jvm, find_block(jvm, address), &header))
		return NULL;
	struct java_name own_name = read_blob_name(jvm, &header);
	const char *name = own_name.text;
	struct blob blob = describe_blob(jvm, &header, name);
	if (!*name || address - blob.start >= blob.size || blob.size > LARGEST_BLOB ||
	    blob.frame_size > LARGEST_FRAME || blob.start < header.address ||
	    !jvm_is_in_code_cache(jvm, blob.start + blob.size - 1))
		return NULL;
	blob.checked_at = now;
	if (!blob.is_interpreter && (blob.is_method || blob.frame_size || has_no_frames(name)))
		return add_with_rows(jvm, &header, &blob, name);
	narrow_to_stub(jvm, &blob, address, &name);
	return add_blob(jvm, &blob,
	                &(struct generated_code){.name = name,
	                                         .is_stub = true,
	                                         .style = FRAMES_OF_RUNTIME,
	                                         .runtime = unwinder_of_stub(&blob, name)});
}

struct blob *jvm_blob_of_place(const struct jvm *jvm, uint64_t place)
{
	return map_get_pointer(&jvm->blobs, place >> 32, 0);
}

void jvm_code_cache_free(struct jvm *jvm)
{
	map_each (entry, &jvm->blobs)
		free_blob((struct blob *)entry->value);
	map_free(&jvm->blobs);
}
