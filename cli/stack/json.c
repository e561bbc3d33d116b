// A snapshot as JSON. docs/commands.md lists the keys.
#include "report/text/json.h"

#include <inttypes.h>

#include "cli/stack/listing.h"
#include "report/waits/parties.h"

static const char *or_null(const char *text)
{
	return text && *text ? text : NULL;
}

static json_t *count_or_null(uint64_t count)
{
	return count ? json_count(count) : json_null();
}

// Many readers of JSON lose the low bits of a large number.
static json_t *json_of_address(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

static json_t *json_of_frame(const struct profile *profile, const struct profile_frame *frame)
{
	const struct function *function = &profile->functions.items[frame->function];
	return json_pack("{s:s, s:s?, s:o, s:s?, s:o, s:b, s:b}", "function", function->name, "module",
	                 or_null(function->module), "offset",
	                 function->kind == FUNCTION_MARKER ? json_null() : json_of_address(frame->address), "file",
	                 profile->modules.items[frame->line.file].path, "line", count_or_null(frame->line.number),
	                 "inlined", frame->inlined_into != 0, "managed", function->kind == FUNCTION_MANAGED);
}

static json_t *json_of_party(const struct listing *listing, const struct wait_party *party)
{
	static const char *const relations[RELATION_COUNT] = {NULL, "holder", "waker", "peer", "awaited"};
	const struct listed_thread *thread = listing_find(listing, party);
	if (!party->relation)
		return json_null();
	const char *name = *party->name || party->pid == listing->pid
	                       ? party->name
	                       : listing_process_name(listing->profile, party->pid);
	return json_pack("{s:s?, s:o, s:o, s:s?}", "relation", relations[party->relation], "pid",
	                 json_count(party->pid), "tid", count_or_null(party->tid), "name",
	                 or_null(thread ? thread->name : name));
}

static json_t *json_of_wait(const struct listing *listing, const struct log_wait *wait)
{
	if (!wait || wait->kind != WAIT_SYSTEM_CALL)
		return json_null();
	char *object = describe_object(wait);
	json_t *result =
	    json_pack("{s:s, s:s, s:b, s:s, s:s, s:o}", "call", wait->call, "kind", wait_objects[wait->object].key,
	              "is_lock", wait_objects[wait->object].is_lock, "name", wait->name, "object", object, "other",
	              json_of_party(listing, &wait->other));
	free(object);
	return result;
}

static json_t *json_of_thread(const struct listing *listing, const struct listed_thread *thread)
{
	static const char *const ends[] = {"whole", "truncated", "incomplete"};
	frames_t frames = {0};
	json_t *list = json_array();
	enum stack_end end = listing_frames(listing, thread, &frames);
	array_each (frame, &frames)
		json_array_append_new(list, json_of_frame(listing->profile, *frame));
	array_free(&frames);
	if (is_task_tid(thread->tid))
		return json_pack("{s:s, s:s, s:b, s:s, s:o}", "name", thread->name, "reason",
		                 *thread->wait->call ? thread->wait->call : "await", "idle", thread->is_idle, "stack",
		                 ends[end], "frames", list);
	return json_pack("{s:o, s:o, s:s?, s:s, s:o, s:b, s:s, s:s?, s:o}", "tid", json_count(thread->tid), "pid",
	                 json_count(thread->pid), "name", or_null(thread->name), "state",
	                 thread->is_stopped ? "stopped" : state_names[thread->state], "wait",
	                 json_of_wait(listing, thread->wait), "has_run_since", thread->has_run_since, "stack",
	                 thread->why_no_stack ? "none" : ends[end], "why_no_stack", thread->why_no_stack, "frames",
	                 list);
}

static json_t *json_of_crash(const struct listing *listing)
{
	const struct core_signal *signal = listing->signal;
	if (!signal)
		return json_null();
	return json_pack("{s:o, s:i, s:s, s:s?, s:o, s:o}", "tid", json_count(signal->tid), "signal",
	                 signal->number, "name", signal_name(listing->profile, signal->number), "cause",
	                 or_null(signal_cause(listing)), "address",
	                 signal_has_address(signal) ? json_of_address(signal->address) : json_null(), "sender",
	                 count_or_null(signal_was_sent(signal) ? signal->sender : 0));
}

void print_listing_as_json(const struct listing *listing, FILE *out)
{
	const struct profile *profile = listing->profile;
	json_t *threads = json_array(), *outside = json_array(), *tasks = json_array(), *deadlocks = json_array(),
	       *notes = json_array();
	array_each (thread, &listing->threads)
		json_array_append_new(is_task_tid(thread->tid) ? tasks
		                      : thread->is_outside     ? outside
		                                               : threads,
		                      json_of_thread(listing, thread));
	array_each (stuck, &profile->deadlocked) {
		if (stuck->deadlock > json_array_size(deadlocks))
			json_array_append_new(deadlocks, json_array());
		json_array_append_new(json_array_get(deadlocks, stuck->deadlock - 1),
		                      json_count(profile->threads.items[stuck->thread].tid));
	}
	array_each (note, &profile->notes)
		json_array_append_new(notes, json_string(*note));
	print_json(out,
	           json_pack("{s:o, s:s, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o}", "pid", json_count(listing->pid),
	                     "name", listing->name, "command", profile->command, "core", listing->core_path,
	                     "crash", json_of_crash(listing), "deadlocks", deadlocks, "notes", notes, "threads",
	                     threads, "outside_threads", outside, "tasks", tasks),
	           JSON_INDENT(1));
}
