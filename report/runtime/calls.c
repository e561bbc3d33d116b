// Rebuilds each thread's calls from their enter and leave events. A call counts if it begins within the range
// of time, and with the part of it that lies there.
#include "report/runtime/gathering.h"

// No real stack is as deep. A log that only ever enters must not fill the memory.
enum { MOST_OPEN_CALLS = 1 << 20 };

void calls_enter(struct runtime *runtime, const struct runtime_event *event)
{
	struct runtime_thread *thread = current_thread(runtime);
	if (!is_chosen_thread(runtime, thread->key) || thread->calls.count == MOST_OPEN_CALLS)
		return;
	uint32_t method = runtime_method(runtime, event->method);
	bool is_counted = is_in_range(runtime, event->time);
	if (runtime->request.keeps_traces && is_counted)
		trace_tally(runtime, tally_owner(TALLY_METHOD, method), trace_of_event(runtime, event), 1);
	array_reserve(&thread->calls, thread->calls.count + 1);
	thread->calls.items[thread->calls.count++] = (struct call){method, is_counted, event->time};
}

static bool is_recursive(const struct runtime_thread *thread, uint32_t method)
{
	for (size_t i = thread->calls.count; i > 0; i--)
		if (thread->calls.items[i - 1].method == method)
			return thread->calls.items[i - 1].is_counted;
	return false;
}

static inline void end_call(struct runtime *runtime, struct runtime_thread *thread, uint64_t time)
{
	const struct call *call = &thread->calls.items[--thread->calls.count];
	if (!call->is_counted)
		return;
	struct method *method = &runtime->methods.items[call->method];
	uint64_t length = max_u64(saturating_sub(min_u64(time, runtime->to), call->began), call->callee_time);
	method->calls++;
	method->self_time += length - call->callee_time;
	method->callee_time += call->callee_time;
	if (runtime->request.skips_recursion && !is_recursive(thread, call->method))
		method->outermost_time += length;
	if (thread->calls.count)
		thread->calls.items[thread->calls.count - 1].callee_time += length;
}

void calls_leave(struct runtime *runtime, const struct runtime_event *event)
{
	struct runtime_thread *thread = current_thread(runtime);
	size_t depth = thread->calls.count;
	if (LIKELY(depth && runtime->methods.items[thread->calls.items[depth - 1].method].id == event->method))
		end_call(runtime, thread, event->time);
	else if (runtime->request.remarks && is_chosen_thread(runtime, thread->key) &&
	         is_in_range(runtime, event->time))
		fprintf(runtime->request.remarks, "unmatched leave at stack pos: %zu for method %s\n", depth,
		        runtime_method_name(runtime, runtime_method(runtime, event->method)));
}

void calls_finish(struct runtime *runtime)
{
	array_each (thread, &runtime->threads)
		while (thread->calls.count)
			end_call(runtime, thread, thread->last_time);
}
