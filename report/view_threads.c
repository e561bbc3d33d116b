#include <inttypes.h>

#include "report/format.h"
#include "report/views.h"

struct line {
	const struct profile_thread *thread;
	uint64_t time[STATE_COUNT], all;
};

static int busiest_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	int order = compare_u64(b->time[STATE_RUNNING], a->time[STATE_RUNNING]);
	order = order ? order : compare_u64(b->all, a->all);
	return order ? order : compare_u64((uintptr_t)a->thread, (uintptr_t)b->thread);
}

static void print_line(const struct view *view, const struct line *line, uint64_t on_cpu, int width)
{
	const struct profile_thread *thread = line->thread;
	const struct profile_process *process = &view->profile->processes.items[thread->process];
	fprintf(view->out, "%7s %*s", format_share(line->time[STATE_RUNNING], on_cpu).text, width,
	        format_weight(view->profile, 0, line->time[STATE_RUNNING]).text);
	if (view->profile->mode == MODE_WALL)
		fprintf(view->out, " %9s %9s", format_time(line->time[STATE_RUNNABLE]).text,
		        format_time(line->time[STATE_BLOCKED]).text);
	fprintf(view->out, "  %s", *thread->name ? thread->name : "(no name)");
	// An .mlpd log has no thread ids.
	if (thread->tid)
		fprintf(view->out, "  (tid %" PRIu64 " of %s, pid %u)", thread->tid, process->name, process->pid);
	fputs(thread->slept_throughout ? "  slept throughout\n" : "\n", view->out);
}

void view_threads(const struct view *view)
{
	const struct profile *profile = view->profile;
	struct line *lines = must_calloc(profile->threads.count, sizeof *lines);
	uint64_t on_cpu = 0;
	array_each (row, &profile->rows) {
		if (!filter_accepts(&view->filter, profile, row))
			continue;
		lines[row->thread].thread = &profile->threads.items[row->thread];
		lines[row->thread].time[row->state] += row->weight;
		lines[row->thread].all += row->weight;
		on_cpu += row->state == STATE_RUNNING ? row->weight : 0;
	}
	size_t count = 0;
	for (size_t i = 0; i < profile->threads.count; i++)
		if (lines[i].all)
			lines[count++] = lines[i];
	qsort(lines, count, sizeof *lines, busiest_first);
	int width = weight_width(profile);
	if (count) {
		fprintf(view->out, "\n%*s", width + 8,
		        profile->mode == MODE_EVENT ? profile->events.items[0] : "On CPU");
		if (profile->mode == MODE_WALL)
			fprintf(view->out, " %9s %9s", "Runnable", "Blocked");
		fputs("  Thread\n", view->out);
	}
	size_t shown = min_u64(count, view->most_rows);
	for (size_t i = 0; i < shown; i++)
		print_line(view, &lines[i], on_cpu, width);
	print_rows_left_out(view->out, count - shown, "thread");
	free(lines);
}
