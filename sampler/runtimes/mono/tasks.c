// Mono's async calls. runtime-hooks/mono/log/waits/tasks.c keeps their table.
#include <stddef.h>

#include "base/text.h"
#include "sampler/runtimes/mono/reader.h"

enum { MOST_CLASS_NAMES = 4096 };

static const char *plain_name(const char *class)
{
	static const char *const names[][2] = {{"DelayPromise", "Task.Delay"},
	                                       {"WhenAllPromise", "Task.WhenAll"},
	                                       {"CompleteOnInvokePromise", "Task.WhenAny"},
	                                       {"TaskNode", "SemaphoreSlim.WaitAsync"},
	                                       {"YieldAwaiter", "Task.Yield"}};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (text_starts_with(class, names[i][0]))
			return names[i][1];
	return class;
}

static const char *name_of_awaited(struct mono_copy *copy, uint64_t address)
{
	char *name = map_get_pointer(&copy->class_names, address, 0), class[100];
	if (name || copy->class_names.count == MOST_CLASS_NAMES)
		return name ? name : "";
	mono_read_text(copy->process, address, class, sizeof class);
	class[strcspn(class, "`")] = 0;
	map_put_pointer(&copy->class_names, address, 0, name = must_strdup(plain_name(class)));
	return name;
}

static bool read_tasks(struct mono_copy *copy)
{
	size_t count = min_u64(copy->summary.task_count, MONO_MOST_TASKS);
	bool is_read = count && mono_read(copy->process, copy->address + offsetof(struct mono_state, tasks),
	                                  array_reserve(&copy->tasks, count), count * sizeof(struct mono_task));
	copy->tasks.count = is_read ? count : 0;
	return is_read;
}

// From 1, or 0 if no async call awaits it.
static uint32_t caller_of(const struct mono_copy *copy, const struct mono_task *task)
{
	uint32_t index = task_index(task->link);
	union task_turn caller = {index < copy->tasks.count ? copy->tasks.items[index].turn : 0};
	return caller.word && task->link == task_link((union task_turn){task->turn}.id, caller) ? index + 1 : 0;
}

void mono_list_tasks(void **state, struct process *process, async_tasks_t *tasks)
{
	struct mono_copy *copy = mono_copy_of(state, process);
	if (!copy || !read_tasks(copy))
		return;
	array_each (task, &copy->tasks) {
		union task_turn turn = {task->turn};
		struct async_task listed = {0};
		if (turn.word)
			listed = (struct async_task){copy->summary.places + turn.place, turn.word, caller_of(copy, task),
			                             .is_running = turn.is_running};
		if (turn.word && turn.is_running)
			listed.runner = mono_thread_with_small_id(process, task->runner);
		else if (turn.word)
			listed.awaited = name_of_awaited(copy, task->awaited);
		array_push(tasks, listed);
	}
}

static bool has_word(const uint64_t *words, size_t count, uint64_t word)
{
	while (count && words[count - 1] != word)
		count--;
	return count;
}

// The index of the call whose Task lies at this address, from 1, or 0.
static uint32_t task_at(const struct mono_copy *copy, uint64_t address)
{
	uint64_t lock_word;
	struct mono_task task;
	uint32_t id = mono_read(copy->process, address + sizeof lock_word, &lock_word, sizeof lock_word)
	                  ? hash_in_lock_word(lock_word)
	                  : 0;
	uint64_t slot = copy->address + offsetof(struct mono_state, tasks) + task_index(id) * sizeof task;
	if (!id || !mono_read(copy->process, slot, &task, sizeof task))
		return 0;
	union task_turn turn = {task.turn};
	return turn.id == id ? task_index(id) + 1 : 0;
}

// What a stack refers to does not move. The frames may also have stale references to other tasks, but only the
// awaited one is set to wake an object that is in these frames too.
struct wait_party mono_find_awaited_task(struct mono_copy *copy, uint64_t low, uint64_t high)
{
	enum { LOWEST_OBJECT = 1 << 20 };
	uint64_t words[256], blocker, vtable, class;
	size_t count = (high - low) / sizeof *words;
	if (!copy->summary.task_count || count > COUNT_OF(words) ||
	    !mono_read(copy->process, low, words, count * sizeof *words))
		return (struct wait_party){0};
	for (size_t i = 0; i < count; i++) {
		bool may_be_object = words[i] >= LOWEST_OBJECT && words[i] % sizeof *words == 0 &&
		                     words[i] - low + sizeof words > 2 * sizeof words && !has_word(words, i, words[i]);
		uint32_t task = may_be_object ? task_at(copy, words[i]) : 0;
		if (task &&
		    mono_read(copy->process, words[i] + copy->summary.continuation_offset, &blocker, sizeof blocker) &&
		    has_word(words, count, blocker) && mono_read(copy->process, blocker, &vtable, sizeof vtable) &&
		    mono_read(copy->process, vtable, &class, sizeof class) && class == copy->summary.blocker_class)
			return party_of_task(copy->process, task - 1);
	}
	return (struct wait_party){0};
}
