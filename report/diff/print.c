// A comparison as text, Markdown, JSON and a flame graph.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/diff/diff.h"
#include "report/export/exports.h"
#include "report/model/overloads.h"
#include "report/text/format.h"
#include "report/text/json.h"

static const char *const side_names[SIDES] = {"Before", "After"};

static struct short_text format_change(double ratio)
{
	struct short_text change = {"new"};
	if (isfinite(ratio))
		snprintf(change.text, sizeof change.text, fabs(ratio - 1) < 0.9995 ? "%+.1f%%" : "%+.0f%%",
		         fmin(ratio - 1, 1e6) * 100);
	return change;
}

static struct short_text format_interval(const struct change *change)
{
	struct short_text text = {""};
	if (change->verdict && isfinite(change->interval.high))
		snprintf(text.text, sizeof text.text, "%.12s to %.12s", format_change(change->interval.low).text,
		         format_change(change->interval.high).text);
	else if (change->verdict)
		snprintf(text.text, sizeof text.text, "%.12s or more", format_change(change->interval.low).text);
	return text;
}

static struct short_text format_mean(const struct diff_view *view, const struct compared *item, int side)
{
	return format_weight(view->profile, 0, (uint64_t)item->mean[side]);
}

static bool counts_amounts(const struct profile *profile)
{
	return profile_weighs_heap(profile) || (profile->is_imported && !weighs_time(profile, 0));
}

static const char *measure_of(const struct diff_view *view)
{
	return weight_is_bytes(view->profile->weight)    ? "bytes"
	       : view->profile->weight == WEIGHT_OBJECTS ? "objects"
	       : counts_amounts(view->profile)           ? "counts"
	                                                 : "time";
}

static const char *verdict_of(const struct diff_view *view, const struct compared *item)
{
	static const char *const words[] = {"too few", "", "faster", "slower"}, *const of_heap[] = {"too few", "",
	                                                                                            "less", "more"};
	return item->fails ? "FAILS" : (counts_amounts(view->profile) ? of_heap : words)[item->change.verdict];
}

const char *diff_why_unknown(const struct diff *diff)
{
	if (diff->runs[BEFORE] < 2 || diff->runs[AFTER] < 2)
		return "too few samples to tell a change from noise, since one run shows no spread; record each side "
		       "with -r 5";
	if (diff->is_total_in_doubt)
		return "the total grew by more than the threshold, and the cause may be the machine or the program; "
		       "run the two sides in turns and add --absolute, or add --relative to leave the total out";
	// Where no run has anything, as when nothing leaks, nothing has grown.
	bool has_telling_one = diff->total.fails || diff->total.mean[AFTER] <= 0;
	array_each (item, &diff->items)
		has_telling_one |= item->change.verdict >= VERDICT_FASTER ||
		                   (item->change.verdict && item->change.interval.high < 2 * item->change.ratio);
	return has_telling_one ? NULL
	       : diff->comparisons
	           ? "too few samples to tell a change from noise, for runs that differ so much; raise -r, and "
	             "check that none was cut short"
	       : diff->is_of_heap
	           ? "too few samples to tell a change from noise; raise -r, or lower --heap-interval"
	           : "too few samples to tell a change from noise; make the runs longer, or raise -r or -F";
}

static char *describe_change(const struct change *change)
{
	return must_format(change->verdict ? "%s (%s)" : "%s", format_change(change->ratio).text,
	                   format_interval(change).text);
}

static char *describe_gate(const struct diff *diff)
{
	if (diff->total.fails)
		return must_format("failed: the total grew significantly by more than %g%%", diff->threshold * 100);
	if (!diff->failures && diff_why_unknown(diff))
		return must_strdup("undecided: it cannot pass; see the warning");
	if (!diff->failures)
		return must_format("passed: nothing grew significantly by more than %g%%", diff->threshold * 100);
	return must_format("failed: %zu grew significantly by more than %g%%", diff->failures,
	                   diff->threshold * 100);
}

