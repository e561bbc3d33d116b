#include <inttypes.h>

#include "report/annotate/annotation.h"
#include "report/text/format.h"

static json_t *with_weight(json_t *object, struct own_weight weight)
{
	json_object_set_new(object, "self", json_count(weight.self));
	json_object_set_new(object, "total", json_count(weight.total));
	return object;
}

static json_t *json_of_address(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

static json_t *json_of_line(struct file_line line)
{
	return line.path ? json_count(line.number) : json_null();
}

static json_t *json_of_file(const struct annotated_file *file)
{
	static const char *const states[] = {
	    [SOURCE_SAME] = "same", [SOURCE_CHANGED] = "changed", [SOURCE_MISSING] = "missing"};
	json_t *lines = json_array();
	array_each (line, &file->lines)
		json_array_append_new(
		    lines, with_weight(json_pack("{so ss?}", "number", json_count(line->number), "text", line->text),
		                       line->weight));
	return json_pack("{ss ss so}", "path", file->path, "state", states[file->source.state], "lines", lines);
}

static json_t *json_of_instruction(const struct instruction *instruction)
{
	const struct origin *origin = instruction->origin;
	json_t *inlined = json_array();
	array_each (name, &origin->inlined)
		json_array_append_new(inlined, json_string(*name));
	json_t *object = json_pack("{so ss ss? so so so sb}", "address", json_of_address(instruction->address),
	                           "text", instruction->text, "file", origin->own.path, "line",
	                           json_of_line(origin->own), "inlined", inlined, "jump_target",
	                           instruction->is_jump ? json_of_address(instruction->target) : json_null(),
	                           "is_jump_target", instruction->is_jump_target);
	if (origin->inlined.count)
		json_object_update_new(object, json_pack("{ss? so}", "inlined_file", origin->innermost.path,
		                                         "inlined_line", json_of_line(origin->innermost)));
	if (instruction->callee)
		json_object_set_new(object, "callee", json_string(instruction->callee));
	return with_weight(object, instruction->weight);
}

static json_t *json_of_code(const struct profile *profile, const struct annotated_code *code)
{
	json_t *instructions = json_array();
	array_each (instruction, &code->instructions)
		json_array_append_new(instructions, json_of_instruction(instruction));
	json_t *object = with_weight(json_pack("{ss ss so}", "architecture", code->architecture, "host",
	                                       profile->functions.items[code->host].name, "address",
	                                       json_of_address(code->address)),
	                             code->weight);
	json_object_set_new(object, "instructions", instructions);
	return object;
}

json_t *json_of_annotation(const struct profile *profile, uint32_t function, const struct filter *filter)
{
	struct annotation annotation = annotate(profile, filter ? filter : &(struct filter){0}, function);
	const struct function *shown = &profile->functions.items[function];
	json_t *notes = json_array(), *files = json_array(), *codes = json_array();
	array_each (note, &annotation.notes)
		json_array_append_new(notes, json_string(*note));
	array_each (file, &annotation.files)
		json_array_append_new(files, json_of_file(file));
	array_each (code, &annotation.codes)
		json_array_append_new(codes, json_of_code(profile, code));
	json_t *object = with_weight(json_pack("{ss ss ss so}", "name", shown->name, "module", shown->module,
	                                       "unit", weight_unit(profile), "all", json_count(annotation.all)),
	                             annotation.weight);
	json_object_update_new(object, json_pack("{so so so}", "notes", notes, "files", files, "code", codes));
	annotation_free(&annotation);
	return object;
}
