#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "report/format.h"
#include "report/views.h"

enum { MOST_UNSAMPLED_SHOWN = 10 };

static void begin_line(const struct view *view, const char *label)
{
	fprintf(view->out, "  %-8s ", label);
}

static void print_time(const struct view *view, const uint64_t time[STATE_COUNT])
{
	const struct profile *profile = view->profile;
	uint64_t used = profile->totals[TOTAL_CPU_USED], start_up = profile->totals[TOTAL_CPU_START_UP];
	if (profile->mode == MODE_WALL) {
		uint64_t all = time[STATE_RUNNING] + time[STATE_RUNNABLE] + time[STATE_BLOCKED],
		         lived = profile->totals[TOTAL_THREAD_TIME];
		begin_line(view, "Threads");
		fprintf(view->out, "%s accounted for, of %s that they lived (%s): ", format_time(all).text,
		        format_time(lived).text, format_share(all, lived).text);
		fprintf(view->out, "%s running, %s waiting for a CPU, %s blocked\n",
		        format_share(time[STATE_RUNNING], all).text, format_share(time[STATE_RUNNABLE], all).text,
		        format_share(time[STATE_BLOCKED], all).text);
	}
	begin_line(view, "CPU time");
	fprintf(view->out, "%s sampled, of %s used (%s)",
	        time[STATE_RUNNING] ? format_time(time[STATE_RUNNING]).text : "none",
	        used ? format_time(used).text : "none", format_share(time[STATE_RUNNING], used).text);
	if (start_up > used / 100)
		fprintf(view->out, "; %s passed before sampling could begin", format_time(start_up).text);
	fputc('\n', view->out);
}

static void print_events(const struct view *view, uint64_t sampled)
{
	const struct profile *profile = view->profile;
	double scale = profile_scale(profile);
	uint64_t counted = profile->totals[TOTAL_EVENTS_COUNTED];
	begin_line(view, "Events");
	fprintf(view->out, "%s %s sampled", sampled ? format_weight(profile, 0, sampled).text : "no",
	        profile->events.items[0]);
	if (counted && scale <= 1)
		fprintf(view->out, ", of %s counted (%s)", format_weight(profile, 0, counted).text,
		        format_share(sampled, counted).text);
	fprintf(view->out, ", in %s of CPU time\n", format_time(max_u64(profile->totals[TOTAL_CPU_USED], 1)).text);
	if (scale > 1) {
		begin_line(view, "Scaled");
		fprintf(view->out,
		        "the events had the PMU for %.0f%% of the time, so all counts are scaled up by %.2f\n",
		        100 / scale, scale);
	}
}

// Continues a line with "; COUNT what", if the count is not zero.
static void print_clause(const struct view *view, uint64_t count, const char *what)
{
	if (count)
		fprintf(view->out, "; %s %s", format_count(count).text, what);
}

static void print_samples(const struct view *view)
{
	const struct profile *profile = view->profile;
	const uint64_t *totals = profile->totals;
	uint64_t used = excess(totals[TOTAL_CPU_USED], totals[TOTAL_CPU_START_UP]);
	begin_line(view, "Samples");
	fputs(format_count(totals[TOTAL_INTERRUPTS]).text, view->out);
	if (profile->mode != MODE_EVENT)
		fprintf(view->out, " on the CPU: %.0f Hz delivered, %.0f Hz asked",
		        used ? (double)totals[TOTAL_INTERRUPTS] * SECOND / (double)used : 0,
		        (double)SECOND / (double)profile->period);
	print_clause(view, totals[TOTAL_DROPPED_BY_LIMIT],
	             "dropped by the limit on waiting samples (--max-samples, maxsamples=)");
	print_clause(view, totals[TOTAL_DROPPED_RING_FULL], "dropped because the collector fell behind");
	print_clause(view, totals[TOTAL_DROPPED_UNFINISHED], "dropped as their process died");
	bool none = !totals[TOTAL_DROPPED_BY_LIMIT] && !totals[TOTAL_DROPPED_RING_FULL] &&
	            !totals[TOTAL_DROPPED_UNFINISHED];
	fputs(none ? "; none dropped\n" : "\n", view->out);
}

static void print_stacks(const struct view *view)
{
	const uint64_t *totals = view->profile->totals;
	uint64_t all = 0;
	for (int i = TOTAL_STACKS_WHOLE; i <= TOTAL_STACKS_NO_FRAME_POINTER; i++)
		all += totals[i];
	if (!all)
		return;
	char by_limit[96];
	snprintf(by_limit, sizeof by_limit, "truncated to %s frames (--max-frames, maxframes=)",
	         format_count(view->profile->max_frames).text);
	begin_line(view, "Stacks");
	fprintf(view->out, "%s whole", format_share(totals[TOTAL_STACKS_WHOLE], all).text);
	print_clause(view, totals[TOTAL_STACKS_FRAME_LIMIT], by_limit);
	print_clause(view, totals[TOTAL_STACKS_NO_RULE], "incomplete at code without unwind information");
	print_clause(view, totals[TOTAL_STACKS_PAST_COPY],
	             "incomplete beyond the part of the stack that was copied");
	print_clause(view, totals[TOTAL_STACKS_NO_FRAME_POINTER], "incomplete for lack of a frame pointer");
	fputc('\n', view->out);
}

static bool is_same_case(const struct profile_process *a, const struct profile_process *b)
{
	return strcmp(a->name, b->name) == 0 && strcmp(a->not_sampled, b->not_sampled) == 0;
}

