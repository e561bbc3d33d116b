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

static bool fits_quick_table(struct rule rule)
{
	return rule.kind == RULE_ROOT || ((rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP) &&
	                                  rule_return_offset(rule) && !rule.cfa_is_lower_bound);
}

// Lists what the thread could not, and adds the rules up to the first complex frame to the quick table.
static void list_rest(struct tracing *tracing, struct listing *listing, const struct stack_rest *rest)
{
	struct observation seen = {.memory = {{{rest->from.sp, rest->size, rest->bytes}}}, .starts_at_call = true};
	set_frame_registers(&seen.registers, rest->from, true);
	struct walk walk = stacks_walk(tracing->process, &seen);
	const struct frame *complex = NULL;
	bool has_method_beyond = false;
	for (const struct frame *frame = walk.frames; frame < walk.frames + walk.count; frame++) {
		const struct code_range *range = space_find(&tracing->process->space, frame->address);
		uint64_t pc = frame->address + 1;
		struct rule rule =
		    range && !complex ? code_rule(range->code, pc - range->bias, true) : (struct rule){0};
		uint64_t method = range && rule.kind != RULE_ROOT ? method_at(tracing, range, frame->address) : 0;
		if (fits_quick_table(rule))
			quick_table_add(pc, rule, method);
		else if (!complex)
			complex = frame;
		has_method_beyond |= complex && method;
		if (!add_method(listing, method))
			return;
	}
	if (walk.end != WALK_WHOLE)
		listing->marker = MARKER_INCOMPLETE;
	else if (complex && !has_method_beyond)
		quick_table_add_root(&(struct frame_registers){complex->address + 1, complex->sp});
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
		list_rest(tracing, &listing, rest);
	}
	if (listing.marker)
		listing.methods[listing.count++] = tracing_made_up_method(tracing, listing.marker);
	reverse_items(listing.methods, listing.count);
	event->list = listing.methods;
	event->count = (uint32_t)listing.count;
	event->has_stack = listing.count;
}
