// Finishes the stacks of events, which have managed frames only.
#include "sampler/sources/runtime_events/tracing.h"
#include "unwind/runtime.h"

static uint64_t method_at(struct tracing *tracing, const struct code_range *range, uint64_t address)
{
	if (!range->code->image ||
	    !runtime_of_address(range->code->image, address - range->bias)->has_managed_symbols)
		return range->code->method;
	// A precompiled method that only its neighbours call is never reported.
	struct code_name name = code_name(range->code, address - range->bias);
	uint64_t method = name.lacks_symbol ? 0 : tracing_made_up_method(tracing, name.text);
	tracing->has_made_up_methods |= method != 0;
	free(name.text);
	return method;
}

void tracing_claim_made_up_method(struct tracing *tracing, uint64_t runtime_id, uint64_t start)
{
	const struct code_range *range =
	    tracing->has_made_up_methods ? space_find(&tracing->process->space, start) : NULL;
	if (!range || !range->code->image)
		return;
	struct code_name name = code_name(range->code, start - range->bias);
	tracing_alias_method(tracing, runtime_id, name.text);
	free(name.text);
}

struct listing {
	uint64_t *methods;
	size_t count, most;
	const char *marker; // for the root, or NULL
};

// Returns false if the list is full.
static bool add_method(struct listing *listing, uint64_t method)
{
	if (method && listing->count == listing->most)
		listing->marker = MARKER_TRUNCATED;
	else if (method)
		listing->methods[listing->count++] = method;
	return !listing->marker;
}

static void walk_complex_frames(struct tracing *tracing, struct listing *listing,
                                const struct frame_registers *frame, const struct stack_memory *memory)
{
	struct process *process = tracing->process;
	struct collector *collector = process->collector;
	struct registers registers = {0};
	set_frame_registers(&registers, *frame, true);
	size_t most = memory->parts[0].size / WORD + 2, before = listing->count;
	struct walk walk = {array_reserve(&collector->frames, most), most, .starts_at_call = true};
	walk_stack(&walk, &process->space, &process->rules, &registers, memory);
	for (size_t i = 0; i < walk.count; i++) {
		const struct code_range *range = space_find(&process->space, walk.frames[i].address);
		if (range && !add_method(listing, method_at(tracing, range, walk.frames[i].address)))
			return;
	}
	if (walk.end != WALK_WHOLE)
		listing->marker = MARKER_INCOMPLETE;
	else if (listing->count == before)
		quick_table_add_root(frame);
}

static void walk_rest(struct tracing *tracing, struct listing *listing, const struct stack_rest *rest)
{
	struct process *process = tracing->process;
	const struct stack_memory memory = {{{rest->from.sp, rest->size, rest->bytes}}};
	for (struct frame_registers frame = rest->from;;) {
		const struct code_range *range = space_find(&process->space, frame.pc - 1);
		struct rule rule = range ? code_rule(range->code, frame.pc - range->bias, true) : (struct rule){0};
		bool is_simple = (rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP) && rule_return_offset(rule) &&
		                 !rule.cfa_is_lower_bound;
		if (!is_simple && rule.kind != RULE_ROOT) {
			walk_complex_frames(tracing, listing, &frame, &memory);
			return;
		}
		uint64_t method = rule.kind == RULE_ROOT ? 0 : method_at(tracing, range, frame.pc - 1);
		quick_table_add(frame.pc, rule, method);
		if (!add_method(listing, method) || rule.kind == RULE_ROOT)
			return;
		if (rule_step(rule, frame, 0, &memory, &frame) != STEPPED) {
			listing->marker = MARKER_INCOMPLETE;
			return;
		}
	}
}

void tracing_settle_stack(struct tracing *tracing, const struct record *record, struct runtime_event *event)
{
	struct listing listing = {tracing->methods, event->count};
	for (size_t i = 0; i < event->count; i++)
		listing.methods[i] =
		    record->stack.has_runtime_ids ? tracing_id(tracing, ID_METHOD, event->list[i]) : event->list[i];
	listing.marker = record->stack.is_cut          ? MARKER_TRUNCATED
	                 : record->stack.is_incomplete ? MARKER_INCOMPLETE
	                                               : NULL;
	if (record->stack.has_rest) {
		const struct stack_rest *rest = (const struct stack_rest *)(event->list + event->count);
		listing.most = rest->most_frames;
		walk_rest(tracing, &listing, rest);
	}
	if (listing.marker)
		listing.methods[listing.count++] = tracing_made_up_method(tracing, listing.marker);
	reverse_items(listing.methods, listing.count);
	event->list = listing.methods;
	event->count = (uint32_t)listing.count;
	event->has_stack = listing.count;
}
