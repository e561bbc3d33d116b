// One sampled profile for each thread, in order of time, with the busiest one shown first.
#include <inttypes.h>

#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"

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
	fputs("{\"type\":\"sampled\",\"name\":", out);
	put_json_string(out, name);
	free(name);
	fputs(",\"samples\":[", out);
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
	fputs("],\"weights\":[", out);
	for (const struct sample *sample = first; sample < end; all += weight) {
		sample = end_of_run(profile, sample, end, &weight);
		fprintf(out, sample < end ? "%" PRIu64 "," : "%" PRIu64, weight);
	}
	fprintf(out, "],\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 "}\n",
	        weighs_time(profile, 0)           ? "nanoseconds"
	        : profile->weight == WEIGHT_BYTES ? "bytes"
	                                          : "none",
	        all);
	array_free(&path);
}

int export_speedscope(const struct export *export)
{
	const struct profile *profile = export->profile;
	FILE *out = export->out;
	char *title = profile_title(profile);
	fputs("{\"$schema\":\"https://www.speedscope.app/"
	      "file-format-schema.json\",\"exporter\":\"sonde@" SONDE_VERSION "\",\"name\":",
	      out);
	put_json_string(out, title);
	free(title);
	fputs(",\"shared\":{\"frames\":[", out);
	array_each (function, &profile->functions) {
		fputs(function == profile->functions.items ? "{\"name\":" : ",\n{\"name\":", out);
		put_json_string(out, function->name);
		fputs(",\"file\":", out);
		put_json_string(out, function->module);
		putc('}', out);
	}
	fputs("]},\"profiles\":[", out);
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
	fprintf(out, "],\"activeProfileIndex\":%zu}\n", busiest);
	return 0;
}
