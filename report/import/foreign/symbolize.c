#include "report/import/foreign/symbolize.h"

#include "base/system/source_stamp.h"
#include "report/import/foreign/definitions.h"
#include "report/model/patterns.h"
#include "unwind/arch/branches.h"
#include "unwind/cfi/cfi.h"
#include "unwind/flow/flow.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/symbols.h"

void describe_module(struct builder *builder, uint32_t module, const struct image *image)
{
	struct module *own = &builder->profile->modules.items[module];
	array_each (segment, &image->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && segment->p_filesz > own->text_size) {
			own->text_start = segment->p_vaddr;
			own->text_offset = segment->p_offset;
			own->text_size = segment->p_filesz;
		}
}

// A source file counts as the one that was compiled if it is no newer than the binary. A copy in perf's cache
// does not say when it was built.
static uint32_t define_source(struct builder *builder, const char *path, const struct image *image)
{
	uint32_t module = define_module(builder, path, "");
	uint64_t *stamp = &builder->profile->modules.items[module].source_stamp;
	struct stat source, binary;
	if (!module || *stamp == SOURCE_STAMP_OF_OTHER_VERSION || stat(path, &source))
		return module;
	bool is_same = stat(image->path, &binary) == 0 && binary.st_ino == image->identity.inode &&
	               timespec_to_ns(source.st_mtim) <= image->identity.modified;
	*stamp = is_same ? source_stamp_of(&source) : SOURCE_STAMP_OF_OTHER_VERSION;
	return module;
}

static void name_targets(struct profile_code *kept, struct image *image, struct debug_info *info)
{
	for (size_t at = 0; at < kept->bytes.count; at += kept->machine == EM_AARCH64 ? 4 : 1) {
		struct branch branch =
		    far_branch_at(kept->machine, kept->bytes.items + at, kept->bytes.count - at, kept->start + at);
		if (branch.kind == BRANCH_NONE || branch.target - kept->start < kept->bytes.count)
			continue;
		const struct symbol *symbol = symbols_find(image, branch.target);
		char *label = branch.kind == BRANCH_THROUGH_SLOT ? symbols_label_slot(image, branch.target)
		              : symbol                           ? symbol_label(symbol, branch.target)
		              : info                             ? debug_info_label(info, branch.target)
		                                                 : NULL;
		if (label) {
			bytes_uleb(&kept->targets, branch.target);
			bytes_string(&kept->targets, label);
		}
		free(label);
	}
}

static void read_code(struct builder *builder, struct profile_code *kept, struct code *code,
                      const struct code_name *name)
{
	struct image *image = code->image;
	uint64_t size = name->size ? name->size : cfi_next_function(image, name->start) - name->start;
	uint8_t *bytes = must_calloc(LARGEST_LOGGED_CODE, 1);
	size = image_read(image, name->start, bytes, min_u64(size, LARGEST_LOGGED_CODE));
	profile_code_define(kept, &(struct log_code){image->is_i386 ? EM_386 : NATIVE_ELF_MACHINE, name->start,
	                                             name->start, bytes, size});
	free(bytes);
	struct debug_info *info = code_debug_info(code, true);
	struct debug_answer answer = info ? debug_info_map(info, name->start, size) : (struct debug_answer){0};
	bytes_append(&kept->source_map, answer.source_map.items, answer.source_map.count);
	array_each (file, &answer.places)
		define_source(builder, file->file, image);
	debug_answer_free(&answer);
	name_targets(kept, image, info);
	builder->code_size += profile_code_size(kept);
}

void add_code_of_frame(struct builder *builder, uint32_t frame, struct code *code)
{
	struct raw_frame *raw = &builder->frames.items[frame];
	const struct raw_place *places = builder->places.items + raw->first_place;
	const char *pattern = builder->reading.code_of;
	bool is_wanted = false;
	for (size_t i = 0; pattern && i < raw->place_count; i++)
		is_wanted |= name_matches(builder->functions.items[places[i].function].name, pattern);
	if (!is_wanted || !code->image || !image_elf(code->image))
		return;
	for (size_t i = 0; i < raw->place_count; i++)
		if (places[i].line.file)
			define_source(builder, builder->profile->modules.items[places[i].line.file].path, code->image);
	struct code_name name = code_name(code, raw->address);
	raw->code = builder_code(builder, (uint64_t)code->serial << 32 | (uint32_t)name.start);
	if (!builder->profile->codes.items[raw->code].machine)
		read_code(builder, &builder->profile->codes.items[raw->code], code, &name);
	free(name.text);
}

uint32_t define_frame_in_code(struct builder *builder, uint32_t module, struct code *code, uint64_t offset)
{
	struct code_name name = code_name(code, offset);
	enum function_kind kind = name.is_managed ? FUNCTION_MANAGED
	                          : name.is_stub  ? FUNCTION_STUB
	                                          : FUNCTION_NATIVE;
	struct debug_info *info = code_debug_info(code, true);
	struct debug_answer answer =
	    info ? debug_info_find(info, offset, name.lacks_symbol || is_rust_closure(name.text))
	         : (struct debug_answer){0};
	bool has_symbol =
	    answer.symbol && (!answer.sizeless_start ||
	                      flow_end_of_function(code->image, answer.sizeless_start, offset + 1) > offset);
	ARRAY(struct raw_place) places = {0};
	array_push(&places, {define_function(builder, has_symbol ? answer.symbol : name.text, module, kind)});
	for (size_t i = answer.places.count; i > 0; i--) {
		const struct source_place *place = &answer.places.items[i - 1];
		if (i < answer.places.count)
			array_push(&places, {define_function(builder, place->function, module, FUNCTION_NATIVE)});
		struct raw_place *own = &places.items[places.count - 1];
		own->line = (struct source_line){define_source(builder, place->file, code->image), place->line};
		define_function_start(builder, own->function,
		                      place->start_file ? define_source(builder, place->start_file, code->image)
		                                        : own->line.file,
		                      place->start_line);
	}
	uint32_t frame = define_frame(builder, module, offset, places.items, places.count);
	add_code_of_frame(builder, frame, code);
	array_free(&places);
	debug_answer_free(&answer);
	free(name.text);
	return frame;
}