static quality_t summary_of(const struct diff_view *view)
{
	const struct diff *diff = view->diff;
	quality_t lines = {0};
	for (int side = 0; side < SIDES; side++) {
		// The heap's count of samples is only a measure of its noise.
		char *samples =
		    profile_weighs_heap(view->profile)
		        ? must_strdup("")
		        : must_format(", %s samples in all", format_count((uint64_t)diff->total.samples[side]).text);
		array_push(&lines,
		           {side_names[side], must_format("%s: %zu run%s of %s%s", diff->labels[side], diff->runs[side],
		                                          plural(diff->runs[side]),
		                                          format_mean(view, &diff->total, side).text, samples)});
		free(samples);
	}
	array_push(&lines, {"Total", describe_change(&diff->total.change)});
	char *drift = describe_change(&diff->drift);
	if (!profile_weighs_heap(view->profile) || !diff->is_absolute)
		array_push(&lines, {"Drift", diff->drift_functions
		                                 ? must_format("%s, by %zu functions; it %s the changes below", drift,
		                                               diff->drift_functions,
		                                               diff->is_absolute ? "counts in" : "is taken out of")
		                                 : must_strdup("unknown, since no two functions with enough samples "
		                                               "changed alike; it counts in the changes below")});
	free(drift);
	if (diff->drift_functions && !diff->is_absolute && !diff->total.fails &&
	    (diff->drift.interval.low > 1.25 || (diff->drift.verdict && diff->drift.interval.high < 0.75)))
		array_push(&lines,
		           {"Note", must_strdup("so much drift may be the program's own; --absolute counts it")});
	if (diff_why_unknown(diff))
		array_push(&lines, {"Warning", must_strdup(diff_why_unknown(diff))});
	else
		array_push(&lines, {"Noise", must_format("the %zu interval%s below hold together with 95%% confidence",
		                                         diff->comparisons, plural(diff->comparisons))});
	if (diff->threshold >= 0)
		array_push(&lines, {"Gate", describe_gate(diff)});
	array_each (line, &lines)
		text_make_printable(line->text);
	return lines;
}

// Every one that fails is shown.
static size_t rows_to_show(const struct diff_view *view)
{
	return min_u64(view->diff->items.count, max_u64(view->most_rows, view->diff->failures));
}

void diff_as_text(const struct diff_view *view)
{
	const struct terminal *terminal = &view->terminal;
	const char *plain = terminal_style(terminal, STYLE_PLAIN);
	FILE *out = view->out;
	int width = weight_width(view->profile);
	quality_t lines = summary_of(view);
	array_each (line, &lines) {
		fprintf(out, "%s%-8s%s", terminal_style(terminal, STYLE_FAINT), line->label, plain);
		print_wrapped(out, terminal, line->text, 8);
	}
	quality_free(&lines);
	fprintf(out, "\n%s%*s %*s %8s  %-19s %-7s  Own %s in a run%s\n", terminal_style(terminal, STYLE_HEADING),
	        width, "Before", width, "After", "Change", "Interval", "", measure_of(view), plain);
	// A comparison has only names, so any may be an overload.
	struct function *functions = must_calloc(rows_to_show(view) + 1, sizeof *functions);
	for (size_t i = 0; i < rows_to_show(view); i++)
		functions[i] = (struct function){view->diff->items.items[i].name, "", FUNCTION_MANAGED};
	number_overloads(functions, rows_to_show(view));
	for (size_t i = 0; i < rows_to_show(view); i++) {
		const struct compared *item = &view->diff->items.items[i];
		enum text_style style = item->change.verdict == VERDICT_SLOWER   ? STYLE_HOT
		                        : item->change.verdict == VERDICT_FASTER ? STYLE_MANAGED
		                                                                 : STYLE_FAINT;
		int used = fprintf(out, "%*s %*s %8s  %-19s ", width, format_mean(view, item, BEFORE).text, width,
		                   format_mean(view, item, AFTER).text, format_change(item->change.ratio).text,
		                   format_interval(&item->change).text);
		fprintf(out, "%s%-7s%s  ", terminal_style(terminal, style), verdict_of(view, item), plain);
		used += 9 + fprintf(out, "%s", item->is_region ? "region " : "");
		print_function(out, terminal, &(struct function){item->name, "", .overload = functions[i].overload},
		               false, used);
	}
	free(functions);
	if (rows_to_show(view) < view->diff->items.count)
		fprintf(out, "  ... and %s more; --all shows them\n",
		        format_count(view->diff->items.count - rows_to_show(view)).text);
}

// Entities keep it text in a table too, where a code span would end at a bar.
static void put_markdown_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("\\`*_[]<>|&~#@$", *text))
			fprintf(out, "&#%d;", *text);
		else
			putc(*text, out);
	}
}

