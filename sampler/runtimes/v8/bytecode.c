// Finds the function of a bytecode array, which has no pointer to it.
#include "sampler/runtimes/v8/v8.h"
#include "sampler/target/target.h"

#define LISTED_AT_MOST_EVERY (100 * MILLISECOND)
enum { MOST_LISTED = 1 << 16, PAUSE_FOR_EACH_UNIT_OF_LISTING = 50 };

static uint64_t bytecode_of(struct v8 *v8, uint64_t function)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t data = v8_word(v8, function, layout->function_data);
	int64_t type = v8_type(v8, data);
	if (type == layout->code_type)
		return v8_object(v8, data, layout->code_data, layout->bytecode_type);
	return type == layout->bytecode_type ? data : 0;
}

// Returns NULL unless the function has that bytecode now.
static struct site *confirm(struct v8 *v8, uint64_t bytecode, uint64_t function)
{
	uint64_t began = clock_now();
	uint64_t identity = bytecode && bytecode_of(v8, function) == bytecode ? v8_identity_of(v8, function) : 0;
	if (!identity)
		return NULL;
	struct site *site = map_get_pointer(&v8->bytecodes, bytecode, 0);
	if (!site)
		map_put_pointer(&v8->bytecodes, bytecode, 0, site = must_new(struct site));
	if (site->owner != function || site->identity != identity)
		*site = (struct site){function, identity, .known_since = clock_now()};
	site->checked_at = began;
	return site;
}

const struct site *v8_bytecode_site(struct v8 *v8, uint64_t bytecode, uint64_t closure, uint64_t time)
{
	struct site *site = map_get_pointer(&v8->bytecodes, bytecode, 0);
	if (site && site->checked_at < time)
		site = confirm(v8, bytecode, site->owner);
	if (site && site->known_since <= time)
		return site;
	// A closure that leads to the bytecode in its own frame shows that neither has been replaced.
	site = confirm(v8, bytecode, v8_word(v8, closure, v8->layout.closure_function));
	if (site)
		site->known_since = min_u64(site->known_since, time);
	return site;
}

void v8_list_script(struct v8 *v8, uint64_t function)
{
	enum { WEAK = 2 };
	const struct v8_layout *layout = &v8->layout;
	uint64_t began = clock_now(), script = began < v8->next_listing ? 0 : v8_script_of(v8, function);
	if (!script || began - map_get(&v8->listed, script, 0) < LISTED_AT_MOST_EVERY)
		return;
	uint64_t list = v8_word(v8, script, layout->script_functions);
	size_t count = min_u64((uint32_t)v8_word(v8, list, layout->list_length), MOST_LISTED);
	uint64_t *items = must_calloc(count + 1, WORD);
	count = target_read_memory(v8->process->pid, list - 1 + (uint64_t)layout->list_items, items, count * WORD) /
	        WORD;
	for (size_t i = 0; i < count; i++)
		confirm(v8, bytecode_of(v8, items[i] & ~(uint64_t)WEAK), items[i] & ~(uint64_t)WEAK);
	free(items);
	map_put(&v8->listed, script, 0, began);
	v8->next_listing = clock_now() + PAUSE_FOR_EACH_UNIT_OF_LISTING * (clock_now() - began);
}
