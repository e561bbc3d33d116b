// A blamed wait keeps its thread, its state and its weight. Its stack goes on: the wait, [waiting for], and the
// stack of the other side, for each link of the chain. Its `wait` becomes that of the last link.
#include "report/waits/chains.h"
#include "report/waits/parties.h"

enum { MOST_PIECES = 1 << 25, MOST_NODES = 1 << 25 };

struct blamer {
	struct profile *profile;
	party_index_t parties;
	struct map functions, nodes;
	bool keeps_samples;
	uint32_t wait_for_cpu;
	ARRAY(struct sample) pieces; // their `row` is a link
	ARRAY(uint32_t) path;
};

static void keep_piece(void *context, const struct sample *wait, uint32_t link, uint64_t time, uint64_t weight)
{
	struct blamer *blamer = context;
	struct sample *last = blamer->pieces.count ? &blamer->pieces.items[blamer->pieces.count - 1] : NULL;
	if (last && last->row == link && last->time + last->weight == time)
		last->weight += weight;
	else if (blamer->pieces.count < MOST_PIECES)
		array_push(&blamer->pieces, {time, weight, link, wait->thread});
}

static uint32_t add_marker(struct blamer *blamer, uint32_t node, const char *name)
{
	uint32_t function = functions_add(blamer->profile, &blamer->functions, profile_text(blamer->profile, name),
	                                  "", FUNCTION_MARKER);
	return nodes_add(blamer->profile, &blamer->nodes, node, function, false);
}

static uint32_t add_wait(struct blamer *blamer, uint32_t node, uint32_t wait)
{
	node = add_marker(blamer, node, format_wait(&blamer->profile->waits.items[wait]).text);
	return add_marker(blamer, node, MARKER_WAITING_FOR);
}

static uint32_t add_stack(struct blamer *blamer, uint32_t node, const struct cause_link *link)
{
	struct profile *profile = blamer->profile;
	if (!link->node)
		return add_marker(blamer, node, link->has_ended ? "[a thread that had ended]" : MARKER_UNKNOWN);
	for (uint32_t stack = link->node; stack; stack = profile->nodes.items[stack].caller)
		array_push(&blamer->path, stack);
	while (blamer->path.count) {
		struct node step = profile->nodes.items[blamer->path.items[--blamer->path.count]];
		node = nodes_add(profile, &blamer->nodes, node, step.function, step.is_inlined);
	}
	return node;
}

// For the time in which a chain ends at this link.
static void end_row(struct blamer *blamer, struct row *row, const struct cause_link *link)
{
	struct profile *profile = blamer->profile;
	const struct log_wait *wait = &profile->waits.items[link->wait];
	bool has_other_side = wait->other.relation || wait_objects[wait->object].is_lock;
	row->wait = has_other_side ? 0 : link->wait;
	if (link->state == STATE_RUNNABLE)
		row->wait = blamer->wait_for_cpu;
	if (!has_other_side)
		return;
	char *party = wait->other.relation ? describe_party(profile, &blamer->parties, &wait->other) : NULL;
	row->node = add_marker(blamer, add_wait(blamer, row->node, link->wait),
	                       party ? profile_format(profile, "[%s]", party) : MARKER_UNKNOWN);
	free(party);
}

// Gives each link's row. A link comes after the one before it.
static uint32_t *add_rows(struct blamer *blamer, struct map *index, const struct row *const *row_of_link)
{
	struct profile *profile = blamer->profile;
	const struct cause_link *links = profile->links.items;
	uint32_t *nodes = must_calloc(profile->links.count, sizeof *nodes),
	         *rows = must_calloc(profile->links.count, sizeof *rows);
	for (uint32_t i = 1; i < profile->links.count && profile->nodes.count < MOST_NODES; i++) {
		uint32_t before = links[i].before, first = i;
		nodes[i] = before ? add_stack(blamer, add_wait(blamer, nodes[before], links[before].wait), &links[i])
		                  : links[i].node;
		while (links[first].before)
			first = links[first].before;
		struct row row = {links[first].thread, nodes[i], .state = STATE_BLOCKED, links[i].weight,
		                  .region = row_of_link[first]->region};
		for (uint32_t cause = links[i].first_cause; cause; cause = links[cause].next_sibling)
			row.weight = saturating_sub(row.weight, links[cause].weight);
		if (!row.weight)
			continue;
		end_row(blamer, &row, &links[i]);
		row.line = row.node == links[first].node ? row_of_link[first]->line : row.line;
		rows[i] = rows_add(profile, index, &row);
	}
	free(nodes);
	return rows;
}

static void replace_rows(struct blamer *blamer)
{
	struct profile *profile = blamer->profile;
	struct map index = {0};
	__typeof__(profile->rows) old = profile->rows;
	const struct row **row_of_link = must_calloc(profile->links.count, sizeof(struct row *));
	uint32_t *renumbered = must_calloc(old.count + 1, sizeof *renumbered);
	profile->rows = (__typeof__(old)){0};
	array_each (row, &old) {
		row_of_link[row->link] = row;
		renumbered[row - old.items] = row->link ? NO_ROW : rows_add(profile, &index, row);
	}
	uint32_t *rows = add_rows(blamer, &index, row_of_link);
	profile_renumber_samples(profile, renumbered);
	array_each (piece, &blamer->pieces)
		array_push(&profile->samples, {piece->time, piece->weight, rows[piece->row], piece->thread});
	if (blamer->keeps_samples)
		profile_sort_samples(profile);
	else
		array_free(&profile->samples);
	free(rows);
	free(renumbered);
	free(row_of_link);
	array_free(&old);
	map_free(&index);
}

bool profile_blame(struct profile *profile, bool keeps_samples, struct error *error)
{
	struct blamer blamer = {profile, party_index_of(profile), .keeps_samples = keeps_samples};
	blamer.wait_for_cpu = (uint32_t)profile->waits.count;
	array_push(&profile->waits, {WAIT_FOR_CPU, .name = ""});
	bool works = chains_trace(profile, keeps_samples ? keep_piece : NULL, &blamer, error);
	if (works)
		replace_rows(&blamer);
	if (works && (blamer.pieces.count == MOST_PIECES || profile->nodes.count >= MOST_NODES))
		works = fail(error, "the log has too many waits to blame; take a part of it with --time");
	profile->is_blamed = true;
	array_free(&profile->links);
	array_free(&blamer.parties);
	array_free(&blamer.pieces);
	array_free(&blamer.path);
	map_free(&blamer.functions);
	map_free(&blamer.nodes);
	return works;
}
