#include "report/annotate/listing.h"

#include "base/text.h"
#include "report/annotate/disassembler.h"
#include "unwind/jit/source_map.h"

struct sampled {
	uint64_t offset;
	const struct spot *spot;
};

struct lister {
	struct annotation *annotation;
	const struct profile_code *code;
	bool is_host;
	struct map labels; // by address
	ARRAY(struct sampled) sampled;
	size_t next_sampled;
	struct source_map_reader map;
	source_places_t places;
	const struct origin *mapped; // of the map's latest entry; NULL if that is not in the function
};

static const char *printable(struct annotation *annotation, const char *text)
{
	char *copy = map_get_pointer(&annotation->texts, (uintptr_t)text, 0);
	if (!copy) {
		text_make_printable(copy = must_strndup(text, LONGEST_NAME));
		map_put_pointer(&annotation->texts, (uintptr_t)text, 0, copy);
	}
	return copy;
}

static struct file_line line_of(struct annotation *annotation, const struct source_place *place)
{
	return *place->file && place->line ? (struct file_line){printable(annotation, place->file), place->line}
	                                   : (struct file_line){0};
}

// From the lister's places. NULL if the function is not among them.
static const struct origin *make_origin(struct lister *lister)
{
	struct annotation *annotation = lister->annotation;
	const struct source_place *places = lister->places.items;
	const char *name = annotation->profile->functions.items[annotation->function].name;
	size_t count = lister->is_host ? lister->places.count : saturating_sub(lister->places.count, 1);
	while (!lister->is_host && count && strcmp(printable(annotation, places[count - 1].function), name) != 0)
		count--;
	if (!count && !lister->is_host)
		return NULL;
	struct origin *origin = must_new(struct origin);
	array_push(&annotation->origins, origin);
	if (count)
		*origin = (struct origin){line_of(annotation, &places[count - 1]), line_of(annotation, places)};
	for (; count > 1; count--)
		array_push(&origin->inlined, printable(annotation, places[count - 2].function));
	return origin;
}

static const struct origin *origin_of_frame(struct lister *lister, uint32_t index)
{
	const struct profile *profile = lister->annotation->profile;
	for (lister->places.count = 0; index; index = profile->frames.items[index].inlined_into) {
		const struct profile_frame *frame = &profile->frames.items[index];
		const char *path = profile->modules.items[frame->line.file].path;
		array_push(&lister->places,
		           {profile->functions.items[frame->function].name, path ? path : "", frame->line.number});
	}
	return make_origin(lister);
}

static void follow_map(struct lister *lister, uint64_t offset)
{
	if (lister->map.next_offset > offset)
		return;
	while (lister->map.next_offset <= offset)
		source_map_next(&lister->map, &lister->places);
	lister->mapped = make_origin(lister);
}

// A caller's address is that of its call's last byte. A sample's own frames outrank the map, so that lines and
// instructions always agree.
static void weigh(struct lister *lister, struct instruction *instruction, uint64_t end)
{
	const struct profile *profile = lister->annotation->profile;
	for (; lister->next_sampled < lister->sampled.count &&
	       lister->sampled.items[lister->next_sampled].offset < end;
	     lister->next_sampled++) {
		const struct spot *spot = lister->sampled.items[lister->next_sampled].spot;
		add_weight(&instruction->weight.self, spot->weight.self);
		add_weight(&instruction->weight.total, spot->weight.total);
		if (spot->callee && instruction->is_indirect_call)
			instruction->callee = profile->functions.items[spot->callee].name;
		const struct origin *origin = origin_of_frame(lister, spot->frame);
		instruction->origin = origin ? origin : instruction->origin;
	}
}

static size_t size_of_texts(const struct instruction *instruction)
{
	const struct origin *origin = instruction->origin;
	const char *texts[] = {instruction->text, instruction->callee, origin->own.path, origin->innermost.path};
	size_t size = sizeof *instruction;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		size += texts[i] ? strlen(texts[i]) : 0;
	array_each (name, &origin->inlined)
		size += strlen(*name) + sizeof(json_t);
	return size;
}

static void list_instructions(struct lister *lister, struct annotated_code *listed, size_t *room)
{
	const struct profile_code *code = lister->code;
	struct map targets = {0};
	for (size_t at = 0; at < code->bytes.count && *room;) {
		struct decoded decoded =
		    disassemble(code->machine, code->bytes.items + at, code->bytes.count - at, code->address + at);
		follow_map(lister, at);
		struct instruction instruction = {code->address + at,
		                                  .origin = lister->mapped,
		                                  .target = decoded.branch.target,
		                                  .size = decoded.size,
		                                  .is_jump = decoded.branch.kind == BRANCH_JUMP,
		                                  .is_indirect_call = decoded.is_indirect_call};
		weigh(lister, &instruction, at += decoded.size);
		if (instruction.is_jump)
			map_put(&targets, instruction.target, 0, 1);
		if (!instruction.origin)
			continue;
		const char *label =
		    decoded.branch.kind ? map_get_pointer(&lister->labels, instruction.target, 0) : NULL;
		if (decoded.branch.kind == BRANCH_CALL && instruction.target == code->address)
			label = lister->annotation->profile->functions.items[listed->host].name;
		instruction.callee = label ? NULL : instruction.callee;
		instruction.text = label ? must_format("%s <%s>", decoded.text, printable(lister->annotation, label))
		                         : must_strdup(decoded.text);
		*room = saturating_sub(*room, size_of_texts(&instruction));
		array_push(&listed->instructions, instruction);
	}
	array_each (instruction, &listed->instructions)
		instruction->is_jump_target = map_get(&targets, instruction->address, 0);
	map_free(&targets);
}

bool list_code(struct annotation *annotation, const struct tally *tally, const struct spot *spot, size_t *room)
{
	const struct profile_code *code = &annotation->profile->codes.items[spot->code];
	struct annotated_code listed = {architecture_name(code->machine),
	                                host_of_frame(annotation->profile, spot->frame), code->address,
	                                spot->weight};
	struct lister lister = {annotation, code, listed.host == annotation->function,
	                        .map =
	                            source_map_read(cursor_over(code->source_map.items, code->source_map.count))};
	lister.mapped = make_origin(&lister);
	for (struct cursor targets = cursor_over(code->targets.items, code->targets.count); targets.left;) {
		uint64_t address = cursor_uleb(&targets);
		map_put_pointer(&lister.labels, address, 0, (char *)cursor_string(&targets));
	}
	array_each (each, &tally->spots)
		if (each->kind == SPOT_ADDRESS && each->code == spot->code)
			array_push(&lister.sampled,
			           {annotation->profile->frames.items[each->frame].address - code->start, each});
	array_sort(&lister.sampled, compare_keys);
	list_instructions(&lister, &listed, room);
	array_push(&annotation->codes, listed);
	array_free(&lister.sampled);
	array_free(&lister.places);
	map_free(&lister.labels);
	return *room > 0;
}
