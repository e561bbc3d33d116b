// Nodes are written depth first, and rows in the order of their nodes. The page passes over both for each
// change of the view, which takes several times as long if it has to jump about in memory.
#include "report/export/html_stacks.h"

// Five bits to a character, lowest first. All but the last of a number are from the upper half of the alphabet.
static void put_packed(FILE *out, uint64_t number)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (; number >= 32; number >>= 5)
		putc_unlocked(alphabet[32 + (number & 31)], out);
	putc_unlocked(alphabet[number], out);
}

// The frames that end a stack off the CPU. Returns each wait's, from 1; that of wait 0 is for the runnable
// state. The caller frees the result.
static uint32_t *put_state_frames(const struct profile *profile, struct json_stream *json)
{
	struct map known = {0};
	uint32_t count = 0;
	uint32_t *frames = must_calloc(profile->waits.count + 1, sizeof *frames);
	stream_open(json, "stateFrames", '[');
	for (size_t i = 0; i < profile->waits.count; i++) {
		char *name = must_strdup(i ? format_wait(&profile->waits.items[i]).text : MARKER_RUNNABLE);
		struct text_key key = map_key_of_text(name, 0);
		frames[i] = (uint32_t)map_get(&known, key.key, key.subkey);
		if (!frames[i]) {
			map_put(&known, key.key, key.subkey, frames[i] = ++count);
			stream_text(json, name);
		}
		free(name);
	}
	stream_close(json, ']');
	map_free(&known);
	return frames;
}

// Returns each node's place, which is 0 for one that is in no row's stack. The caller frees it.
static uint32_t *put_nodes(const struct profile *profile, FILE *out)
{
	const struct node *nodes = profile->nodes.items;
	size_t count = profile->nodes.count;
	uint32_t *sizes = must_calloc(count, sizeof *sizes), *places = must_calloc(count, sizeof *places),
	         *last_taken = must_calloc(count, sizeof *last_taken),
	         *in_place = must_calloc(count, sizeof *in_place);
	array_each (row, &profile->rows)
		sizes[row->node] = 1;
	for (size_t i = count - 1; i > 0; i--)
		if (sizes[i])
			sizes[nodes[i].caller] = (sizes[nodes[i].caller] ? sizes[nodes[i].caller] : 1) + sizes[i];
	for (uint32_t i = 1; i < count; i++) {
		if (!sizes[i])
			continue;
		last_taken[i] = places[i] = last_taken[nodes[i].caller] + 1;
		last_taken[nodes[i].caller] += sizes[i];
		in_place[places[i]] = i;
	}
	put_packed(out, last_taken[0] + 1);
	for (uint32_t place = 1; place <= last_taken[0]; place++) {
		const struct node *node = &nodes[in_place[place]];
		put_packed(out, place - places[node->caller]);
		put_packed(out, (uint64_t)node->function << 1 | node->is_inlined);
	}
	free(sizes);
	free(last_taken);
	free(in_place);
	return places;
}

// Returns each row's place. The caller frees it.
static uint32_t *put_rows(const struct profile *profile, const uint32_t *node_places,
                          const uint32_t *state_frames, FILE *out)
{
	size_t count = profile->rows.count;
	uint32_t *starts = must_calloc(profile->nodes.count + 1, sizeof *starts),
	         *places = must_calloc(count + 1, sizeof *places),
	         *in_place = must_calloc(count + 1, sizeof *in_place);
	array_each (row, &profile->rows)
		starts[node_places[row->node] + 1]++;
	for (size_t i = 1; i < profile->nodes.count; i++)
		starts[i] += starts[i - 1];
	for (uint32_t i = 0; i < count; i++)
		in_place[places[i] = starts[node_places[profile->rows.items[i].node]]++] = i;
	put_packed(out, count);
	for (uint32_t place = 0, last_node = 0; place < count; place++) {
		const struct row *row = &profile->rows.items[in_place[place]];
		put_packed(out, node_places[row->node] - last_node);
		last_node = node_places[row->node];
		put_packed(out, (uint64_t)row->thread << 2 | row->state);
		if (row->state == STATE_RUNNABLE)
			put_packed(out, state_frames[0]);
		else if (row->state == STATE_BLOCKED)
			put_packed(out, row->wait ? state_frames[row->wait] : 0);
	}
	free(starts);
	free(in_place);
	return places;
}

// Times are in microseconds since the thread's sample before. A weight of 0 repeats the one before.
static void put_samples(const struct profile *profile, const uint32_t *row_places, FILE *out)
{
	struct sample last = {0};
	put_packed(out, profile->samples.count);
	array_each (sample, &profile->samples) {
		put_packed(out, row_places[sample->row]);
		put_packed(out,
		           sample->time / MICROSECOND - (sample->thread == last.thread ? last.time / MICROSECOND : 0));
		put_packed(out, sample->weight == last.weight ? 0 : sample->weight);
		last = *sample;
	}
}

void stream_packed_stacks(struct json_stream *json, const struct profile *profile)
{
	uint32_t *state_frames = put_state_frames(profile, json);
	stream_open(json, "numbers", '"');
	uint32_t *node_places = put_nodes(profile, json->out);
	uint32_t *row_places = put_rows(profile, node_places, state_frames, json->out);
	put_samples(profile, row_places, json->out);
	stream_close(json, '"');
	free(row_places);
	free(node_places);
	free(state_frames);
}
