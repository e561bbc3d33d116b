#include "report/waits/json.h"

#include "report/waits/parties.h"

static json_t *json_of_stack(const struct profile *profile, uint32_t node)
{
	ARRAY(uint32_t) path = {0};
	json_t *stack = json_array();
	for (; node; node = profile->nodes.items[node].caller)
		array_push(&path, profile->nodes.items[node].function);
	while (path.count)
		json_array_append_new(stack, json_string(profile->functions.items[path.items[--path.count]].name));
	array_free(&path);
	return stack;
}

static void set_thread(json_t *object, const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	json_object_update_new(object,
	                       json_pack("{s:s, s:o, s:o}", "thread", thread->name, "tid", json_count(thread->tid),
	                                 "pid", json_count(profile->processes.items[thread->process].pid)));
}

static void set_wait(json_t *object, const struct log_wait *wait, const char *description)
{
	json_object_update_new(object,
	                       json_pack("{s:s, s:s, s:s, s:b, s:b, s:s, s:s}", "wait", format_wait(wait).text,
	                                 "call", wait->call, "kind", wait_objects[wait->object].key, "is_lock",
	                                 wait_objects[wait->object].is_lock, "has_timeout", wait->has_timeout,
	                                 "name", wait->name, "object", description));
}

// NOLINTNEXTLINE(misc-no-recursion): a chain of causes is short
static json_t *json_of_entry(const struct profile *profile, const struct wait_entry *entry, uint64_t least)
{
	static const char *const relations[RELATION_COUNT] = {NULL, "holder", "waker", "peer", "awaited"};
	json_t *object =
	    json_pack("{s:o, s:s?, s:s*, s:o}", "time", json_count(entry->time), "who", entry->who, "relation",
	              relations[entry->party.relation], "threads", json_count(entry->thread_count));
	if (entry->thread_count)
		set_thread(object, profile, entry->thread);
	else if (entry->party.relation)
		json_object_set_new(object, "pid", json_count(entry->party.pid));
	if (!entry->has_state)
		return object;
	json_t *callers = json_array();
	for (size_t i = 0; i < CALLERS_SHOWN && entry->callers.functions[i]; i++)
		json_array_append_new(callers, json_string(profile->functions.items[entry->callers.functions[i]].name));
	json_object_update_new(object, json_pack("{s:s, s:o, s:o}", "state", state_names[entry->state], "callers",
	                                         callers, "stack", json_of_stack(profile, entry->node)));
	if (entry->state != STATE_BLOCKED) {
		json_object_set_new(object, "runnable", json_count(entry->runnable));
		return object;
	}
	set_wait(object, &profile->waits.items[entry->wait], entry->object);
	json_t *causes = json_array();
	array_each (cause, &entry->causes)
		if (cause->time >= least)
			json_array_append_new(causes, json_of_entry(profile, cause, least));
	json_object_set_new(object, "causes", causes);
	return object;
}

json_t *json_of_waits(const struct profile *profile, const struct wait_entry *all, size_t most,
                      uint64_t smallest_part)
{
	json_t *list = json_array();
	size_t listed[WAIT_IS_ASLEEP + 1] = {0};
	array_each (entry, &all->causes) {
		if (listed[entry->class]++ >= most)
			continue;
		json_t *object = json_of_entry(profile, entry, entry->time / smallest_part);
		json_object_set_new(object, "idle", json_boolean(entry->class != WAIT_IS_REAL));
		json_array_append_new(list, object);
	}
	return list;
}

json_t *json_of_deadlocks(const struct profile *profile)
{
	json_t *list = json_array();
	party_index_t parties = party_index_of(profile);
	array_each (stuck, &profile->deadlocked) {
		if (stuck->deadlock > json_array_size(list))
			json_array_append_new(list, json_array());
		const struct log_wait *wait = &profile->waits.items[stuck->wait];
		char *who = describe_thread(profile, stuck->thread),
		     *other = describe_party(profile, &parties, &wait->other), *description = describe_object(wait);
		json_t *object = json_pack("{s:o, s:s, s:s, s:o}", "time", json_count(stuck->time), "who", who,
		                           "waits_for", other, "stack", json_of_stack(profile, stuck->node));
		set_thread(object, profile, stuck->thread);
		set_wait(object, wait, description);
		json_array_append_new(json_array_get(list, stuck->deadlock - 1), object);
		free(who);
		free(other);
		free(description);
	}
	array_free(&parties);
	return list;
}
