// One sampled profile for each thread, in order of time, with the busiest one shown first.
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/text/json.h"

static void put_thread(struct json_stream *json, const struct profile *profile, const struct sample *first,
                       const struct sample *end)
{
	ARRAY(int64_t) path = {0};
	ARRAY(uint64_t) weights = {0};
	uint64_t all = 0;
	char *name = thread_label(profile, first->thread);
	stream_open(json, NULL, '{');
	stream_members(json, json_pack("{s:s, s:s}", "type", "sampled", "name", name));
	free(name);
	stream_open(json, "samples", '[');
	for (const struct sample *sample = first; sample < end; sample++) {
		all += sample->weight;
		uint32_t node = profile->rows.items[sample->row].node;
		// Neighbours with the same stack are one sample there.
		if (weights.count && node == profile->rows.items[sample[-1].row].node) {
			weights.items[weights.count - 1] += sample->weight;
			continue;
		}
		array_push(&weights, sample->weight);
		for (path.count = 0; node; node = profile->nodes.items[node].caller)
			array_push(&path, profile->nodes.items[node].function);
		reverse_items(path.items, path.count);
		stream_row(json, path.items, path.count);
	}
	stream_close(json, ']');
	stream_open(json, "weights", '[');
	array_each (weight, &weights)
		stream_count(json, *weight);
	stream_close(json, ']');
	const char *unit = weighs_time(profile, 0)            ? "nanoseconds"
	                   : weight_is_bytes(profile->weight) ? "bytes"
	                                                      : "none";
	stream_members(json,
	               json_pack("{s:s, s:i, s:o}", "unit", unit, "startValue", 0, "endValue", json_count(all)));
	stream_close(json, '}');
	array_free(&path);
	array_free(&weights);
}

int export_speedscope(const struct export *export)
{
	const struct profile *profile = export->profile;
	struct json_stream json = {export->out};
	char *title = profile_title(profile);
	json_t *frames = json_array();
	array_each (function, &profile->functions)
		json_array_append_new(frames,
		                      json_pack("{s:s, s:s}", "name", function->name, "file", function->module));
	stream_open(&json, NULL, '{');
	stream_members(&json, json_pack("{s:s, s:s, s:s, s:{s:o}}", "$schema",
	                                "https://www.speedscope.app/file-format-schema.json", "exporter",
	                                "sonde@" SONDE_VERSION, "name", title, "shared", "frames", frames));
	free(title);
	stream_open(&json, "profiles", '[');
	size_t count = 0, busiest = 0;
	uint64_t most = 0;
	for (size_t first = 0, end; first < profile->samples.count; first = end, count++) {
		const struct sample *samples = profile->samples.items;
		uint64_t running = profile->threads.items[samples[first].thread].time[STATE_RUNNING];
		end = profile_end_of_thread(profile, first);
		busiest = running > most ? count : busiest;
		most = max_u64(most, running);
		put_thread(&json, profile, samples + first, samples + end);
	}
	stream_close(&json, ']');
	stream_members(&json, json_pack("{s:o}", "activeProfileIndex", json_count(busiest)));
	stream_close(&json, '}');
	putc('\n', export->out);
	return 0;
}
