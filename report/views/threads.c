#include <inttypes.h>

#include "report/analysis/commands.h"
#include "report/views/views.h"

// The caller frees it.
static char *describe(const struct profile *profile, uint32_t index, bool by_process)
{
	const struct profile_thread *thread = by_process ? NULL : &profile->threads.items[index];
	const struct profile_process *process = &profile->processes.items[thread ? thread->process : index];
	if (!thread)
		return must_format("%s  (pid %u)", *process->name ? process->name : "(no name)", process->pid);
	const char *name = *thread->name ? thread->name : "(no name)",
	           *remark = thread->slept_throughout ? "  slept throughout" : "";
	// An .mlpd log may have no thread ids, and a task's is made up.
	if (!thread->tid || is_task_tid(thread->tid))
		return must_format("%s%s", name, remark);
	return must_format("%s  (tid %" PRIu64 " of %s, pid %u)%s", name, thread->tid, process->name, process->pid,
	                   remark);
}

static void print_process(const struct view *view, const struct entry *entry, const char *description, int used)
{
	enum { MOST_TITLES = 6, COLUMNS_IN_FILE = 160, FEWEST_COLUMNS = 30 };
	const struct profile *profile = view->profile;
	int room =
	    view->terminal.width ? view->terminal.width - used - text_columns(description) - 2 : COLUMNS_IN_FILE;
	titles_t titles = titles_of(profile, entry);
	char *command = titles.count ? must_strdup("")
	                             : shorten_command(profile, &profile->processes.items[entry->index],
	                                               room > FEWEST_COLUMNS ? room : FEWEST_COLUMNS);
	char *line = must_format("%s%s%s", description, *command ? "  " : "", command);
	print_fitted(view->out, &view->terminal, line, used);
	free(line);
	free(command);
	size_t shown = view->most_rows == SIZE_MAX ? titles.count : min_u64(titles.count, MOST_TITLES);
	for (size_t i = 0; i < shown; i++) {
		char estimate[64];
		snprintf(estimate, sizeof estimate, "%s%s", titles.items[i].weight ? "~" : "",
		         format_weight(profile, 0, titles.items[i].weight).text);
		int weight = fprintf(view->out, "%*s", weight_width(profile) + 8, estimate);
		print_fitted(view->out, &view->terminal, titles.items[i].text,
		             weight + fprintf(view->out, "%*s  as ", used - weight, ""));
	}
	print_rows_left_out(view, titles.count - shown, "title");
	array_free(&titles);
}

void view_threads(const struct view *view, bool by_process)
{
	const struct profile *profile = view->profile;
	struct table table = table_of_threads(profile, &view->filter, by_process);
	int width = weight_width(profile);
	// A filter on states may have left no time on the CPU to take shares of.
	bool is_off_cpu = profile->mode == MODE_WALL && !table.all.by_state[STATE_RUNNING];
	if (table.entries.count)
		print_heading(view, by_process ? "Process" : "Thread",
		              profile->mode == MODE_WALL ? "%*s %9s %9s" : "%*s", width + 8,
		              profile->mode == MODE_EVENT ? profile->events.items[0]
		              : is_off_cpu                ? "Off CPU"
		                                          : "On CPU",
		              "Runnable", "Blocked");
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (size_t i = 0; i < shown; i++) {
		const uint64_t *time = table.entries.items[i].total.by_state;
		int used = is_off_cpu
		               ? print_weight(view, table.entries.items[i].total.all, table.all.all, width)
		               : print_weight(view, time[STATE_RUNNING], table.all.by_state[STATE_RUNNING], width);
		if (profile->mode == MODE_WALL)
			used += fprintf(view->out, " %9s %9s", format_time(time[STATE_RUNNABLE]).text,
			                format_time(time[STATE_BLOCKED]).text);
		used += fprintf(view->out, "  ");
		char *text = describe(profile, table.entries.items[i].index, by_process);
		if (by_process)
			print_process(view, &table.entries.items[i], text, used);
		else
			print_fitted(view->out, &view->terminal, text, used);
		free(text);
	}
	print_rows_left_out(view, table.entries.count - shown, by_process ? "process" : "thread");
	table_free(&table);
}
