// What mprof-report says while it reads: the history of tracked objects, and with --debug every event.
#include <inttypes.h>

#include "base/text.h"
#include "report/runtime/gathering.h"

void remark_on_event(struct runtime *runtime, const struct runtime_event *event)
{
	FILE *out = runtime->request.remarks;
	const struct event_layout *layout = &event_layouts[event->type];
	fprintf(out, "%s at %" PRIu64 " on thread %p", layout->name, event->time,
	        as_pointer(current_thread(runtime)->key));
	const struct {
		const char *name;
		uint64_t value;
	} fields[] = {{"kind", event->kind},     {"generation", event->generation}, {"id", event->id},
	              {"parent", event->parent}, {"domain", event->domain},         {"object", event->object},
	              {"size", event->size},     {"index", event->index},           {"items", event->count}};
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		if (fields[i].value)
			fprintf(out, fields[i].value >> 24 ? ", %s %#" PRIx64 : ", %s %" PRIu64, fields[i].name,
			        fields[i].value);
	bool has_class = event->type == EVENT_ALLOCATION || event->type == EVENT_HEAP_OBJECT;
	char *text =
	    must_strdup(*event->text    ? event->text
	                : event->method ? runtime_method_name(runtime, runtime_method(runtime, event->method))
	                : has_class     ? runtime_class_name(runtime, runtime_class_of_object(runtime, event->id))
	                                : "");
	text_make_printable(text);
	fprintf(out, "%s%s\n", *text ? ": " : "", text);
	free(text);
}

static bool is_tracked(const struct runtime *runtime, uint64_t object)
{
	return map_get(&runtime->gathering->tracked, object, 0);
}

static void end_with_time_and_trace(struct runtime *runtime, uint64_t time, uint32_t trace)
{
	ARRAY(uint32_t) methods = {0};
	fprintf(runtime->request.remarks, " at %.3f secs.\n",
	        (double)saturating_sub(time, runtime->start) / SECOND);
	for (; trace; trace = runtime->traces.items[trace].caller)
		array_push(&methods, runtime->traces.items[trace].method);
	for (size_t i = methods.count; i > 0; i--)
		fprintf(runtime->request.remarks, "\t%s\n", runtime_method_name(runtime, methods.items[i - 1]));
	array_free(&methods);
}

static void remark_on_allocation(struct runtime *runtime, const struct runtime_event *event, uint32_t trace)
{
	const struct runtime_request *request = &runtime->request;
	const char *name = runtime_class_name(runtime, runtime_class_of_object(runtime, event->id));
	if ((request->found_size || request->found_name) && event->size >= request->found_size &&
	    (!request->found_name || strstr(name, request->found_name))) {
		map_put(&runtime->gathering->tracked, event->object, 0, 1);
		runtime->has_tracked = true;
	}
	if (!is_tracked(runtime, event->object))
		return;
	fprintf(request->remarks, "Object %p created (%s, %" PRIu64 " bytes)", as_pointer(event->object), name,
	        event->size);
	end_with_time_and_trace(runtime, event->time, trace);
}

void remark_on_object(struct runtime *runtime, const struct runtime_event *event, uint32_t trace)
{
	FILE *out = runtime->request.remarks;
	const uint64_t *list = event->list;
	if (event->type == EVENT_ALLOCATION) {
		remark_on_allocation(runtime, event, trace);
	} else if (event->type == EVENT_HANDLE_CREATED && is_tracked(runtime, event->object)) {
		fprintf(out, "Object %p referenced from handle %" PRIu64, as_pointer(event->object), event->index);
		end_with_time_and_trace(runtime, event->time, trace);
	}
	for (size_t i = 0; i < event->count && event->type == EVENT_MOVES; i += 2) {
		if (is_tracked(runtime, list[i]))
			fprintf(out, "Object %p moved to %p\n", as_pointer(list[i]), as_pointer(list[i + 1]));
		if (is_tracked(runtime, list[i + 1]))
			fprintf(out, "Object %p moved from %p\n", as_pointer(list[i + 1]), as_pointer(list[i]));
	}
	for (size_t i = 0; i < event->count && event->type == EVENT_HEAP_OBJECT; i += 2)
		if (is_tracked(runtime, list[i + 1]))
			fprintf(out, "Object %p referenced from %p (%s).\n", as_pointer(list[i + 1]),
			        as_pointer(event->object),
			        runtime_class_name(runtime, runtime_class_of_object(runtime, event->id)));
}
