// The page of report/page, with the profile in it. report/page/model.js reads what this writes.
#include <inttypes.h>
#include <math.h>

#include "base/containers/bytes.h"
#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/runtime/ranking.h"
#include "report/text/format.h"

#define PLACE_OF_PROFILE "@PROFILE@"

// page.html with its styles and scripts, as CMake put it together.
extern const char page[];
__asm__(".pushsection .rodata\npage:\n.incbin \"" SONDE_PAGE_FILE "\"\n.byte 0\n.popsection");

// Five bits to a character, lowest first. All but the last of a number are from the upper half of the alphabet.
static void put_packed(FILE *out, uint64_t number)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (; number >= 32; number >>= 5)
		putc_unlocked(alphabet[32 + (number & 31)], out);
	putc_unlocked(alphabet[number], out);
}

static void put_summary(const struct profile *profile, FILE *out)
{
	char *title = profile_title(profile);
	quality_t lines = quality_of(profile);
	quality_add_regions(&lines, profile);
	fputs("\"title\":", out);
	put_json_string(out, title);
	fputs(",\"event\":", out);
	put_json_string(out, weighs_time(profile, 0) ? "" : profile->events.items[0]);
	fprintf(out, ",\"isWall\":%s,\"duration\":%" PRIu64 ",\"quality\":[",
	        profile->mode == MODE_WALL ? "true" : "false", profile->duration);
	array_each (line, &lines) {
		fprintf(out, "%s[\"%s\",", line == lines.items ? "" : ",", line->label);
		put_json_string(out, line->text);
		putc(']', out);
	}
	putc(']', out);
	quality_free(&lines);
	free(title);
}

static void put_names(const struct profile *profile, FILE *out)
{
	fputs(",\n\"functions\":[", out);
	array_each (function, &profile->functions) {
		fputs(function == profile->functions.items ? "[" : ",[", out);
		put_json_string(out, function->name);
		putc(',', out);
		put_json_string(out, text_file_name(function->module));
		fprintf(out, ",%d]", (int)class_of(function, false));
	}
	fputs("],\n\"threads\":[", out);
	for (uint32_t i = 0; i < profile->threads.count; i++) {
		char *label = thread_label(profile, i);
		fputs(i ? ",[" : "[", out);
		put_json_string(out, label);
		fprintf(out, ",%d]", profile->threads.items[i].slept_throughout);
		free(label);
	}
	putc(']', out);
}

static void put_pauses(const struct runtime *runtime, FILE *out)
{
	fputs(",\n\"pauses\":[", out);
	array_each (pause, &runtime->pause_series)
		fprintf(out, "%s[%" PRIu64 ",%" PRIu64 ",%u]", pause == runtime->pause_series.items ? "" : ",",
		        pause->time, pause->length, pause->generation);
	putc(']', out);
}

static void put_counters(const struct runtime *runtime, FILE *out)
{
	enum { SHOWN_AT_FIRST = 2 };
	ranking_t series = counter_series_by_counter(runtime);
	size_t written = 0, shown = 0;
	fputs(",\n\"counters\":[", out);
	for (size_t first = 0, end; first < series.count; first = end) {
		const struct counter *counter = &runtime->counters.items[series.items[first].weight];
		end = array_count_up_to(&series, series.items[first].weight);
		if (counter->is_own || counter->type == COUNTER_STRING)
			continue;
		bool is_in_bytes = (counter->traits & UNIT_MASK) == UNIT_BYTES;
		bool is_shown = is_in_bytes && counter_is_prominent(counter) && shown++ < SHOWN_AT_FIRST;
		fputs(written++ ? ",{\"section\":" : "{\"section\":", out);
		put_json_string(out, counter->section);
		fputs(",\"name\":", out);
		put_json_string(out, counter->name);
		fprintf(out, ",\"unit\":\"%s\",\"isShown\":%d,\"values\":[",
		        counter_is_time(counter) ? "time"
		        : is_in_bytes            ? "bytes"
		                                 : "",
		        is_shown);
		for (size_t i = first; i < end; i++) {
			const struct counter_value *value = &runtime->counter_series.items[series.items[i].index];
			double number = counter_number(counter, value->bits);
			fprintf(out, "%s[%" PRIu64 ",%.10g]", i == first ? "" : ",", value->time,
			        isfinite(number) ? number : 0);
		}
		fputs("]}", out);
	}
	putc(']', out);
	array_free(&series);
}

static void put_numbers(const struct profile *profile, FILE *out)
{
	fprintf(out, ",\n\"nodeCount\":%zu,\"rowCount\":%zu,\"sampleCount\":%zu,\"numbers\":\"",
	        profile->nodes.count, profile->rows.count, profile->samples.count);
	for (size_t i = 0; i < profile->nodes.count; i++) {
		put_packed(out, i - profile->nodes.items[i].caller);
		put_packed(out, (uint64_t)profile->nodes.items[i].function << 1 | profile->nodes.items[i].is_inlined);
	}
	array_each (row, &profile->rows) {
		put_packed(out, row->node);
		put_packed(out, (uint64_t)row->thread << 2 | row->state);
	}
	// Times are in microseconds since the thread's sample before. A weight of 0 repeats the one before.
	struct sample last = {0};
	array_each (sample, &profile->samples) {
		put_packed(out, sample->row);
		put_packed(out,
		           sample->time / MICROSECOND - (sample->thread == last.thread ? last.time / MICROSECOND : 0));
		put_packed(out, sample->weight == last.weight ? 0 : sample->weight);
		last = *sample;
	}
	putc('"', out);
}

int export_html(const struct export *export)
{
	const char *place = strstr(page, PLACE_OF_PROFILE);
	fwrite(page, (size_t)(place - page), 1, export->out);
	putc('{', export->out);
	put_summary(export->profile, export->out);
	put_names(export->profile, export->out);
	put_pauses(export->profile->runtime, export->out);
	put_counters(export->profile->runtime, export->out);
	put_numbers(export->profile, export->out);
	putc('}', export->out);
	fputs(place + strlen(PLACE_OF_PROFILE), export->out);
	return 0;
}
