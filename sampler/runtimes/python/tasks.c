// asyncio's tasks, for sampler/sources/awaits.
//
// The event loop runs on while they are read, so a chain of awaits counts only once two readings agree. A
// listing reads only so many, in turn, and leaves the others as they were.
#include "sampler/runtimes/python/python.h"

enum {
	TASKS_IN_LISTING = 2048,
	MOST_TASKS = 1 << 14,
	MOST_THREAD_STATES = 1 << 12,
	MOST_READINGS = 4,
	PAGES_OF_LISTING = 512
};

struct task {
	uint64_t address;   // 0 if the position is unused
	uint64_t listed_in; // the number of the listing
	uint64_t shown_at;  // the value of `next` by which the task that awaits it has been read too
	uint64_t chain_key, outermost_code;
	bool is_running, has_future;
	ARRAY(uint64_t) places;
	// The task that awaits it. That holds while both are as they were, since addresses are soon used again.
	struct {
		uint32_t position; // from 1
		uint64_t chain_key, awaited_code;
	} caller;
};

struct python_tasks {
	ARRAY(struct task) list;
	struct map positions; // by address, from 1
	python_objects_t found, awaited;
	struct python_view view; // of one listing
	uint64_t listings;
	uint64_t next; // counts the positions that have been read
};

// Up to 3.13, they are in a WeakSet.
static void find_in_set(struct python_view *view, uint64_t globals, python_objects_t *found)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t set = python_dict_item(view, globals, layout->minor < 12 ? "_all_tasks" : "_scheduled_tasks");
	python_add_members(view, python_attribute(view, set, "data"), found, MOST_TASKS);
	array_each (each, found)
		*each = python_kind_of(view, *each) == KIND_WEAK_REFERENCE ? python_word(view, *each + layout->referent)
		                                                           : 0;
}

// From 3.14, each thread has a circular list. One that changes as it is read is cut short.
static void find_in_threads(struct python_view *view, python_objects_t *found)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t state = python_word(view, python_main_interpreter(view) + layout->threads);
	for (size_t i = 0; state && i < MOST_THREAD_STATES;
	     i++, state = python_word(view, state + layout->next_thread)) {
		uint64_t head = state + layout->thread_size + layout->task.list, previous = head;
		for (uint64_t node = python_word(view, head); node != head && found->count < MOST_TASKS;
		     node = python_word(view, node)) {
			if (python_word(view, node + sizeof node) != previous)
				break;
			array_push(found, node - layout->task.node);
			previous = node;
		}
	}
}

static struct task *task_at(const struct python_tasks *tasks, uint64_t address)
{
	uint64_t position = address ? map_get(&tasks->positions, address, 0) : 0;
	return position ? &tasks->list.items[position - 1] : NULL;
}

// A task that is not found keeps its position for as long as it has a chain, since the search can miss it.
static void update_positions(struct python_tasks *tasks)
{
	array_each (address, &tasks->found) {
		struct task *task = task_at(tasks, *address);
		if (task)
			task->listed_in = tasks->listings;
	}
	size_t unused = 0;
	array_each (task, &tasks->list)
		if (task->address && task->listed_in != tasks->listings && !task->places.count) {
			map_remove(&tasks->positions, task->address, 0);
			*task = (struct task){.places = task->places};
		}
	array_each (address, &tasks->found) {
		while (unused < tasks->list.count && tasks->list.items[unused].address)
			unused++;
		if (!*address || task_at(tasks, *address) || unused == MOST_TASKS)
			continue;
		if (unused == tasks->list.count)
			array_push(&tasks->list, {0});
		tasks->list.items[unused].address = *address;
		map_put(&tasks->positions, *address, 0, unused + 1);
	}
}

static uint64_t read_chain(struct python_view *view, uint64_t task, struct await_chain *chain)
{
	python_read_chain(view, task, chain);
	return map_key_of_bytes(chain, await_chain_size(chain), 0).key;
}

static void name_calls(struct python *python, struct thread *thread, struct task *task,
                       const struct await_chain *chain)
{
	task->places.count = 0;
	for (size_t i = chain->count; i > 0; i--) {
		uint64_t place =
		    python_place_of(python, thread, chain->calls[i - 1].code, chain->calls[i - 1].instruction);
		if (!place) {
			task->places.count = task->chain_key = 0;
			return;
		}
		array_push(&task->places, place);
	}
	task->outermost_code = chain->count ? chain->calls[0].code : 0;
	task->is_running = chain->is_running;
	task->has_future = chain->future;
}

