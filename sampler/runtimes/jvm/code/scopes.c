// A compiled method lists its calls and safepoints. Each such point has a chain of scopes: the inlined method
// with its place in the bytecode, then its caller, and so on.
#include "sampler/runtimes/jvm/code/blobs.h"

enum { MOST_SCOPES = 128, MOST_PLACES = 1 << 18 };

struct point {
	uint64_t offset;
	uint32_t scope; // its offset in the stream
};

// The innermost scope comes first.
struct chain {
	source_places_t places;
	ARRAY(uint32_t) indexes; // in each method's bytecode
};

struct scopes {
	const struct jvm *jvm;
	ARRAY(struct point) points;
	bytes_t stream;
	uint64_t metadata; // the table in which a scope finds its method
	uint64_t outermost;
	struct map addresses, methods;
	loop_parts_t loop_parts;
	struct map loop_chains; // by the loop's number
	struct source_map_builder builder;
	size_t place_count;
};

static uint64_t offset_in(const struct jvm_record *compiled, uint64_t field)
{
	return jvm_record_field(compiled, field, sizeof(int32_t));
}

static void read_points(struct scopes *scopes, uint64_t address, uint64_t size, uint64_t code_size)
{
	const struct jvm_layout *layout = &scopes->jvm->layout;
	bytes_t bytes = jvm_bytes(scopes->jvm, address, size);
	struct cursor points = cursor_over(bytes.items, bytes.count);
	for (uint64_t previous = 0; points.left && layout->point_size && scopes->points.count < MOST_PLACES;) {
		struct cursor point = cursor_take(&points, layout->point_size);
		uint64_t offset = jvm_field_in(point, layout->point_offset, sizeof(int32_t));
		if (offset <= previous || offset > code_size)
			continue;
		array_push(&scopes->points,
		           {offset, (uint32_t)jvm_field_in(point, layout->point_scope, sizeof(int32_t))});
		previous = offset;
	}
	array_free(&bytes);
}

// JDK 23 moved the points and scopes out of the code cache, and JDK 25 the table too.
static void read_parts(struct scopes *scopes, const struct jvm_record *compiled, uint64_t code_size)
{
	const struct jvm_layout *layout = &scopes->jvm->layout;
	bool is_apart = layout->compiled_immutable_data != ABSENT;
	uint64_t base =
	    is_apart ? jvm_record_field(compiled, layout->compiled_immutable_data, WORD) : compiled->address;
	uint64_t points = base + offset_in(compiled, layout->compiled_points_offset);
	uint64_t stream = layout->compiled_scopes != ABSENT
	                      ? jvm_record_field(compiled, layout->compiled_scopes, WORD)
	                      : base + offset_in(compiled, layout->compiled_scopes_offset);
	uint64_t points_end = is_apart ? stream : base + offset_in(compiled, layout->compiled_points_end_offset);
	uint64_t stream_end = is_apart ? base + offset_in(compiled, layout->compiled_immutable_size) : points;
	read_points(scopes, points, points_end - points, code_size);
	scopes->stream = jvm_bytes(scopes->jvm, stream, stream_end - stream);
	if (layout->blob_mutable_data != ABSENT)
		scopes->metadata = jvm_record_field(compiled, layout->blob_mutable_data, WORD) +
		                   offset_in(compiled, layout->blob_relocation_size);
	else if (is_apart)
		scopes->metadata = compiled->address + offset_in(compiled, layout->blob_data_offset) +
		                   jvm_record_field(compiled, layout->compiled_metadata_offset, sizeof(uint16_t));
	else
		scopes->metadata = compiled->address + offset_in(compiled, layout->compiled_metadata_offset);
}

static uint64_t method_at(struct scopes *scopes, uint32_t index)
{
	uint64_t method = map_get(&scopes->addresses, index, 0);
	if (!method && index &&
	    (method = jvm_field(scopes->jvm, scopes->metadata, (index - 1) * (uint64_t)WORD, WORD)))
		map_put(&scopes->addresses, index, 0, method);
	return method;
}

static struct cursor scope_at(const struct scopes *scopes, uint32_t offset)
{
	struct cursor stream = cursor_over(scopes->stream.items, scopes->stream.count);
	cursor_take(&stream, offset);
	return stream;
}

// Leaves no places unless the chain ends in the method that was compiled.
static void read_chain(struct scopes *scopes, uint32_t offset, struct chain *chain)
{
	uint64_t method = 0;
	chain->places.count = chain->indexes.count = 0;
	while (offset && chain->places.count < MOST_SCOPES) {
		struct cursor stream = scope_at(scopes, offset);
		offset = jvm_packed_number(scopes->jvm, &stream);
		method = method_at(scopes, jvm_packed_number(scopes->jvm, &stream));
		// It counts from -1, which is the method's entry.
		uint32_t index = (uint32_t)saturating_sub(jvm_packed_number(scopes->jvm, &stream), 1);
		struct source_place place = jvm_method_place(scopes->jvm, &scopes->methods, method, index);
		if (stream.overrun || !place.function) {
			method = 0;
			break;
		}
		array_push(&chain->places, place);
		array_push(&chain->indexes, index);
	}
	if (offset || method != scopes->outermost)
		chain->places.count = chain->indexes.count = 0;
}

