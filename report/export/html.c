// The page of report/page, with the profile in it. report/page/model/profile.js reads what this writes.
#include <math.h>

#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/export/html_annotations.h"
#include "report/export/html_stacks.h"
#include "report/model/managed.h"
#include "report/runtime/ranking.h"
#include "report/text/format.h"
#include "report/text/json.h"
#include "report/waits/json.h"

#define PLACE_OF_PROFILE "@PROFILE@"

// page.html with its styles and scripts, as CMake put it together.
extern const char page[];
__asm__(".pushsection .rodata\npage:\n.incbin \"" SONDE_PAGE_FILE "\"\n.byte 0\n.popsection");

static json_t *json_of_summary(const struct profile *profile)
{
	char *title = profile_title(profile);
	json_t *quality = json_array(), *threads = json_array(), *pauses = json_array();
	quality_t lines = quality_of(profile);
	quality_add_regions(&lines, profile);
	array_each (line, &lines)
		json_array_append_new(quality, json_pack("[s, s]", line->label, line->text));
	for (uint32_t i = 0; i < profile->threads.count; i++) {
		char *label = thread_label(profile, i);
		json_array_append_new(threads, json_pack("[s, i]", label, profile->threads.items[i].slept_throughout));
		free(label);
	}
	array_each (pause, &profile->runtime->pause_series)
		json_array_append_new(pauses, json_pack("[o, o, i]", json_count(pause->time), json_count(pause->length),
		                                        pause->generation));
	json_t *summary =
	    json_pack("{s:s, s:s, s:b, s:b, s:o, s:o, s:o, s:o}", "title", title, "event",
	              weighs_time(profile, 0) ? "" : profile->events.items[0], "isWall", profile->mode == MODE_WALL,
	              "lacksTimes", profile->lacks_times, "duration", json_count(profile->duration), "quality",
	              quality, "threads", threads, "pauses", pauses);
	quality_free(&lines);
	free(title);
	return summary;
}

static json_t *json_of_causes(const struct profile *profile)
{
	enum { MOST_OF_EACH_CLASS = 50, SMALLEST_PART = 20 };
	struct wait_entry all = rank_waits(profile, &(struct filter){profile_has_worker(profile)});
	json_t *causes =
	    json_pack("{s:o, s:o}", "waits", json_of_waits(profile, &all, MOST_OF_EACH_CLASS, SMALLEST_PART),
	              "deadlocks", json_of_deadlocks(profile));
	wait_entry_free(&all);
	return causes;
}

static void put_functions(const struct profile *profile, const uint8_t *roles, struct json_stream *json)
{
	stream_open(json, "functions", '[');
	array_each (function, &profile->functions) {
		stream_open(json, NULL, '[');
		stream_text(json, function->name);
		stream_text(json, text_file_name(function->module));
		stream_count(json, class_of(function, false));
		stream_count(json, function->overload);
		stream_count(json, roles ? roles[function - profile->functions.items] : ROLE_KEPT);
		stream_close(json, ']');
	}
	stream_close(json, ']');
}

// Of the levels in each short stretch, only the highest and the last.
static void put_heap_lane(const struct profile *profile, bool is_resident, struct json_stream *json)
{
	enum { STRETCHES = 2000 };
	const struct heap_level *end = profile->heap.levels.items + profile->heap.levels.count;
	uint64_t stretch = profile->duration / STRETCHES + 1, highest = 0;
	stream_open(json, NULL, '{');
	stream_members(json, json_pack("{s:s, s:s, s:s, s:i}", "section", "Heap", "name",
	                               is_resident ? "RSS" : "Live bytes", "unit", "bytes", "isShown", true));
	stream_open(json, "values", '[');
	array_each (level, &profile->heap.levels) {
		uint64_t value = is_resident ? level->resident : level->live;
		highest = max_u64(highest, value);
		if (level + 1 < end && level[1].time / stretch == level->time / stretch)
			continue;
		if (highest > value)
			stream_row(json, (int64_t[]){(int64_t)(level->time / stretch * stretch), (int64_t)highest}, 2);
		stream_row(json, (int64_t[]){(int64_t)level->time, (int64_t)value}, 2);
		highest = 0;
	}
	stream_close(json, ']');
	stream_close(json, '}');
}

static void put_counters(const struct profile *profile, struct json_stream *json)
{
	const struct runtime *runtime = profile->runtime;
	enum { SHOWN_AT_FIRST = 2 };
	ranking_t series = counter_series_by_counter(runtime);
	size_t shown = 0;
	stream_open(json, "counters", '[');
	if (profile->heap.levels.count) {
		put_heap_lane(profile, false, json);
		put_heap_lane(profile, true, json);
	}
	for (size_t first = 0, end; first < series.count; first = end) {
		const struct counter *counter = &runtime->counters.items[series.items[first].weight];
		end = array_count_up_to(&series, series.items[first].weight);
		if (counter->is_own || counter->type == COUNTER_STRING)
			continue;
		bool is_in_bytes = (counter->traits & UNIT_MASK) == UNIT_BYTES;
		bool is_shown = is_in_bytes && counter_is_prominent(counter) && shown++ < SHOWN_AT_FIRST;
		const char *unit = counter_is_time(counter) ? "time" : is_in_bytes ? "bytes" : "";
		stream_open(json, NULL, '{');
		stream_members(json, json_pack("{s:s, s:s, s:s, s:i}", "section", counter->section, "name",
		                               counter->name, "unit", unit, "isShown", is_shown));
		stream_open(json, "values", '[');
		for (size_t i = first; i < end; i++) {
			const struct counter_value *value = &runtime->counter_series.items[series.items[i].index];
			double number = counter_number(counter, value->bits);
			stream_open(json, NULL, '[');
			stream_count(json, value->time);
			stream_real(json, "%.10g", isfinite(number) ? number : 0);
			stream_close(json, ']');
		}
		stream_close(json, ']');
		stream_close(json, '}');
	}
	stream_close(json, ']');
	array_free(&series);
}

int export_html(const struct export *export)
{
	const char *place = strstr(page, PLACE_OF_PROFILE);
	fwrite(page, (size_t)(place - page), 1, export->out);
	struct json_stream json = {export->out};
	stream_open(&json, NULL, '{');
	stream_members(&json, json_of_summary(export->profile));
	if (export->profile->mode == MODE_WALL)
		stream_members(&json, json_of_causes(export->profile));
	stream_members(&json, json_pack("{s:b}", "isMostlyManaged", profile_is_mostly_managed(export->profile)));
	put_functions(export->profile, export->roles, &json);
	stream_members(
	    &json, json_pack("{s:o}", "annotations", json_of_hottest_annotations(export->profile, export->roles)));
	put_counters(export->profile, &json);
	stream_packed_stacks(&json, export->profile);
	stream_close(&json, '}');
	fputs(place + strlen(PLACE_OF_PROFILE), export->out);
	return 0;
}
