#include <string.h>

#include "cli/stat/measurement.h"
#include "report/analysis/rates.h"
#include "report/analysis/statistics.h"
#include "report/text/json.h"

// Less than this is the kernel's bookkeeping, not multiplexing.
#define ALL_THE_TIME 0.999

struct line {
	const char *name;
	bool is_time;
	struct statistics statistics;
	bool has_rate;
	struct rate rate;
	double denominator;
};

static struct statistics summarize(const series_t *series)
{
	return statistics_of(series->items, series->count);
}

static struct line line_of(const struct measurement *measurement, const struct counted_event *counted)
{
	ARRAY(const char *) names = {0};
	array_each (each, &measurement->events)
		array_push(&names, each->event.plain_name);
	struct line line = {counted->event.name, event_is_clock(&counted->event.code), summarize(&counted->values)};
	line.has_rate =
	    rate_of(names.items, names.count, (size_t)(counted - measurement->events.items), &line.rate);
	if (line.has_rate) {
		line.denominator = summarize(&measurement->events.items[line.rate.denominator].values).mean;
	} else if (line.is_time) {
		line.rate = (struct rate){.scale = 1, .key = "cpus_used", .words = "CPUs in use"};
		line.denominator = summarize(&measurement->elapsed).mean;
	}
	line.has_rate = line.denominator > 0 && counted->least_running_share > 0;
	array_free(&names);
	return line;
}

static struct short_text format_value(const struct line *line, double value)
{
	struct short_text text;
	if (line->is_time)
		snprintf(text.text, sizeof text.text, "%.3f ms", value / MILLISECOND);
	else if (value < 100 && value != (double)(uint64_t)value)
		snprintf(text.text, sizeof text.text, "%.2f", value);
	else
		text = format_count((uint64_t)(value + 0.5));
	return text;
}

static void print_numbers(const struct line *line, size_t runs, int name_width, FILE *out)
{
	const struct statistics *statistics = &line->statistics;
	fprintf(out, "%18s", format_value(line, statistics->mean).text);
	if (runs > 1)
		fprintf(out, " %14s %10.2f%%", format_value(line, statistics->deviation).text,
		        statistics->mean > 0 ? 100 * statistics->margin / statistics->mean : 0);
	fprintf(out, "  %-*s", line->has_rate ? name_width : 0, line->name);
	if (line->has_rate)
		fprintf(out, "  %s %s", rate_format(&line->rate, statistics->mean, line->denominator).text,
		        line->rate.words);
}

static void print_remarks(const struct measurement *measurement, FILE *out)
{
	bool has_user_only = false;
	array_each (counted, &measurement->events)
		has_user_only |= counted->event.is_user_only && !event_is_clock(&counted->event.code);
	if (has_user_only || measurement->missing.count)
		fputc('\n', out);
	if (has_user_only)
		fputs("Events are counted in user code only, since this user may not count in the kernel.\n", out);
	array_each (missing, &measurement->missing) {
		bool is_first =
		    missing == measurement->missing.items || strcmp(missing[-1].reason.text, missing->reason.text) != 0;
		bool is_last = missing + 1 == measurement->missing.items + measurement->missing.count ||
		               strcmp(missing[1].reason.text, missing->reason.text) != 0;
		fprintf(out, "%s%s", is_first ? "Not counted: " : ", ", missing->name);
		if (is_last)
			fprintf(out, ": %s.\n", missing->reason.text);
	}
}

void measurement_print_text(const struct measurement *measurement, FILE *out)
{
	size_t runs = measurement->elapsed.count, width = 0;
	array_each (counted, &measurement->events)
		width = max_u64(width, strlen(counted->event.name));
	fprintf(out, "Counts of %s", measurement->command);
	if (runs > 1)
		fprintf(out, ", over %zu runs\n\n%18s %14s %11s", runs, "Mean", "Deviation", "95% within");
	fputs(runs > 1 ? "\n" : "\n\n", out);
	array_each (counted, &measurement->events) {
		struct line line = line_of(measurement, counted);
		if (counted->least_running_share <= 0) {
			fprintf(out, "%18s%*s  %s  (%s)\n", "-", runs > 1 ? 27 : 0, "", line.name,
			        counted->event.kinds.is_partial
			            ? "only some kinds of core have it; run on those, with taskset"
			            : "it never got a counter; name fewer events");
			continue;
		}
		print_numbers(&line, runs, (int)width, out);
		if (counted->least_running_share < ALL_THE_TIME)
			fprintf(out, "  (scaled: it had a counter %.0f%% of the time)", 100 * counted->least_running_share);
		fputc('\n', out);
	}
	print_numbers(&(struct line){"elapsed", true, summarize(&measurement->elapsed)}, runs, 0, out);
	fputc('\n', out);
	print_remarks(measurement, out);
}

static json_t *json_of_series(const series_t *series, const char *unit)
{
	struct statistics statistics = summarize(series);
	json_t *values = json_array();
	array_each (value, series)
		json_array_append_new(values, json_real(*value));
	json_t *interval = series->count > 1 ? json_pack("[f, f]", statistics.mean - statistics.margin,
	                                                 statistics.mean + statistics.margin)
	                                     : json_null();
	return json_pack("{s:f, s:f, s:o, s:f, s:f, s:s, s:o}", "mean", statistics.mean, "stddev",
	                 statistics.deviation, "ci95", interval, "min", statistics.least, "max", statistics.most,
	                 "unit", unit, "values", values);
}

static json_t *json_of_event(const struct measurement *measurement, const struct counted_event *counted)
{
	struct line line = line_of(measurement, counted);
	json_t *event = json_of_series(&counted->values, line.is_time ? "ns" : "count");
	json_object_set_new(event, "running_share", json_real(counted->least_running_share));
	json_object_set_new(event, "scaled", json_boolean(counted->least_running_share < ALL_THE_TIME));
	json_object_set_new(event, "user_only", json_boolean(counted->event.code.excludes_kernel && !line.is_time));
	if (line.has_rate)
		json_object_set_new(event, line.rate.key,
		                    json_real(rate_value(&line.rate, line.statistics.mean, line.denominator)));
	return event;
}

void measurement_print_json(const struct measurement *measurement, FILE *out)
{
	json_t *events = json_object(), *missing = json_object();
	array_each (counted, &measurement->events) {
		if (counted->least_running_share > 0)
			json_object_set_new(events, counted->event.name, json_of_event(measurement, counted));
		else
			json_object_set_new(missing, counted->event.name, json_string("it never got a counter"));
	}
	array_each (event, &measurement->missing)
		json_object_set_new(missing, event->name, json_string(event->reason.text));
	json_t *all =
	    json_pack("{s:s, s:I, s:i, s:o, s:o, s:o}", "command", measurement->command, "runs",
	              (json_int_t)measurement->elapsed.count, "exit_status", measurement->exit_status, "elapsed",
	              json_of_series(&measurement->elapsed, "ns"), "events", events, "not_counted", missing);
	print_json(out, all, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
}
