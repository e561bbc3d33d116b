// One sampled profile for each thread, in order of time, with the busiest one shown first.
#include <inttypes.h>

#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/text/json.h"

// Neighbours with the same stack are one sample there.
static const struct sample *end_of_run(const struct profile *profile, const struct sample *sample,
                                       const struct sample *end, uint64_t *weight)
{
	uint32_t node = profile->rows.items[sample->row].node;
	for (*weight = 0; sample < end && profile->rows.items[sample->row].node == node; sample++)
		*weight += sample->weight;
	return sample;
}

static void put_thread(const struct export *export, const struct sample *first, const struct sample *end)
{
	const struct profile *profile = export->profile;
	FILE *out = export->out;
	ARRAY(uint32_t) path = {0};
	uint64_t weight, all = 0;
	char *name = thread_label(profile, first->thread);
	put_json_members(out, "{", json_pack("{s:s, s:s}", "type", "sampled", "name", name), "samples");
	free(name);
	putc('[', out);
	for (const struct sample *sample = first; sample < end;
	     sample = end_of_run(profile, sample, end, &weight)) {
		for (uint32_t node = profile->rows.items[sample->row].node; node;
		     node = profile->nodes.items[node].caller)
			array_push(&path, profile->nodes.items[node].function);
		fputs(sample == first ? "[" : ",[", out);
		while (path.count--)
			fprintf(out, path.count ? "%u," : "%u]", path.items[path.count]);
		path.count = 0;
	}
	put_json_members(out, "],", NULL, "weights");
	putc('[', out);
	for (const struct sample *sample = first; sample < end; all += weight) {
		sample = end_of_run(profile, sample, end, &weight);
		fprintf(out, sample < end ? "%" PRIu64 "," : "%" PRIu64, weight);
	}
	const char *unit = weighs_time(profile, 0)           ? "nanoseconds"
	                   : profile->weight == WEIGHT_BYTES ? "bytes"
	                                                     : "none";
	put_json_members(out, "],",
	                 json_pack("{s:s, s:i, s:o}", "unit", unit, "startValue", 0, "endValue", json_count(all)),
	                 NULL);
	fputs("}\n", out);
	array_free(&path);
}

int export_speedscope(const struct export *export)
{
	const struct profile *profile = export->profile;
	FILE *out = export->out;
	char *title = profile_title(profile);
	json_t *frames = json_array();
	array_each (function, &profile->functions)
		json_array_append_new(frames,
		                      json_pack("{s:s, s:s}", "name", function->name, "file", function->module));
	put_json_members(out, "{",
	                 json_pack("{s:s, s:s, s:s, s:{s:o}}", "$schema",
	                           "https://www.speedscope.app/file-format-schema.json", "exporter",
	                           "sonde@" SONDE_VERSION, "name", title, "shared", "frames", frames),
	                 "profiles");
	free(title);
	putc('[', out);
	size_t count = 0, busiest = 0;
	uint64_t most = 0;
	for (size_t first = 0, end; first < profile->samples.count; first = end, count++) {
		const struct sample *samples = profile->samples.items;
		uint64_t running = profile->threads.items[samples[first].thread].time[STATE_RUNNING];
		end = profile_end_of_thread(profile, first);
		busiest = running > most ? count : busiest;
		most = max_u64(most, running);
		fputs(count ? "," : "", out);
		put_thread(export, samples + first, samples + end);
	}
	put_json_members(out, "],", json_pack("{s:o}", "activeProfileIndex", json_count(busiest)), NULL);
	fputs("}\n", out);
	return 0;
}