void diff_as_markdown(const struct diff_view *view)
{
	FILE *out = view->out;
	quality_t lines = summary_of(view);
	array_each (line, &lines) {
		fprintf(out, "- **%s** ", line->label);
		put_markdown_text(out, line->text);
		putc('\n', out);
	}
	quality_free(&lines);
	fprintf(out, "\n| Own %s in a run | Before | After | Change | Interval | |\n|---|--:|--:|--:|---|---|\n",
	        measure_of(view));
	for (size_t i = 0; i < rows_to_show(view); i++) {
		const struct compared *item = &view->diff->items.items[i];
		const char *bold = item->change.verdict >= VERDICT_FASTER ? "**" : "";
		fprintf(out, "| %s<code>", item->is_region ? "region " : "");
		put_markdown_text(out, item->name);
		fprintf(out, "</code> | %s | %s | %s | %s | %s%s%s |\n", format_mean(view, item, BEFORE).text,
		        format_mean(view, item, AFTER).text, format_change(item->change.ratio).text,
		        format_interval(&item->change).text, bold, verdict_of(view, item), bold);
	}
}

static json_t *json_percent(double ratio)
{
	return isfinite(ratio) ? json_real((ratio - 1) * 100) : json_null();
}

static json_t *json_of_change(const struct change *change)
{
	static const char *const verdicts[] = {"too_few_samples", "no_clear_change", "faster", "slower"};
	return json_pack("{s:o, s:o, s:s}", "change", json_percent(change->ratio), "interval",
	                 change->verdict ? json_pack("[o, o]", json_percent(change->interval.low),
	                                             json_percent(change->interval.high))
	                                 : json_null(),
	                 "verdict", verdicts[change->verdict]);
}

static json_t *json_of_item(const struct compared *item)
{
	json_t *object = json_pack("{s:s*, s:f, s:f}", "name", item->name, "before", item->mean[BEFORE], "after",
	                           item->mean[AFTER]);
	json_object_update_new(object, json_of_change(&item->change));
	return object;
}

void diff_as_json(const struct diff_view *view)
{
	const struct diff *diff = view->diff;
	json_t *regressions = json_array(), *functions = json_array(), *regions = json_array();
	array_each (item, &diff->items) {
		json_array_append_new(item->is_region ? regions : functions, json_of_item(item));
		if (item->fails)
			json_array_append_new(regressions, json_string(item->name));
	}
	if (diff->total.fails)
		json_array_append_new(regressions, json_string(TOTAL_NAME));
	json_t *all = json_pack("{s:o, s:s?, s:o, s:b, s:s, s:[I, I], s:I, s:o, s:o, s:o, s:o}", "regressions",
	                        regressions, "warning", diff_why_unknown(diff), "threshold",
	                        diff->threshold >= 0 ? json_real(diff->threshold * 100) : json_null(), "absolute",
	                        diff->is_absolute || !diff->drift_functions, "unit", weight_unit(view->profile),
	                        "runs", (json_int_t)diff->runs[BEFORE], (json_int_t)diff->runs[AFTER],
	                        "comparisons", (json_int_t)diff->comparisons, "total", json_of_item(&diff->total),
	                        "drift", diff->drift_functions ? json_of_change(&diff->drift) : json_null(),
	                        "functions", functions, "regions", regions);
	print_json(view->out, all, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
}

static const struct swatch swatches[] = {
    {"Slower", {240, 96, 84}}, {"Faster", {96, 156, 240}}, {"No clear change", {218, 218, 218}}};

// The deeper the colour, the larger the change.
static struct swatch paint(const void *context, uint32_t function, char **remark)
{
	const struct diff_view *view = context;
	const struct compared *item = diff_find(view->diff, view->profile, function);
	struct swatch swatch = swatches[2];
	if (!item)
		return swatch;
	char *change = describe_change(&item->change);
	*remark = must_format("; own %s %s before, %s after: %s", measure_of(view),
	                      format_mean(view, item, BEFORE).text, format_mean(view, item, AFTER).text, change);
	free(change);
	double depth =
	    item->change.verdict >= VERDICT_FASTER ? fmin(0.45 + 1.5 * fabs(log(item->change.ratio)), 1) : 0;
	for (int i = 0; i < 3; i++)
		swatch.colour[i] = (uint8_t)(swatch.colour[i] * (1 - depth) +
		                             swatches[item->change.verdict == VERDICT_FASTER].colour[i] * depth);
	return swatch;
}

void diff_as_svg(const struct diff_view *view)
{
	const struct diff *diff = view->diff;
	char *title = must_format("%s against %s: total %s, drift %s%s", diff->labels[AFTER], diff->labels[BEFORE],
	                          format_change(diff->total.change.ratio).text,
	                          diff->drift_functions ? format_change(diff->drift.ratio).text : "unknown",
	                          diff_why_unknown(diff) ? "; too few samples to tell" : "");
	text_make_printable(title);
	draw_flame_graph(&(struct export){view->profile, view->out},
	                 &(struct painting){title, swatches, COUNT_OF(swatches), paint, view});
	free(title);
}