static void free_chain(struct chain *chain)
{
	array_free(&chain->places);
	array_free(&chain->indexes);
}

// Keeps the outer scopes that both have. Two calls of one method are different scopes.
static void keep_shared(struct chain *chain, const struct chain *other)
{
	size_t own = chain->places.count, others = other->places.count;
	// A method's name is one string for all its places.
	while (own && others && chain->places.items[own - 1].function == other->places.items[others - 1].function)
		if (chain->indexes.items[--own] != other->indexes.items[--others])
			break;
	chain->places.count = chain->indexes.count = chain->places.count - own;
	for (size_t i = 0; i < chain->places.count; i++) {
		chain->places.items[i] = chain->places.items[own + i];
		chain->indexes.items[i] = chain->indexes.items[own + i];
	}
}

static void narrow_loop(struct scopes *scopes, uint64_t offset, const struct point *point,
                        struct chain *scratch)
{
	size_t count = array_count_up_to(&scopes->loop_parts, offset);
	uint32_t loop = count ? scopes->loop_parts.items[count - 1].loop : 0;
	if (!loop || scopes->place_count >= MOST_PLACES)
		return;
	struct chain *chain = map_get_pointer(&scopes->loop_chains, loop, 0);
	if (chain) {
		read_chain(scopes, point->scope, scratch);
		keep_shared(chain, scratch);
		scopes->place_count += scratch->places.count;
	} else {
		map_put_pointer(&scopes->loop_chains, loop, 0, chain = must_new(struct chain));
		read_chain(scopes, point->scope, chain);
	}
	// A loop has many lines.
	if (chain->places.count)
		chain->places.items[0].line = 0;
}

// Gives each loop of an inlined method the scopes that all its points share.
static void find_loops(struct scopes *scopes, const bytes_t *code, struct chain *scratch)
{
	offsets_t inlined = {0};
	array_each (point, &scopes->points) {
		struct cursor scope = scope_at(scopes, point->scope);
		if (point->scope && jvm_packed_number(scopes->jvm, &scope))
			array_push(&inlined, point->offset);
	}
	if (!HAS_LINK_REGISTER)
		scopes->loop_parts = jvm_find_loops(code, &inlined);
	array_free(&inlined);
	// A call ends at its point, and a poll starts there.
	array_each (point, &scopes->points) {
		narrow_loop(scopes, point->offset - 1, point, scratch);
		narrow_loop(scopes, point->offset, point, scratch);
	}
}

static void add_entry(struct scopes *scopes, uint64_t offset, const struct chain *chain)
{
	size_t count = chain ? chain->places.count : 0;
	source_map_add(&scopes->builder, offset, count ? chain->places.items : NULL, count);
	scopes->place_count += count + 1;
}

// For the code between two points. `end` belongs to the next entry.
static void add_loops(struct scopes *scopes, uint64_t start, uint64_t end)
{
	const loop_parts_t *parts = &scopes->loop_parts;
	for (size_t next = array_count_up_to(parts, start); start < end; next++) {
		uint32_t loop = next && scopes->place_count < MOST_PLACES ? parts->items[next - 1].loop : 0;
		add_entry(scopes, start, loop ? map_get_pointer(&scopes->loop_chains, loop, 0) : NULL);
		start = next < parts->count ? parts->items[next].start : end;
	}
}

static void free_scopes(struct scopes *scopes)
{
	map_each (entry, &scopes->loop_chains)
		free_chain((struct chain *)entry->value);
	map_free_with_values(&scopes->loop_chains);
	array_free(&scopes->loop_parts);
	array_free(&scopes->points);
	array_free(&scopes->stream);
	map_free(&scopes->addresses);
	jvm_methods_free(&scopes->methods);
}

// A point describes the instructions that end at it, but only under DebugNonSafepoints does each change of
// method have one. Otherwise it is trusted for just the last byte of a call, and for its loop.
bytes_t jvm_read_scopes(const struct jvm *jvm, const struct jvm_record *compiled, const bytes_t *code,
                        struct blob *blob)
{
	struct scopes scopes = {jvm, .outermost = jvm_record_field(compiled, jvm->layout.compiled_method, WORD)};
	struct chain chain = {0};
	bool describes_all = jvm_static(jvm, jvm->layout.describes_all_code, 1);
	read_parts(&scopes, compiled, blob->size);
	if (!describes_all)
		find_loops(&scopes, code, &chain);
	uint64_t previous = 0;
	array_each (point, &scopes.points) {
		if (scopes.place_count >= MOST_PLACES)
			break;
		uint64_t start = describes_all ? previous : point->offset - 1;
		add_loops(&scopes, previous, start);
		read_chain(&scopes, point->scope, &chain);
		add_entry(&scopes, start, &chain);
		array_push(&blob->returns, previous = point->offset);
	}
	add_loops(&scopes, previous, blob->size);
	free_chain(&chain);
	free_scopes(&scopes);
	return source_map_finish(&scopes.builder);
}
