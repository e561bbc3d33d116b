#include "sampler/names/hot_code.h"

#include <inttypes.h>

#include "unwind/arch/branches.h"
#include "unwind/cfi/cfi.h"
#include "unwind/flow/flow.h"
#include "unwind/runtime.h"
#include "unwind/symbols/symbols.h"

enum {
	// A piece needs a sample for each so many of its own bytes, and for each so many that the log has already.
	OWN_BYTES_PER_SAMPLE = 4 << 10,
	LOGGED_BYTES_PER_SAMPLE = 32 << 10,
	MOST_LOGGED = 8 << 20,
	MOST_TARGETS = 4096,
};

static bool is_due(const struct hot_code *hot, const struct code_piece *piece)
{
	return !piece->is_done && hot->logged_size < MOST_LOGGED &&
	       piece->samples > piece->size / OWN_BYTES_PER_SAMPLE + hot->logged_size / LOGGED_BYTES_PER_SAMPLE;
}

bool hot_code_add_frame(struct hot_code *hot, uint32_t frame, const struct code *code, uint64_t start,
                        uint64_t size)
{
	if (!log_holds_code(hot->log))
		return false;
	uint32_t index = array_intern_index(&hot->pieces, &hot->index, code->serial, start, {start, size});
	hot->pieces.items[index].samples += (uint32_t)map_get(&hot->early_samples, frame, 0);
	map_remove(&hot->early_samples, frame, 0);
	log_set_code_of_frame(hot->log, frame, hot->forgotten + index + 1);
	return is_due(hot, &hot->pieces.items[index]);
}

bool hot_code_count_sample(struct hot_code *hot, uint32_t frame)
{
	uint32_t id = log_code_of_frame(hot->log, frame);
	if (!id) {
		map_put(&hot->early_samples, frame, 0, map_get(&hot->early_samples, frame, 0) + 1);
		return false;
	}
	struct code_piece *piece = &hot->pieces.items[id - hot->forgotten - 1];
	piece->samples++;
	return is_due(hot, piece);
}

static uint64_t size_without_symbol(struct image *image, uint64_t start)
{
	uint64_t end = cfi_next_function(image, start);
	return (end > start ? end : flow_end_of_function(image, start, start + LARGEST_LOGGED_CODE)) - start;
}

// NULL if nothing has a name there.
static char *label_of(struct code *code, uint64_t offset)
{
	if (!code->image)
		return offset ? must_format("%s+0x%" PRIx64, code->name, offset) : must_strdup(code->name);
	if (runtime_of_address(code->image, offset)->name) {
		struct code_name name = code_name(code, offset);
		char *label = offset == name.start ? must_strdup(name.text)
		                                   : must_format("%s+0x%" PRIx64, name.text, offset - name.start);
		free(name.text);
		return label;
	}
	const struct symbol *symbol = symbols_find(code->image, offset);
	return symbol ? symbol_label(symbol, offset) : NULL;
}

static char *label_of_target(const struct code_site *site, struct branch branch)
{
	struct image *image = site->code->image;
	if (branch.kind == BRANCH_THROUGH_SLOT)
		return image ? symbols_label_slot(image, branch.target) : NULL;
	if (image)
		return label_of(site->code, branch.target);
	const struct code_range *range = space_find(site->space, branch.target);
	return range ? label_of(range->code, branch.target - range->bias) : NULL;
}

// On x86 it tries every byte, which is quicker than decoding. A false branch only names an address in vain.
static void name_targets(struct hot_code *hot, const struct log_code *code, const struct code_site *site,
                         struct kept_code *kept)
{
	struct map seen = {0};
	for (size_t at = 0; at < code->size && seen.count < MOST_TARGETS;
	     at += code->machine == EM_AARCH64 ? 4 : 1) {
		struct branch branch =
		    far_branch_at(code->machine, code->bytes + at, code->size - at, code->address + at);
		if (branch.kind == BRANCH_NONE || branch.target - code->address < code->size ||
		    map_get(&seen, branch.target, 0))
			continue;
		map_put(&seen, branch.target, 0, 1);
		uint64_t start;
		char *label = label_of_target(site, branch);
		if (label) {
			log_code_target(hot->log, kept->id, branch.target, label);
			hot->logged_size += strlen(label);
		} else if (site->code->image && cfi_function_start(site->code->image, branch.target, &start) &&
		           start == branch.target) {
			array_push(&kept->unnamed, {branch.target});
		}
		free(label);
	}
	map_free(&seen);
}

struct kept_code hot_code_keep(struct hot_code *hot, uint32_t frame, const struct code_site *site)
{
	uint32_t id = log_code_of_frame(hot->log, frame);
	struct code_piece *piece = &hot->pieces.items[id - hot->forgotten - 1];
	struct image *image = site->code->image;
	piece->is_done = true;
	size_t size = min_u64(piece->size || !image ? piece->size : size_without_symbol(image, piece->start),
	                      LARGEST_LOGGED_CODE);
	struct log_code code = {(image ? image->is_i386 : site->is_i386) ? EM_386 : NATIVE_ELF_MACHINE,
	                        piece->start, image ? piece->start : site->address};
	uint8_t *copy = NULL;
	if (image) {
		code.bytes = copy = must_calloc(size + 1, 1);
		code.size = image_read(image, piece->start, copy, size);
	} else {
		code_fetch_bytes(site->code);
		code.bytes = site->code->bytes;
		code.size = min_u64(size, site->code->known_size);
	}
	struct kept_code kept = {code.size ? id : 0, piece->start, code.size};
	if (kept.id) {
		log_code(hot->log, id, &code);
		hot->logged_size += code.size;
		name_targets(hot, &code, site, &kept);
	}
	free(copy);
	return kept;
}

void kept_code_free(struct kept_code *kept)
{
	array_each (target, &kept->unnamed)
		free(target->name);
	array_free(&kept->unnamed);
}

void hot_code_forget(struct hot_code *hot)
{
	hot->forgotten += (uint32_t)hot->pieces.count;
	hot->logged_size = 0;
	array_free(&hot->pieces);
	map_free(&hot->index);
	map_free(&hot->early_samples);
}
