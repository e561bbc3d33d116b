#include <inttypes.h>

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
	// An .mlpd log has no thread ids.
	if (!thread->tid)
		return must_format("%s%s", name, remark);
	return must_format("%s  (tid %" PRIu64 " of %s, pid %u)%s", name, thread->tid, process->name, process->pid,
	                   remark);
}

void view_threads(const struct view *view, bool by_process)
{
	const struct profile *profile = view->profile;
	struct table table = table_of_threads(profile, &view->filter, by_process);
	int width = weight_width(profile);
	if (table.entries.count)
		print_heading(view, by_process ? "Process" : "Thread",
		              profile->mode == MODE_WALL ? "%*s %9s %9s" : "%*s", width + 8,
		              profile->mode == MODE_EVENT ? profile->events.items[0] : "On CPU", "Runnable", "Blocked");
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (size_t i = 0; i < shown; i++) {
		const uint64_t *time = table.entries.items[i].total.by_state;
		int used = print_weight(view, time[STATE_RUNNING], table.all.by_state[STATE_RUNNING], width);
		if (profile->mode == MODE_WALL)
			used += fprintf(view->out, " %9s %9s", format_time(time[STATE_RUNNABLE]).text,
			                format_time(time[STATE_BLOCKED]).text);
		used += fprintf(view->out, "  ");
		char *text = describe(profile, table.entries.items[i].index, by_process);
		print_fitted(view->out, &view->terminal, text, used);
		free(text);
	}
	print_rows_left_out(view, table.entries.count - shown, by_process ? "process" : "thread");
	table_free(&table);
}