static uint32_t caller_of(const struct python_tasks *tasks, const struct task *task)
{
	const struct task *caller = task->caller.position ? &tasks->list.items[task->caller.position - 1] : NULL;
	return caller && caller->places.count && caller->chain_key == task->caller.chain_key &&
	               task->outermost_code == task->caller.awaited_code
	           ? task->caller.position
	           : 0;
}

static void link_awaited(struct python_view *view, const struct task *task, const struct await_chain *chain)
{
	struct python_tasks *tasks = view->python->tasks;
	const struct scripts *scripts = &view->thread->process->collector->scripts;
	uint32_t function = (uint32_t)((task->places.items[0] ^ SCRIPT_PLACE_TAG) >> SCRIPT_LINE_BITS);
	struct await_chain inner;
	tasks->awaited.count = 0;
	python_add_awaited(view, chain, scripts->functions.items[function - 1].name, &tasks->awaited, MOST_TASKS);
	array_each (address, &tasks->awaited) {
		struct task *awaited = task_at(tasks, *address);
		if (!awaited || awaited == task || caller_of(tasks, awaited))
			continue;
		python_read_chain(view, *address, &inner);
		awaited->caller = (typeof(awaited->caller)){(uint32_t)(task - tasks->list.items) + 1, task->chain_key,
		                                            inner.count ? inner.calls[0].code : 0};
	}
}

static void read_task(struct python *python, struct thread *thread, struct task *task)
{
	struct python_view *view = &python->tasks->view;
	struct await_chain chain;
	uint64_t key = read_chain(view, task->address, &chain), before = task->chain_key;
	for (int readings = 1; key != before && readings < MOST_READINGS; readings++) {
		before = key;
		view = python_fresh_view(python, thread);
		key = read_chain(view, task->address, &chain);
	}
	// One that changes so fast is running.
	if (key != before && chain.count) {
		chain = (struct await_chain){1, .is_running = true, .calls = {{chain.calls[0].code}}};
		key = 0;
	}
	if (!key || key != task->chain_key) {
		task->chain_key = key;
		name_calls(python, thread, task, &chain);
	}
	if (task->places.count)
		link_awaited(view, task, &chain);
}

static void refresh(struct python *python, struct thread *thread, uint64_t globals)
{
	struct python_tasks *tasks = python->tasks;
	struct python_view *view = python_view_begin(&tasks->view, python, thread, PAGES_OF_LISTING);
	tasks->listings++;
	tasks->found.count = 0;
	if (python->layout.task.list)
		find_in_threads(view, &tasks->found);
	else
		find_in_set(view, globals, &tasks->found);
	update_positions(tasks);
	array_each (task, &tasks->list)
		if (task->address && !task->shown_at)
			task->shown_at = tasks->next + tasks->list.count;
	python->now = clock_now();
	for (size_t i = 0; i < min_u64(tasks->list.count, TASKS_IN_LISTING); i++) {
		struct task *task = &tasks->list.items[tasks->next++ % tasks->list.count];
		if (task->address)
			read_task(python, thread, task);
	}
}

void python_list_tasks(void **state, struct process *process, async_tasks_t *list)
{
	struct python *python = *state;
	struct thread *thread = python ? python_any_thread(process) : NULL;
	uint64_t globals =
	    thread ? python_module_globals(python_fresh_view(python, thread), &python->asyncio, "asyncio.tasks")
	           : 0;
	if (!globals || clock_now() < python->tasks_due)
		return;
	struct python_tasks *tasks = python->tasks = python->tasks ? python->tasks : must_new(struct python_tasks);
	refresh(python, thread, globals);
	// Many a program imports asyncio and never uses it.
	if (!tasks->list.count)
		python->tasks_due = python->now + DRAIN_INTERVAL;
	array_each (task, &tasks->list) {
		struct async_task listed = {0};
		if (task->places.count && tasks->next >= task->shown_at)
			listed = (struct async_task){task->places.items[0],
			                             task->address + task->is_running + (task->has_future ? 2 : 0),
			                             caller_of(tasks, task),
			                             task->is_running,
			                             NULL,
			                             task->has_future ? "a future" : "its turn in the event loop",
			                             task->places.items + 1,
			                             (uint32_t)task->places.count - 1,
			                             .has_script_places = true};
		array_push(list, listed);
	}
}

void python_free_tasks(struct python_tasks *tasks)
{
	if (!tasks)
		return;
	array_each (task, &tasks->list)
		array_free(&task->places);
	array_free(&tasks->list);
	array_free(&tasks->found);
	array_free(&tasks->awaited);
	map_free(&tasks->positions);
	python_view_free(&tasks->view);
	free(tasks);
}
