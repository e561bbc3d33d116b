#include "report/analysis/quality.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/containers/map.h"
#include "base/text.h"
#include "report/analysis/absent_scripts.h"
#include "report/analysis/heap_summary.h"
#include "report/analysis/tables.h"
#include "report/text/format.h"

enum { MOST_UNSAMPLED_SHOWN = 10 };

struct summary {
	const struct profile *profile;
	quality_t lines;
	absent_scripts_t absent;
};

// Begins a line, or with a NULL label continues the last one.
PRINTF_LIKE(3) static void add_line(struct summary *summary, const char *label, const char *format, ...)
{
	char more[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(more, sizeof more, format, arguments);
	va_end(arguments);
	text_make_printable(more);
	if (label)
		array_push(&summary->lines, {label, NULL});
	char **text = &summary->lines.items[summary->lines.count - 1].text;
	char *longer = must_format("%s%s", label ? "" : *text, more);
	free(*text);
	*text = longer;
}

#define append(summary, ...) add_line(summary, NULL, __VA_ARGS__)

static void describe_time(struct summary *summary, const uint64_t time[STATE_COUNT])
{
	const struct profile *profile = summary->profile;
	uint64_t used = profile->totals[TOTAL_CPU_USED], start_up = profile->totals[TOTAL_CPU_START_UP];
	if (profile->mode == MODE_WALL) {
		uint64_t all = time[STATE_RUNNING] + time[STATE_RUNNABLE] + time[STATE_BLOCKED],
		         lived = profile->totals[TOTAL_THREAD_TIME];
		add_line(summary, "Threads", "%s accounted for, of %s that they lived (%s): ", format_time(all).text,
		         format_time(lived).text, format_share(all, lived).text);
		append(summary, "%s running, %s waiting for a CPU, %s blocked",
		       format_share(time[STATE_RUNNING], all).text, format_share(time[STATE_RUNNABLE], all).text,
		       format_share(time[STATE_BLOCKED], all).text);
	}
	const char *task_name = "async task";
	array_each (thread, &profile->threads)
		task_name = is_task_tid(thread->tid) ? thread->name : task_name;
	if (profile->awaited)
		add_line(summary, "Awaits", "%s pending besides, on no thread; shown as blocked threads named %s",
		         format_time(profile->awaited).text, task_name);
	add_line(summary, "CPU time", "%s sampled, of %s used (%s)",
	         time[STATE_RUNNING] ? format_time(time[STATE_RUNNING]).text : "none",
	         used ? format_time(used).text : "none", format_share(time[STATE_RUNNING], used).text);
	if (start_up > used / 100)
		append(summary, "; %s passed before sampling could begin", format_time(start_up).text);
}

static void describe_events(struct summary *summary, uint64_t sampled)
{
	const struct profile *profile = summary->profile;
	double scale = profile_scale(profile);
	uint64_t counted = profile->totals[TOTAL_EVENTS_COUNTED];
	add_line(summary, "Events", "%s %s sampled", sampled ? format_weight(profile, 0, sampled).text : "no",
	         profile->events.items[0]);
	if (counted && scale <= 1)
		append(summary, ", of %s counted (%s)", format_weight(profile, 0, counted).text,
		       format_share(sampled, counted).text);
	if (!profile->totals[TOTAL_TIME_PAUSED])
		append(summary, ", in %s of CPU time", format_time(max_u64(profile->totals[TOTAL_CPU_USED], 1)).text);
	if (scale > 1)
		add_line(summary, "Scaled",
		         "the events had the PMU for %.0f%% of the time, so all counts are scaled up by %.2f",
		         100 / scale, scale);
}

// Continues a line with "; COUNT what", if the count is not zero.
static void append_count(struct summary *summary, uint64_t count, const char *what)
{
	if (count)
		append(summary, "; %s %s", format_count(count).text, what);
}

static void describe_samples(struct summary *summary)
{
	const struct profile *profile = summary->profile;
	const uint64_t *totals = profile->totals;
	uint64_t used = saturating_sub(totals[TOTAL_CPU_USED], totals[TOTAL_CPU_START_UP]);
	add_line(summary, "Samples", "%s", format_count(totals[TOTAL_INTERRUPTS]).text);
	if (profile->mode != MODE_EVENT)
		append(summary, " on the CPU: %.0f Hz delivered, %.0f Hz asked",
		       used ? (double)totals[TOTAL_INTERRUPTS] * SECOND / (double)used : 0,
		       (double)SECOND / (double)profile->period);
	append_count(summary, totals[TOTAL_DROPPED_BY_LIMIT],
	             "dropped by the limit on waiting samples (--max-samples, maxsamples=)");
	append_count(summary, totals[TOTAL_DROPPED_BUFFER_FULL], "dropped because the collector fell behind");
	append_count(summary, totals[TOTAL_DROPPED_UNFINISHED], "dropped as their process died");
	if (!totals[TOTAL_DROPPED_BY_LIMIT] && !totals[TOTAL_DROPPED_BUFFER_FULL] &&
	    !totals[TOTAL_DROPPED_UNFINISHED])
		append(summary, "; none dropped");
}

static void describe_stacks(struct summary *summary)
{
	const uint64_t *totals = summary->profile->totals;
	uint64_t all = profile_stack_count(summary->profile);
	if (!all)
		return;
	uint64_t lacking = 0;
	array_each (absent, &summary->absent)
		lacking += absent->weight;
	char by_limit[96];
	snprintf(by_limit, sizeof by_limit, "truncated to %s frames (--max-frames, maxframes=)",
	         format_count(summary->profile->max_frames).text);
	add_line(summary, "Stacks", "%s whole%s", format_share(totals[TOTAL_STACKS_WHOLE], all).text,
	         lacking > profile_weight(summary->profile) / 2 ? " in native frames only" : "");
	append_count(summary, totals[TOTAL_STACKS_FRAME_LIMIT], by_limit);
	append_count(summary, totals[TOTAL_STACKS_NO_RULE], "incomplete at code without unwind information");
	append_count(summary, totals[TOTAL_STACKS_PAST_COPY],
	             "incomplete beyond the part of the stack that was copied");
	append_count(summary, totals[TOTAL_STACKS_NO_FRAME_POINTER], "incomplete for lack of a frame pointer");
}

static bool is_same_case(const struct profile_process *a, const struct profile_process *b)
{
	return strcmp(a->name, b->name) == 0 && strcmp(a->not_sampled, b->not_sampled) == 0;
}

static void describe_unsampled(struct summary *summary)
{
	struct {
		const struct profile_process *first;
		uint64_t count;
	} cases[MOST_UNSAMPLED_SHOWN + 1] = {0};
	array_each (process, &summary->profile->processes) {
		size_t i = 0;
		if (!*process->not_sampled)
			continue;
		while (i < MOST_UNSAMPLED_SHOWN && cases[i].first && !is_same_case(cases[i].first, process))
			i++;
		cases[i].first = cases[i].first ? cases[i].first : process;
		cases[i].count++;
	}
	for (size_t i = 0; i <= MOST_UNSAMPLED_SHOWN && cases[i].first; i++) {
		const struct profile_process *first = cases[i].first;
		if (i == MOST_UNSAMPLED_SHOWN)
			add_line(summary, "Missing", "%s more processes were not sampled",
			         format_count(cases[i].count).text);
		else if (cases[i].count == 1)
			add_line(summary, "Missing", "%s (pid %u) was not sampled: %s", first->name, first->pid,
			         first->not_sampled);
		else
			add_line(summary, "Missing", "%s (%s processes) was not sampled: %s", first->name,
			         format_count(cases[i].count).text, first->not_sampled);
	}
}

struct nameless {
	const char *module; // "" for code in no module
	uint64_t weight;
};

static int heaviest_first(const void *left, const void *right)
{
	return compare_u64(((const struct nameless *)right)->weight, ((const struct nameless *)left)->weight);
}

// As the agent words it for a runtime that it has to leave alone.
static bool has_note_on_names(const struct profile *profile)
{
	bool has = false;
	array_each (note, &profile->notes)
		has |= strstr(*note, " no names: ") != NULL;
	return has;
}

static void describe_nameless(struct summary *summary, uint64_t sampled)
{
	enum { MOST_SHOWN = 3, LEAST_PERCENT = 2 };
	const struct profile *profile = summary->profile;
	ARRAY(struct nameless) modules = {0};
	struct map index = {0};
	array_each (row, &profile->rows) {
		const struct function *leaf = &profile->functions.items[profile->nodes.items[row->node].function];
		if (row->state == STATE_RUNNING &&
		    (function_lacks_symbol(leaf) || strcmp(leaf->name, MARKER_UNKNOWN) == 0)) {
			struct text_key key = map_key_of_text(leaf->module, 0);
			array_intern(&modules, &index, key.key, key.subkey, {leaf->module, 0})->weight += row->weight;
		}
	}
	array_sort(&modules, heaviest_first);
	for (size_t i = 0;
	     i < min_u64(modules.count, MOST_SHOWN) && modules.items[i].weight >= sampled / (100 / LEAST_PERCENT);
	     i++) {
		const char *module = modules.items[i].module;
		add_line(summary, "Names", "%s is in ", format_share(modules.items[i].weight, sampled).text);
		if (!*module && profile->is_imported)
			append(summary, "code that has no name; if it is a JIT's, have that write a perf map");
		else if (!*module)
			append(summary, "code that no runtime named; %s",
			       has_note_on_names(profile) ? "a note below says why"
			                                  : "have its JIT write a perf map or a jitdump");
		else if (profile->is_imported)
			append(summary, "%s, for which no symbols of the recorded build were found",
			       text_file_name(module));
		else
			append(summary, "functions of %s without symbols; %s, and record again", text_file_name(module),
			       text_starts_with(module, "/usr/") || text_starts_with(module, "/lib") || *module == '['
			           ? "install its debug package (-dbgsym) or set DEBUGINFOD_URLS"
			           : "do not strip it, or keep its debug file beside it");
	}
	uint64_t scripts = profile->weight ? 0 : profile->totals[TOTAL_SCRIPT_STACKS],
	         rejected = profile->totals[TOTAL_SCRIPT_STACKS_REJECTED],
	         dropped = profile->totals[TOTAL_SCRIPT_CALLS_DROPPED];
	if (scripts)
		add_line(summary, "Scripts", "%s of %s stacks have their script frames; %s rejected",
		         format_share(saturating_sub(scripts, rejected), scripts).text, format_count(scripts).text,
		         rejected ? format_count(rejected).text : "none");
	if (scripts && dropped)
		append(summary,
		       "; they were read a moment after the sample, so in %s a brief native call counts as its caller",
		       format_share(dropped, scripts).text);
	if (profile->totals[TOTAL_JIT_SKIPPED])
		add_line(summary, "Names", "skipped %s junk line%s or record%s in perf maps and jitdumps",
		         format_count(profile->totals[TOTAL_JIT_SKIPPED]).text,
		         plural(profile->totals[TOTAL_JIT_SKIPPED]), plural(profile->totals[TOTAL_JIT_SKIPPED]));
	array_free(&modules);
	map_free(&index);
}

static void describe_caveats(struct summary *summary, uint64_t sampled)
{
	const struct profile *profile = summary->profile;
	uint64_t on_tick = profile->totals[TOTAL_THREADS_ON_TICK],
	         unsampled = profile->totals[TOTAL_THREADS_UNSAMPLED];
	uint64_t reachable = saturating_sub(profile->totals[TOTAL_CPU_USED], profile->totals[TOTAL_CPU_START_UP]);
	if (profile->totals[TOTAL_TIME_PAUSED])
		add_line(summary, "Paused", "for %s, which is left out%s",
		         format_time(profile->totals[TOTAL_TIME_PAUSED]).text,
		         sampled ? "" : "; sonde_resume() or the control FIFO ends a pause");
	describe_unsampled(summary);
	array_each (absent, &summary->absent)
		add_line(
		    summary, "Missing",
		    "%s script frames are absent from %s of the profile, which shows the interpreter's own functions "
		    "there",
		    absent->language, format_share(absent->weight, profile_weight(profile)).text);
	if (unsampled)
		add_line(summary, "Missing", "%s thread%s gave no %s", format_count(unsampled).text, plural(unsampled),
		         profile->mode == MODE_EVENT
		             ? "samples: not started by pthread_create, sandboxed, or out of locked memory (ulimit -l)"
		             : "CPU samples: not started by pthread_create, or out of timers");
	if (profile->mode != MODE_EVENT && reachable > 50 * max_u64(profile->period, 4 * MILLISECOND) &&
	    sampled < reachable / 3 * 2)
		add_line(summary, "Missing", "%s of CPU time gave no samples, so the shares below are of the rest",
		         format_time(reachable - sampled).text);
	if (on_tick)
		add_line(
		    summary, "Note",
		    "sampling was limited to the kernel's timer tick for %s thread%s: brief processes can be missed, "
		    "and work in step with the tick can be misjudged by more than any margin shows",
		    format_count(on_tick).text, plural(on_tick));
	if (profile->totals[TOTAL_THROTTLES])
		add_line(
		    summary, "Missing",
		    "the kernel throttled sampling %s time%s, and what happened meanwhile is left out; raise -c or "
		    "lower -F",
		    format_count(profile->totals[TOTAL_THROTTLES]).text, plural(profile->totals[TOTAL_THROTTLES]));
}

static void describe_notes(struct summary *summary)
{
	const struct profile *profile = summary->profile;
	char loss[256];
	if (profile->totals[TOTAL_NOTICES_LOST])
		add_line(summary, "Note",
		         "the collector stalled and missed news of threads or code, so some code has no name");
	array_each (note, &profile->notes) {
		const char *of_heap = text_after(*note, HEAP_NOTE_PREFIX);
		add_line(summary, of_heap ? "Missing" : "Note", "%s", of_heap ? of_heap : *note);
	}
	if (profile_describe_loss(profile, loss, sizeof loss))
		add_line(summary, "Warning", "%s", loss);
}

static void describe_event_stacks(struct summary *summary, const char *whole, const char *limit,
                                  const char *incomplete)
{
	const struct profile *profile = summary->profile;
	uint64_t all = 0, truncated = 0, lacking = 0;
	uint32_t *roots = must_calloc(profile->nodes.count, sizeof *roots);
	for (size_t i = 1; i < profile->nodes.count; i++)
		roots[i] = profile->nodes.items[i].caller ? roots[profile->nodes.items[i].caller]
		                                          : profile->nodes.items[i].function;
	array_each (row, &profile->rows) {
		const struct function *root = &profile->functions.items[roots[row->node]];
		all += row->weight;
		if (root->kind == FUNCTION_MARKER && strcmp(root->name, MARKER_START_UP) != 0)
			*(strcmp(root->name, MARKER_TRUNCATED) == 0 ? &truncated : &lacking) += row->weight;
	}
	free(roots);
	add_line(summary, "Stacks", "%s whole%s", format_share(all - truncated - lacking, all).text, whole);
	if (truncated)
		append(summary, "; %s truncated (raise %s)", format_share(truncated, all).text, limit);
	if (lacking)
		append(summary, "; %s incomplete%s", format_share(lacking, all).text, incomplete);
}

// Nothing is sampled, so only the stacks can fall short.
static void describe_runtime_events(struct summary *summary)
{
	static const char *const nouns[WEIGHT_COUNT] = {"", "allocated", "objects allocated",
	                                                "of waiting for locks", "exceptions thrown"};
	const struct profile *profile = summary->profile;
	add_line(summary, "Events", "%s %s", format_weight(profile, 0, profile->sampled[STATE_RUNNING]).text,
	         nouns[profile->weight]);
	if (!profile->engine) {
		add_line(summary, "Stacks",
		         "Mono's own profiler keeps at most 32 frames, and does not say which stacks it cut");
		return;
	}
	describe_event_stacks(summary, ", of managed frames", "maxframes=", " or in the runtime itself");
}

// Another profiler's file does not say how much there was to sample.
static void describe_import(struct summary *summary)
{
	const struct profile *profile = summary->profile;
	const uint64_t *totals = profile->totals, *time = profile->sampled;
	uint64_t all = time[STATE_RUNNING] + time[STATE_RUNNABLE] + time[STATE_BLOCKED];
	add_line(summary, "Source", "%s%s", profile->log_count ? "the first is " : "", profile->engine);
	add_line(summary, "Total", "%s", all ? format_weight(profile, 0, all).text : "0");
	if (!weight_is_bytes(profile->weight))
		append(summary, " %s%s", weighs_time(profile, 0) ? "of " : "", profile_measure(profile));
	if (totals[TOTAL_INTERRUPTS] && strcmp(profile_measure(profile), "samples") != 0)
		append(summary, " in %s sample%s", format_count(totals[TOTAL_INTERRUPTS]).text,
		       plural(totals[TOTAL_INTERRUPTS]));
	describe_stacks(summary);
	if (totals[TOTAL_DROPPED_BUFFER_FULL])
		add_line(summary, "Missing",
		         "%s record%s lost as a buffer was full; give 'perf record' a larger -m or a lower -F",
		         format_count(totals[TOTAL_DROPPED_BUFFER_FULL]).text,
		         totals[TOTAL_DROPPED_BUFFER_FULL] == 1 ? " was" : "s were");
}

static bool lacks_sampling(const struct profile *profile)
{
	return profile->engine && strcmp(profile->engine, ENGINE_WITHOUT_SAMPLING) == 0;
}

char *profile_title(const struct profile *profile)
{
	static const char *const weighed[WEIGHT_COUNT] = {"",          "Allocation", "Allocation", "Lock",
	                                                  "Exception", "Live heap",  "Peak heap"};
	uint64_t parts = profile->log_count ? profile->log_count : profile_run_count(profile);
	char of_parts[48] = "";
	if (parts > 1)
		snprintf(of_parts, sizeof of_parts, "%s %s, ", format_count(parts).text,
		         profile->log_count ? "logs" : "runs");
	if (profile->is_imported && !profile->duration)
		return must_format("Imported profile%s%s", profile->command ? " of " : "",
		                   profile->command ? profile->command : "");
	return must_format("%s profile of %s (%s%s)",
	                   profile->weight               ? weighed[profile->weight]
	                   : !profile->engine            ? "Mono's"
	                   : lacks_sampling(profile)     ? "Runtime"
	                   : profile->mode == MODE_WALL  ? "Wall-clock"
	                   : profile->mode == MODE_EVENT ? "Event"
	                                                 : "CPU",
	                   profile->command ? profile->command : "an unknown command", of_parts,
	                   profile->duration ? format_time(profile->duration).text : "0 s");
}

static void describe_all(struct summary *summary)
{
	const struct profile *profile = summary->profile;
	const uint64_t *time = profile->sampled;
	if (profile->is_imported) {
		describe_import(summary);
	} else if (profile_weighs_heap(profile)) {
		heap_add_summary(&summary->lines, profile);
		if (profile->rows.count)
			describe_event_stacks(summary, "", "--max-frames", "");
		describe_unsampled(summary);
	} else if (profile->weight) {
		describe_runtime_events(summary);
	} else if (lacks_sampling(profile) && !profile->totals[TOTAL_INTERRUPTS]) {
		add_line(summary, "Samples", "none were asked for; add the option `sample` or `sample-real`");
	} else if (profile->engine) {
		if (profile->mode == MODE_EVENT)
			describe_events(summary, time[STATE_RUNNING]);
		else
			describe_time(summary, time);
		describe_samples(summary);
		describe_stacks(summary);
		add_line(summary, "Engine", "%s", profile->engine);
		uint64_t on_tick = min_u64(profile->totals[TOTAL_CPU_ON_TICK], time[STATE_RUNNING]);
		if (on_tick && strstr(profile->engine, "perf_event clock"))
			append(summary, "; but CPU timers alone for %s of the time",
			       format_share(on_tick, time[STATE_RUNNING]).text);
	} else {
		add_line(summary, "Samples", "%s, each taken for %s",
		         format_count(time[STATE_RUNNING] / profile->period).text, format_time(profile->period).text);
		add_line(summary, "Note",
		         "Mono's own profiler also samples waiting threads, keeps 32 managed frames, and does not say "
		         "what it lost");
	}
	if (profile->heap.interval && !profile->weight)
		heap_add_summary(&summary->lines, profile);
	uint64_t shown = 0, running = 0,
	         all = time[STATE_RUNNING] + time[STATE_RUNNABLE] + time[STATE_BLOCKED] + profile->awaited;
	array_each (row, &profile->rows) {
		shown += row->weight;
		running += row->state == STATE_RUNNING ? row->weight : 0;
	}
	describe_nameless(summary, running);
	if (!profile->weight && !lacks_sampling(profile))
		describe_caveats(summary, time[STATE_RUNNING]);
	describe_notes(summary);
	// Scaling rounds each row.
	if (shown + profile->rows.count < all)
		add_line(summary, "Filtered", "%s of %s is left (%s), and shares are of that",
		         shown ? format_weight(profile, 0, shown).text : "none", format_weight(profile, 0, all).text,
		         format_share(shown, all).text);
}

quality_t quality_of(const struct profile *profile)
{
	struct summary summary = {profile, .absent = absent_scripts_of(profile)};
	describe_all(&summary);
	array_free(&summary.absent);
	return summary.lines;
}

void quality_add_regions(quality_t *lines, const struct profile *profile)
{
	enum { MOST_SHOWN = 20 };
	struct summary summary = {profile, *lines};
	struct table table = table_of_regions(profile, &(struct filter){0});
	for (const struct entry *entry = table.entries.items;
	     entry < table.entries.items + min_u64(table.entries.count, MOST_SHOWN); entry++) {
		const struct profile_region *region = &profile->regions.items[entry->index];
		add_line(&summary, "Region", "%s: %s time%s, %s elapsed; sampled:", region->path,
		         format_count(region->count).text, plural(region->count), format_time(region->elapsed).text);
		for (size_t i = 0; i < max_u64(profile->events.count, 1); i++)
			append(&summary, "%s %s%s%s", i ? "," : "", format_weight(profile, i, entry->self[i]).text,
			       profile->events.count ? " " : "", profile->events.count ? profile->events.items[i] : "");
	}
	table_free(&table);
	*lines = summary.lines;
}

void quality_free(quality_t *lines)
{
	array_each (line, lines)
		free(line->text);
	array_free(lines);
}

bool quality_needs_margins(const struct profile *profile)
{
	return profile->mode == MODE_CPU &&
	       profile->totals[TOTAL_CPU_ON_TICK] > profile->sampled[STATE_RUNNING] / 10;
}

double quality_margin(const struct profile *profile, uint64_t weight, uint64_t all)
{
	const double z = 1.96;
	double sampled = (double)max_u64(profile->sampled[STATE_RUNNING], 1),
	       used = (double)profile->totals[TOTAL_CPU_USED];
	double samples = (double)profile->totals[TOTAL_INTERRUPTS] * (double)all / sampled + z * z;
	double share = (double)weight / (double)max_u64(all, 1);
	// Agresti and Coull's interval, which does not vanish at a share of 0 or 1.
	double centre = (share * (samples - z * z) + z * z / 2) / samples;
	double unexplained = fabs(used - sampled) / fmax(used, sampled);
	return fmin(z * sqrt(centre * (1 - centre) / samples) + unexplained * fmax(share, 1 - share), 1);
}
