// A compiled method lists its calls and safepoints. Each such point has a chain of scopes: the inlined method
// with its place in the bytecode, then its caller, and so on.
#include "sampler/runtimes/jvm/code/blobs.h"

enum { MOST_SCOPES = 128, MOST_PLACES = 1 << 18 };

struct scopes {
	const struct jvm *jvm;
	bytes_t points, stream;
	uint64_t metadata; // the table in which a scope finds its method
	uint64_t outermost;
	struct map addresses, methods;
	source_places_t places;
};

static uint64_t offset_in(const struct jvm_record *compiled, uint64_t field)
{
	return jvm_record_field(compiled, field, sizeof(int32_t));
}

// JDK 23 moved the points and scopes out of the code cache, and JDK 25 the table too.
static void read_parts(struct scopes *scopes, const struct jvm_record *compiled)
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
	scopes->points = jvm_bytes(scopes->jvm, points, points_end - points);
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

// Leaves no places unless the chain ends in the method that was compiled.
static void read_chain(struct scopes *scopes, uint32_t offset)
{
	uint64_t method = 0;
	scopes->places.count = 0;
	while (offset && scopes->places.count < MOST_SCOPES) {
		struct cursor stream = cursor_over(scopes->stream.items, scopes->stream.count);
		cursor_take(&stream, offset);
		offset = jvm_packed_number(scopes->jvm, &stream);
		method = method_at(scopes, jvm_packed_number(scopes->jvm, &stream));
		// It counts from -1, which is the method's entry.
		uint32_t index = (uint32_t)saturating_sub(jvm_packed_number(scopes->jvm, &stream), 1);
		struct source_place place = jvm_method_place(scopes->jvm, &scopes->methods, method, index);
		if (stream.overrun || !place.function) {
			method = 0;
			break;
		}
		array_push(&scopes->places, place);
	}
	if (offset || method != scopes->outermost)
		scopes->places.count = 0;
}

// A point describes the instructions that end at it, but only under DebugNonSafepoints does each change of
// method have one. Otherwise it is trusted for just the last byte of a call.
bytes_t jvm_read_scopes(const struct jvm *jvm, const struct jvm_record *compiled, struct blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct scopes scopes = {jvm, .outermost = jvm_record_field(compiled, layout->compiled_method, WORD)};
	struct source_map_builder builder = {0};
	bool describes_all = jvm_static(jvm, layout->describes_all_code, 1);
	read_parts(&scopes, compiled);
	struct cursor points = cursor_over(scopes.points.items, scopes.points.count);
	for (size_t previous = 0, place_count = 0;
	     points.left && layout->point_size && place_count < MOST_PLACES;) {
		struct cursor point = cursor_take(&points, layout->point_size);
		uint32_t offset = (uint32_t)jvm_field_in(point, layout->point_offset, sizeof(int32_t));
		if (offset <= previous || offset > blob->size)
			continue;
		read_chain(&scopes, (uint32_t)jvm_field_in(point, layout->point_scope, sizeof(int32_t)));
		source_map_add(&builder, describes_all ? previous : offset - 1, scopes.places.items,
		               scopes.places.count);
		source_map_add(&builder, offset, NULL, 0);
		array_push(&blob->returns, offset);
		place_count += scopes.places.count + 1;
		previous = offset;
	}
	array_free(&scopes.points);
	array_free(&scopes.stream);
	array_free(&scopes.places);
	map_free(&scopes.addresses);
	jvm_methods_free(&scopes.methods);
	return source_map_finish(&builder);
}
