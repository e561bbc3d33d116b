#include "report/annotate/annotation.h"

#include "report/annotate/disassembler.h"
#include "report/annotate/listing.h"
#include "report/text/format.h"

enum {
	MOST_CODES = 64,
	MOST_FILES = 16,
	MOST_TEXT = 64 << 20,
	// Without its code, a function's extent is not known, so a few lines around the sampled ones are shown.
	LINES_AROUND = 2,
	// Lines that are further apart, as with a macro's or a second function of the same name, are not joined up.
	LONGEST_GAP = 200,
};

#define add_note(annotation, ...) array_push(&(annotation)->notes, must_format(__VA_ARGS__))

static int by_total(const void *left, const void *right)
{
	const struct spot *a = left, *b = right;
	return a->weight.total != b->weight.total ? compare_u64(b->weight.total, a->weight.total)
	                                          : compare_u64(a->frame, b->frame);
}

static void explain_missing_code(struct annotation *annotation, const struct spot *spot)
{
	const struct profile *profile = annotation->profile;
	const struct function *function = &profile->functions.items[annotation->function];
	bool has_any_code = false;
	array_each (code, &profile->codes)
		has_any_code |= code->bytes.count > 0;
	if (annotation->codes.count)
		add_note(annotation,
		         "%s of its weight has no instructions: it ran interpreted, or in code with too few "
		         "samples of its own to be kept",
		         format_share(spot->weight.total, annotation->weight.total).text);
	else if (function->kind == FUNCTION_MARKER)
		add_note(annotation, "this is a marker, and has no code");
	else if (function->kind == FUNCTION_KERNEL)
		add_note(annotation, "no instructions: sonde does not keep the kernel's code");
	else if (profile->is_imported)
		add_note(annotation,
		         "no instructions: an imported profile has none, and no binary of that build was found");
	else if (!has_any_code)
		add_note(annotation, "no instructions: this log has no machine code; a new .sonde log of 'sonde "
		                     "record' has that of hot functions");
	else if (function->kind == FUNCTION_MANAGED)
		add_note(annotation,
		         "no instructions: it ran interpreted, or in code with too few samples of its own to be kept");
	else
		add_note(annotation,
		         "no instructions: it had too few samples of its own on the CPU for its code to be kept");
}

static void add_codes(struct annotation *annotation, const struct tally *tally)
{
	const struct spot *missing = NULL;
	size_t room = MOST_TEXT, left_out = 0;
	bool lacks_llvm = false;
	array_each (spot, &tally->spots) {
		if (spot->kind != SPOT_CODE)
			continue;
		const struct profile_code *code = spot->code ? &annotation->profile->codes.items[spot->code] : NULL;
		if (!code)
			missing = spot;
		else if (!architecture_name(code->machine))
			add_note(annotation, "its code is for a CPU that this sonde does not know; use a newer sonde");
		else if (annotation->codes.count == MOST_CODES || !room)
			left_out++;
		else if (!list_code(annotation, tally, spot, &room))
			add_note(annotation, "the instructions are cut short, since their text would pass %d MB",
			         MOST_TEXT >> 20);
		else if (code->bytes.count == LARGEST_LOGGED_CODE)
			add_note(annotation, "only the first %d KB of a function's code are kept",
			         LARGEST_LOGGED_CODE >> 10);
		lacks_llvm |= code && code->machine == EM_AARCH64 && !can_spell_aarch64();
	}
	if (left_out)
		add_note(annotation, "it is also in %zu lighter piece%s of code, which only its lines count", left_out,
		         plural(left_out));
	if (lacks_llvm)
		add_note(
		    annotation,
		    "aarch64 instructions are shown as numbers; install LLVM's library (Debian: libllvm14 or later)");
	if (missing)
		explain_missing_code(annotation, missing);
}

// Returns false if the line is unknown, or there is no room for its file.
static bool add_line(struct annotation *annotation, struct file_line line, struct own_weight weight)
{
	if (!line.path || !line.number)
		return false;
	size_t i = 0;
	while (i < annotation->files.count && strcmp(annotation->files.items[i].path, line.path) != 0)
		i++;
	if (i == MOST_FILES)
		return false;
	if (i == annotation->files.count)
		array_push(&annotation->files, {line.path});
	array_push(&annotation->files.items[i].lines, {line.number, .weight = weight});
	return true;
}

static int by_number(const void *left, const void *right)
{
	return compare_u64(((const struct annotated_line *)left)->number,
	                   ((const struct annotated_line *)right)->number);
}

