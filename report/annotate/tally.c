#include "report/annotate/tally.h"

// What is known of each stack. Those that end in a frame of the function make a tree of their own.
struct branch_of_stacks {
	struct own_weight weight;
	uint32_t nearest; // itself or a caller, whichever is first to end in a frame of the function; or 0
	uint32_t first_child, next_sibling;
};

struct counter {
	const struct profile *profile;
	uint32_t function;
	uint32_t
	    *own_frame; // by frame: itself or one that it was inlined into, whichever is first to be the function's
	struct branch_of_stacks *stacks;
	struct map spots[SPOT_KINDS], callees, code_of_host;
	struct tally tally;
};

uint32_t host_of_frame(const struct profile *profile, uint32_t frame)
{
	while (profile->frames.items[frame].inlined_into)
		frame = profile->frames.items[frame].inlined_into;
	return profile->frames.items[frame].function;
}

// 0 unless it has a build id, which has one address among the profile's texts.
static uintptr_t build_of(const struct profile *profile, const struct profile_frame *frame)
{
	const char *id = profile->modules.items[frame->module].build_id;
	return id && *id ? (uintptr_t)id : 0;
}

// One of several logs may have had too few samples to keep the code that another has of the same build.
static uint32_t code_of(const struct counter *counter, uint32_t index)
{
	const struct profile *profile = counter->profile;
	const struct profile_frame *frame = &profile->frames.items[index];
	uint32_t id = frame->code ? frame->code
	                          : (uint32_t)map_get(&counter->code_of_host, host_of_frame(profile, index),
	                                              build_of(profile, frame));
	return id && frame->address - profile->codes.items[id].start < profile->codes.items[id].bytes.count ? id
	                                                                                                    : 0;
}

static void find_own_frames(struct counter *counter)
{
	const struct profile *profile = counter->profile;
	for (uint32_t i = 1; i < profile->frames.count; i++) {
		const struct profile_frame *frame = &profile->frames.items[i];
		counter->own_frame[i] =
		    frame->function == counter->function ? i : counter->own_frame[frame->inlined_into];
		if (counter->own_frame[i] && frame->code && build_of(profile, frame))
			map_put(&counter->code_of_host, host_of_frame(profile, i), build_of(profile, frame), frame->code);
	}
}

static struct spot *spot_at(struct counter *counter, struct spot spot, uint64_t key, uint64_t subkey)
{
	return array_intern(&counter->tally.spots, &counter->spots[spot.kind], key, subkey, spot);
}

static struct spot *spot_of_address(struct counter *counter, uint32_t frame)
{
	uint32_t code = code_of(counter, frame);
	return spot_at(counter, (struct spot){SPOT_ADDRESS, frame, code}, code,
	               code ? counter->profile->frames.items[frame].address : 0);
}

static void pass_spot(struct spot *spot, bool enters, struct own_weight weight, bool is_innermost)
{
	if (!enters) {
		spot->depth--;
		return;
	}
	add_weight(&spot->weight.self, is_innermost ? weight.self : 0);
	add_weight(&spot->weight.total, spot->depth++ ? 0 : weight.total);
}

static void pass_stack(struct counter *counter, uint32_t stack, bool enters)
{
	const struct profile *profile = counter->profile;
	struct own_weight weight = counter->stacks[stack].weight;
	uint32_t innermost = profile->stacks.items[stack].frame, code = code_of(counter, innermost);
	pass_spot(counter->tally.spots.items, enters, weight, counter->own_frame[innermost] == innermost);
	pass_spot(spot_at(counter, (struct spot){SPOT_CODE, innermost, code}, code, 0), enters, weight, true);
	pass_spot(spot_of_address(counter, innermost), enters, weight, true);
	for (uint32_t own = counter->own_frame[innermost]; own;
	     own = counter->own_frame[profile->frames.items[own].inlined_into]) {
		struct source_line line = profile->frames.items[own].line;
		const char *path = line.number ? profile->modules.items[line.file].path : NULL;
		pass_spot(spot_at(counter, (struct spot){SPOT_LINE, own}, (uintptr_t)path, path ? line.number : 0),
		          enters, weight, own == innermost);
	}
}

// Depth first, so that each spot knows whether a caller has counted the stack already.
static void pass_stacks(struct counter *counter)
{
	const struct branch_of_stacks *stacks = counter->stacks;
	for (uint32_t at = stacks[0].first_child; at;) {
		pass_stack(counter, at, true);
		uint32_t next = stacks[at].first_child;
		for (; at && !next; at = stacks[counter->profile->stacks.items[at].caller].nearest) {
			pass_stack(counter, at, false);
			next = stacks[at].next_sibling;
		}
		at = next;
	}
}

static void count_callee(struct counter *counter, struct stack stack, uint64_t weight)
{
	const struct profile *profile = counter->profile;
	uint32_t callee = host_of_frame(profile, stack.frame);
	struct spot *spot = spot_of_address(counter, profile->stacks.items[stack.caller].frame);
	uint64_t index = (uint64_t)(spot - counter->tally.spots.items);
	add_weight(&weight, map_get(&counter->callees, index, callee));
	map_put(&counter->callees, index, callee, weight);
	if (weight > spot->callee_weight && profile->functions.items[callee].kind != FUNCTION_KERNEL) {
		spot->callee = callee;
		spot->callee_weight = weight;
	}
}

static void link_stacks(struct counter *counter, const struct filter *filter)
{
	const struct profile *profile = counter->profile;
	struct branch_of_stacks *stacks = counter->stacks;
	array_each (part, &profile->stack_weights)
		if (filter_accepts(filter, profile, &profile->rows.items[part->row]))
			add_weight(&stacks[part->stack].weight.self, part->weight);
	for (size_t i = profile->stacks.count - 1; i > 0; i--) {
		add_weight(&stacks[i].weight.total, stacks[i].weight.self);
		add_weight(&stacks[profile->stacks.items[i].caller].weight.total, stacks[i].weight.total);
	}
	for (uint32_t i = 1; i < profile->stacks.count; i++) {
		struct stack stack = profile->stacks.items[i];
		uint32_t above = stacks[i].nearest = stacks[stack.caller].nearest;
		if (!stacks[i].weight.total)
			continue;
		if (above && above == stack.caller)
			count_callee(counter, stack, stacks[i].weight.total);
		if (counter->own_frame[stack.frame]) {
			stacks[i].nearest = i;
			stacks[i].next_sibling = stacks[above].first_child;
			stacks[above].first_child = i;
		}
	}
}

struct tally tally_function(const struct profile *profile, const struct filter *filter, uint32_t function)
{
	struct counter counter = {profile, function, must_calloc(profile->frames.count, sizeof *counter.own_frame),
	                          must_calloc(profile->stacks.count, sizeof *counter.stacks)};
	array_push(&counter.tally.spots, {SPOT_FUNCTION});
	find_own_frames(&counter);
	link_stacks(&counter, filter);
	pass_stacks(&counter);
	counter.tally.all = counter.stacks[0].weight.total;
	for (int kind = 0; kind < SPOT_KINDS; kind++)
		map_free(&counter.spots[kind]);
	map_free(&counter.callees);
	map_free(&counter.code_of_host);
	free(counter.own_frame);
	free(counter.stacks);
	return counter.tally;
}