static void print_unsampled(const struct view *view)
{
	struct {
		const struct profile_process *first;
		uint64_t count;
	} cases[MOST_UNSAMPLED_SHOWN + 1] = {0};
	array_each (process, &view->profile->processes) {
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
		begin_line(view, "Missing");
		if (i == MOST_UNSAMPLED_SHOWN)
			fprintf(view->out, "%s more processes were not sampled\n", format_count(cases[i].count).text);
		else if (cases[i].count == 1)
			fprintf(view->out, "%s (pid %u) was not sampled: %s\n", first->name, first->pid,
			        first->not_sampled);
		else
			fprintf(view->out, "%s (%s processes) was not sampled: %s\n", first->name,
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

static void print_nameless(const struct view *view, uint64_t sampled)
{
	enum { MOST_SHOWN = 3, LEAST_PERCENT = 2 };
	const struct profile *profile = view->profile;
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
		begin_line(view, "Names");
		fprintf(view->out, "%s is in ", format_share(modules.items[i].weight, sampled).text);
		if (!*module)
			fputs("code that no runtime named; have its JIT write a perf map or a jitdump\n", view->out);
		else
			fprintf(view->out, "functions of %s without symbols; %s, and record again\n",
			        text_file_name(module),
			        text_starts_with(module, "/usr/") || text_starts_with(module, "/lib") || *module == '['
			            ? "install its debug package (-dbgsym) or set DEBUGINFOD_URLS"
			            : "do not strip it, or keep its debug file beside it");
	}
	if (profile->totals[TOTAL_JIT_JUNK]) {
		begin_line(view, "Names");
		fprintf(view->out, "skipped %s junk line%s or record%s in perf maps and jitdumps\n",
		        format_count(profile->totals[TOTAL_JIT_JUNK]).text, plural(profile->totals[TOTAL_JIT_JUNK]),
		        plural(profile->totals[TOTAL_JIT_JUNK]));
	}
	array_free(&modules);
	map_free(&index);
}

static void print_caveats(const struct view *view, uint64_t sampled)
{
	const struct profile *profile = view->profile;
	uint64_t on_tick = profile->totals[TOTAL_THREADS_TICK_BOUND],
	         unsampled = profile->totals[TOTAL_THREADS_UNSAMPLED];
	uint64_t reachable = excess(profile->totals[TOTAL_CPU_USED], profile->totals[TOTAL_CPU_START_UP]);
	char loss[256];
	print_nameless(view, sampled);
	print_unsampled(view);
	if (unsampled) {
		begin_line(view, "Missing");
		fprintf(view->out, "%s thread%s gave no %s\n", format_count(unsampled).text, plural(unsampled),
		        profile->mode == MODE_EVENT
		            ? "samples: not started by pthread_create, sandboxed, or out of locked memory (ulimit -l)"
		            : "CPU samples: not started by pthread_create, or out of timers");
	}
	if (profile->mode != MODE_EVENT && reachable > 50 * max_u64(profile->period, 4 * MILLISECOND) &&
	    sampled < reachable / 3 * 2) {
		begin_line(view, "Missing");
		fprintf(view->out, "%s of CPU time gave no samples, so the shares below are of the rest\n",
		        format_time(reachable - sampled).text);
	}
	if (on_tick) {
		begin_line(view, "Note");
		fprintf(view->out,
		        "sampling was tick-bound for %s thread%s: the kernel's tick limits the rate, brief threads and "
		        "processes "
		        "can be missed, and work in step with the tick can be misjudged\n",
		        format_count(on_tick).text, plural(on_tick));
	}
	if (profile->totals[TOTAL_THROTTLES]) {
		begin_line(view, "Missing");
		fprintf(view->out,
		        "the kernel throttled sampling %s time%s, and what happened meanwhile is left out; raise -c or "
		        "lower -F\n",
		        format_count(profile->totals[TOTAL_THROTTLES]).text, plural(profile->totals[TOTAL_THROTTLES]));
	}
	if (profile->totals[TOTAL_NOTICES_LOST]) {
		begin_line(view, "Note");
		fputs("the collector stalled and missed news of threads or code, so some code has no name\n",
		      view->out);
	}
	array_each (note, &profile->notes) {
		begin_line(view, "Note");
		fprintf(view->out, "%s\n", *note);
	}
	if (profile_describe_loss(profile, loss, sizeof loss)) {
		begin_line(view, "Warning");
		fprintf(view->out, "%s\n", loss);
	}
}

void view_quality(const struct view *view)
{
	const struct profile *profile = view->profile;
	uint64_t time[STATE_COUNT] = {0};
	array_each (row, &profile->rows)
		time[row->state] += row->weight;
	fprintf(view->out, "%s profile of %s (%s)\n",
	        !profile->engine              ? "Mono's"
	        : profile->mode == MODE_WALL  ? "Wall-clock"
	        : profile->mode == MODE_EVENT ? "Event"
	                                      : "CPU",
	        profile->command ? profile->command : "an unknown command",
	        profile->duration ? format_time(profile->duration).text : "0 s");
	if (profile->engine) {
		if (profile->mode == MODE_EVENT)
			print_events(view, time[STATE_RUNNING]);
		else
			print_time(view, time);
		print_samples(view);
		print_stacks(view);
		begin_line(view, "Engine");
		fprintf(view->out, "%s\n", profile->engine);
	} else {
		begin_line(view, "Samples");
		fprintf(view->out, "%s, each taken for %s\n", format_count(time[STATE_RUNNING] / profile->period).text,
		        format_time(profile->period).text);
		begin_line(view, "Note");
		fputs("Mono's own profiler also samples waiting threads, keeps 32 managed frames, and does not say "
		      "what it lost\n",
		      view->out);
	}
	print_caveats(view, time[STATE_RUNNING]);
}
