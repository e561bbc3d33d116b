#include "unwind/space.h"

#include <search.h>

// Ranges that overlap compare as equal, so a search finds any overlap.
static int by_address(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;
	return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct code_range *find_overlap(const struct space *space, enum layer layer, uint64_t start,
                                       uint64_t end)
{
	struct code_range **node =
	    tfind(&(struct code_range){.start = start, .end = end}, &space->trees[layer], by_address);
	return node ? *node : NULL;
}

static void free_range(void *range)
{
	code_release(((struct code_range *)range)->code);
	free(range);
}

void space_remove(struct space *space, enum layer layer, uint64_t start, uint64_t end)
{
	for (struct code_range *range; start < end && (range = find_overlap(space, layer, start, end));) {
		tdelete(range, &space->trees[layer], by_address);
		free_range(range);
		space->version++;
	}
}

void space_add(struct space *space, const struct code_range *range)
{
	if (range->start >= range->end)
		return;
	enum layer layer = range->code->image ? LAYER_MODULES : LAYER_GENERATED;
	struct code_range *copy = must_memdup(range, sizeof *range);
	code_retain(copy->code);
	space->modules_added += layer == LAYER_MODULES;
	space->has_i386_code |= layer == LAYER_MODULES && range->code->image->is_i386;
	for (enum layer replaced = LAYER_GENERATED; replaced <= layer; replaced++)
		space_remove(space, replaced, range->start, range->end);
	if (layer == LAYER_GENERATED && find_overlap(space, LAYER_MODULES, range->start, range->end))
		space->version++;
	if (!tsearch(copy, &space->trees[layer], by_address))
		free_range(copy);
}

const struct code_range *space_find(const struct space *space, uint64_t address)
{
	const struct code_range *range = find_overlap(space, LAYER_GENERATED, address, address + 1);
	return range ? range : find_overlap(space, LAYER_MODULES, address, address + 1);
}

uint64_t space_function_at(const struct space *space, uint64_t address)
{
	const struct code_range *range = space_find(space, address);
	uint64_t start;
	return range && code_function_start(range->code, address - range->bias, &start) ? start + range->bias : 0;
}

int64_t space_sp_to_fp(const struct space *space, uint64_t pc, bool is_return_address)
{
	const struct code_range *range = space_find(space, pc - is_return_address);
	return range ? code_sp_to_fp(range->code, pc - range->bias, is_return_address) : UNKNOWN_DISTANCE;
}

bool space_has_generated(const struct space *space, uint64_t start, uint64_t end)
{
	return find_overlap(space, LAYER_GENERATED, start, end) != NULL;
}

struct visitor {
	void (*visit)(const struct code_range *, void *);
	void *context;
};

static void visit_node(const void *node, VISIT stage, void *context)
{
	const struct visitor *visitor = context;
	if (stage == postorder || stage == leaf)
		visitor->visit(*(struct code_range *const *)node, visitor->context);
}

void space_each_module(const struct space *space, void (*visit)(const struct code_range *, void *),
                       void *context)
{
	twalk_r(space->trees[LAYER_MODULES], visit_node, &(struct visitor){visit, context});
}

static void copy_range(const struct code_range *range, void *to)
{
	space_add(to, range);
}

void space_copy(struct space *to, const struct space *from)
{
	// Modules go first, since adding one removes the generated code within it, such as an AOT image's methods.
	for (int layer = LAYER_MODULES; layer >= LAYER_GENERATED; layer--)
		twalk_r(from->trees[layer], visit_node, &(struct visitor){copy_range, to});
}

void space_clear(struct space *space)
{
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		tdestroy(space->trees[layer], free_range);
		space->trees[layer] = NULL;
	}
	space->has_i386_code = false;
	space->version++;
}
