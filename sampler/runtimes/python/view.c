// Reads objects a word at a time. They lie close together, so their pages are copied once.
#include "sampler/runtimes/python/python.h"

enum { PAGES_OF_FRESH_VIEW = 16, MOST_TYPES = 1 << 14, MOST_BASES = 8 };

struct python_view *python_view_begin(struct python_view *view, struct python *python, struct thread *thread,
                                      size_t page_count)
{
	if (!view->pages)
		*view = (struct python_view){python, NULL, page_count, must_calloc(page_count, sizeof(uint64_t)),
		                             must_calloc(page_count, SCRIPT_PAGE)};
	memset(view->addresses, 0, page_count * sizeof *view->addresses);
	view->thread = thread;
	return view;
}

struct python_view *python_fresh_view(struct python *python, struct thread *thread)
{
	return python_view_begin(&python->view, python, thread, PAGES_OF_FRESH_VIEW);
}

void python_view_free(struct python_view *view)
{
	free(view->addresses);
	free(view->pages);
}

uint64_t python_number(struct python_view *view, uint64_t address, size_t size)
{
	uint64_t page = address - address % SCRIPT_PAGE, number = 0;
	size_t slot = page / SCRIPT_PAGE % view->page_count;
	uint8_t *copy = view->pages + slot * SCRIPT_PAGE;
	if (!page || address % size)
		return 0;
	if (view->addresses[slot] != page)
		view->addresses[slot] = thread_read_memory(view->thread, page, copy, SCRIPT_PAGE) ? page : 0;
	if (view->addresses[slot])
		memcpy(&number, copy + address % SCRIPT_PAGE, size);
	return number;
}

uint64_t python_word(struct python_view *view, uint64_t address)
{
	return python_number(view, address, sizeof(uint64_t));
}

bool python_has_text(struct python_view *view, uint64_t address, const char *text)
{
	while (*text && python_number(view, address++, 1) == (uint8_t)*text)
		text++;
	return !*text;
}

// Most of these types have no symbol, so their names tell.
static enum python_kind kind_of_type(struct python_view *view, uint64_t type)
{
	static const struct {
		const char *name;
		enum python_kind kind;
	} kinds[] = {{"dict", KIND_DICT},
	             {"list", KIND_LIST},
	             {"set", KIND_SET},
	             {"module", KIND_MODULE},
	             {"weakref", KIND_WEAK_REFERENCE},
	             {"weakref.ReferenceType", KIND_WEAK_REFERENCE},
	             {"_DummyThread", KIND_FOREIGN_THREAD},
	             {"coroutine", KIND_COROUTINE},
	             {"async_generator", KIND_COROUTINE},
	             {"generator", KIND_GENERATOR},
	             {"coroutine_wrapper", KIND_WRAPPER},
	             {"async_generator_asend", KIND_WRAPPER},
	             {"_asyncio.Task", KIND_TASK},
	             {"_GatheringFuture", KIND_GATHERING}};
	const struct python_layout *layout = &view->python->layout;
	for (size_t depth = 0; type && depth < MOST_BASES; depth++) {
		uint64_t name = python_word(view, type + layout->class.name);
		for (size_t i = 0; i < COUNT_OF(kinds); i++)
			if (python_has_text(view, name, kinds[i].name) &&
			    !python_number(view, name + strlen(kinds[i].name), 1))
				return kinds[i].kind;
		type = python_word(view, type + layout->class.base);
	}
	return KIND_OTHER;
}

enum python_kind python_kind_of(struct python_view *view, uint64_t object)
{
	struct map *kinds = &view->python->object_kinds;
	uint64_t type = python_word(view, object + view->python->layout.type);
	if (!type)
		return KIND_OTHER;
	enum python_kind kind = (enum python_kind)map_get(kinds, type, 0);
	if (kind)
		return kind;
	if (kinds->count >= MOST_TYPES)
		map_free(kinds);
	map_put(kinds, type, 0, kind = kind_of_type(view, type));
	return kind;
}

uint64_t python_main_interpreter(struct python_view *view)
{
	const struct python *python = view->python;
	return python_word(view,
	                   python->runtime + python->layout.interpreters + python->layout.main_after_interpreters);
}

struct thread *python_any_thread(struct process *process)
{
	struct thread *main = map_get_pointer(&process->threads, (uint32_t)process->pid, 0);
	if (!main)
		map_each (entry, &process->threads)
			return (struct thread *)entry->value;
	return main;
}
