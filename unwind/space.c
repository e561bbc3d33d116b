#include "unwind/space.h"

#include <search.h>

// Regions that overlap compare as equal, so a search finds any overlap.
static int by_address(const void *left, const void *right)
{
	const struct region *a = left, *b = right;
	return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct region *find_overlap(const struct space *space, enum layer layer, uint64_t start, uint64_t end)
{
	struct region **node =
	    tfind(&(struct region){.start = start, .end = end}, &space->trees[layer], by_address);
	return node ? *node : NULL;
}

static void free_region(void *region)
{
	code_release(((struct region *)region)->code);
	free(region);
}

void space_remove(struct space *space, enum layer layer, uint64_t start, uint64_t end)
{
	for (struct region *region; start < end && (region = find_overlap(space, layer, start, end));) {
		tdelete(region, &space->trees[layer], by_address);
		free_region(region);
		space->version++;
	}
}

void space_add(struct space *space, const struct region *region)
{
	if (region->start >= region->end)
		return;
	enum layer layer = region->code->image ? LAYER_MODULES : LAYER_GENERATED;
	struct region *copy = must_memdup(region, sizeof *region);
	code_retain(copy->code);
	for (enum layer replaced = LAYER_GENERATED; replaced <= layer; replaced++)
		space_remove(space, replaced, region->start, region->end);
	if (layer == LAYER_GENERATED && find_overlap(space, LAYER_MODULES, region->start, region->end))
		space->version++;
	if (!tsearch(copy, &space->trees[layer], by_address))
		free_region(copy);
}

const struct region *space_find(const struct space *space, uint64_t address)
{
	const struct region *region = find_overlap(space, LAYER_GENERATED, address, address + 1);
	return region ? region : find_overlap(space, LAYER_MODULES, address, address + 1);
}

bool space_has_generated(const struct space *space, uint64_t start, uint64_t end)
{
	return find_overlap(space, LAYER_GENERATED, start, end) != NULL;
}

struct visitor {
	void (*visit)(const struct region *, void *);
	void *context;
};

static void visit_node(const void *node, VISIT stage, void *context)
{
	const struct visitor *visitor = context;
	if (stage == postorder || stage == leaf)
		visitor->visit(*(struct region *const *)node, visitor->context);
}

void space_each_module(const struct space *space, void (*visit)(const struct region *, void *), void *context)
{
	twalk_r(space->trees[LAYER_MODULES], visit_node, &(struct visitor){visit, context});
}

static void copy_region(const struct region *region, void *to)
{
	space_add(to, region);
}

void space_copy(struct space *to, const struct space *from)
{
	// Modules go first, since adding one removes the generated code within it, such as an AOT image's methods.
	for (int layer = LAYER_MODULES; layer >= LAYER_GENERATED; layer--)
		twalk_r(from->trees[layer], visit_node, &(struct visitor){copy_region, to});
}

void space_clear(struct space *space)
{
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		tdestroy(space->trees[layer], free_region);
		space->trees[layer] = NULL;
	}
	space->version++;
}