static void add_plain_lines(struct annotated_file *file, uint64_t first, uint64_t last)
{
	first =
	    max_u64(first, file->lines.count ? (uint64_t)file->lines.items[file->lines.count - 1].number + 1 : 1);
	for (uint64_t number = first; number <= min_u64(last, file->source.lines.count); number++)
		array_push(&file->lines, {(uint32_t)number, file->source.lines.items[number - 1]});
}

// Puts the lines in order, each once, and adds the text of those and of the ones between them.
static void fill_in_file(struct annotated_file *file, uint32_t start_line, bool has_last_line)
{
	__typeof__(file->lines) known = file->lines;
	file->lines = (__typeof__(known)){0};
	array_sort(&known, by_number);
	uint64_t last = 0;
	array_each (line, &known) {
		if (!file->lines.count || line->number != last) {
			bool is_near = last && line->number - last <= LONGEST_GAP;
			add_plain_lines(file, 0, is_near ? line->number - 1 : last ? last + LINES_AROUND : 0);
			add_plain_lines(file, saturating_sub(line->number, line->number == start_line ? 0 : LINES_AROUND),
			                line->number);
			if (!file->lines.count || line->number > file->source.lines.count)
				array_push(&file->lines, {line->number});
		}
		struct annotated_line *added = &file->lines.items[file->lines.count - 1];
		add_weight(&added->weight.self, line->weight.self);
		add_weight(&added->weight.total, line->weight.total);
		last = line->number;
	}
	add_plain_lines(file, 0, last + (has_last_line ? 0 : LINES_AROUND));
	array_free(&known);
}

static void add_files(struct annotation *annotation, const struct tally *tally)
{
	const struct profile *profile = annotation->profile;
	const struct function *function = &profile->functions.items[annotation->function];
	struct file_line start = {profile->modules.items[function->file].path, function->start_line};
	array_each (spot, &tally->spots) {
		struct source_line line = profile->frames.items[spot->frame].line;
		if (spot->kind == SPOT_LINE &&
		    !add_line(annotation, (struct file_line){profile->modules.items[line.file].path, line.number},
		              spot->weight)) {
			add_weight(&annotation->without_line.self, spot->weight.self);
			add_weight(&annotation->without_line.total, spot->weight.total);
		}
	}
	bool has_mapped_code = false;
	array_each (code, &annotation->codes)
		has_mapped_code |= code->host == annotation->function && function->start_line;
	add_line(annotation, start, (struct own_weight){0});
	array_each (origin, &annotation->origins)
		add_line(annotation, (*origin)->own, (struct own_weight){0});
	array_each (file, &annotation->files) {
		file->source = source_file_read(file->path, source_stamp_of_path(profile, file->path));
		fill_in_file(file, start.path && strcmp(start.path, file->path) == 0 ? start.number : 0,
		             has_mapped_code);
		if (file->source.state != SOURCE_SAME)
			add_note(annotation, "%s %s, so its text is not shown", file->path, file->source.reason);
	}
	if (!annotation->files.count && function->kind == FUNCTION_NATIVE)
		add_note(annotation, "no lines: the log has none for it; build it with -g, or install its debug "
		                     "information, and record again");
	else if (!annotation->files.count && function->kind == FUNCTION_MANAGED)
		add_note(annotation, "no lines: its runtime gave none; docs/runtimes.md says which do");
}

struct annotation annotate(const struct profile *profile, const struct filter *filter, uint32_t function)
{
	struct tally tally = tally_function(profile, filter, function);
	struct annotation annotation = {profile, function, tally.all, tally.spots.items[0].weight};
	array_sort(&tally.spots, by_total);
	add_codes(&annotation, &tally);
	add_files(&annotation, &tally);
	array_free(&tally.spots);
	return annotation;
}

void annotation_free(struct annotation *annotation)
{
	array_each (note, &annotation->notes)
		free(*note);
	array_each (file, &annotation->files) {
		source_file_free(&file->source);
		array_free(&file->lines);
	}
	array_each (code, &annotation->codes) {
		array_each (instruction, &code->instructions)
			free(instruction->text);
		array_free(&code->instructions);
	}
	array_each (origin, &annotation->origins) {
		array_free(&(*origin)->inlined);
		free(*origin);
	}
	array_free(&annotation->notes);
	array_free(&annotation->files);
	array_free(&annotation->codes);
	array_free(&annotation->origins);
	map_free_with_values(&annotation->texts);
}
