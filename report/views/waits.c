// Where threads wait, on what, and for whom.
#include "base/containers/bytes.h"
#include "report/analysis/commands.h"
#include "report/views/views.h"

enum {
	INDENT = 19,
	WIDEST_NAME = 40,
	WIDEST_NAME_IN_FILE = 100,
	WAITS_IN_OVERVIEW = 8,
	IDLE_WAITS_IN_OVERVIEW = 3
};

// As in "inner < outer". The caller frees it.
static char *describe_callers(const struct view *view, const struct callers *callers)
{
	bytes_t text = {0};
	for (size_t i = 0; i < CALLERS_SHOWN && callers->functions[i]; i++) {
		char *name = shorten_function(&view->profile->functions.items[callers->functions[i]],
		                              view->terminal.width ? WIDEST_NAME : WIDEST_NAME_IN_FILE);
		bytes_append(&text, " < ", i ? 3 : 0);
		bytes_append(&text, name, strlen(name));
		free(name);
	}
	bytes_byte(&text, 0);
	return (char *)text.items;
}

// Takes over the text.
static void print_indented(const struct view *view, int indent, char *text)
{
	print_fitted(view->out, &view->terminal, text, fprintf(view->out, "%*s", indent, ""));
	free(text);
}

// What tells another process from its like: its commonest title, or else its command line. The caller frees it.
static char *describe_process(const struct profile *profile, const struct wait_entry *wait,
                              const struct wait_entry *cause)
{
	enum { WIDEST_COMMAND = 70 };
	uint32_t index = profile->threads.items[cause->thread].process;
	const struct profile_process *process = &profile->processes.items[index],
	                             *waiters =
	                                 &profile->processes.items[profile->threads.items[wait->thread].process];
	if (cause->thread_count != 1 || process == waiters)
		return must_strdup("");
	struct profile_title commonest = {0};
	array_each (title, &profile->titles)
		commonest = title->process == index && title->weight >= commonest.weight ? *title : commonest;
	return commonest.text                         ? must_strdup(commonest.text)
	       : process->command != waiters->command ? shorten_command(profile, process, WIDEST_COMMAND)
	                                              : must_strdup("");
}

// The caller frees it.
static char *describe_activity(const struct view *view, const struct wait_entry *cause)
{
	char *callers = describe_callers(view, &cause->callers), *text;
	const char *place = cause->node ? " in " : ", too briefly for a sample";
	if (cause->state == STATE_BLOCKED && *cause->object)
		text = must_format("blocked on %s in %s", cause->object, callers);
	else if (cause->state == STATE_BLOCKED)
		text = must_format("%s in %s", format_wait(&view->profile->waits.items[cause->wait]).text, callers);
	else if (cause->runnable >= cause->time / 10)
		text = must_format("running (%s of it waiting for a CPU)%s%s",
		                   format_share(cause->runnable, cause->time).text, place, callers);
	else
		text = must_format("running%s%s", place, callers);
	free(callers);
	return text;
}

// On a line of which `used` columns are taken, and the next.
static void print_party(const struct view *view, const struct wait_entry *wait, const struct wait_entry *cause,
                        int used)
{
	const struct log_wait *kind = &view->profile->waits.items[wait->wait];
	bool is_lock = wait_objects[kind->object].is_lock;
	char *process = describe_process(view->profile, wait, cause);
	char *who = cause->who
	                ? must_format("%s %s%s%s",
	                              is_lock ? "held by"
	                              : cause->party.relation == RELATION_WAKER && kind->object == OBJECT_CONDITION
	                                  ? "woken by"
	                                  : "waiting for",
	                              cause->who, *process ? "  " : "", process)
	                : must_strdup(is_lock             ? "holder unknown"
	                              : kind->has_timeout ? "timed out, or other side unknown"
	                                                  : "other side unknown");
	print_fitted(view->out, &view->terminal, who, used);
	if (cause->has_state)
		print_indented(view, used, describe_activity(view, cause));
	free(who);
	free(process);
}

// NOLINTNEXTLINE(misc-no-recursion): a chain of causes is short
static void print_causes(const struct view *view, const struct wait_entry *wait, uint64_t whole, int indent)
{
	enum { SHARE_COLUMNS = 7, SMALLEST_PART = 20, SMALLEST_PART_OF_ALL = 200 };
	bool is_lock = wait_objects[view->profile->waits.items[wait->wait].object].is_lock;
	array_each (cause, &wait->causes) {
		bool says_nothing = !cause->who && !is_lock && wait->causes.count == 1 && !view->profile->links.count;
		if (says_nothing ||
		    cause->time < whole / (view->most_rows == SIZE_MAX ? SMALLEST_PART_OF_ALL : SMALLEST_PART))
			break;
		fprintf(view->out, "%*s%s%6s%s ", indent, "",
		        terminal_style(&view->terminal, style_of_share(cause->time, whole)),
		        format_share(cause->time, whole).text, terminal_style(&view->terminal, STYLE_PLAIN));
		if (cause > wait->causes.items && cause->has_state && cause->thread_count == 1 &&
		    cause[-1].thread_count == 1 && cause->thread == cause[-1].thread) {
			char *activity = describe_activity(view, cause);
			print_fitted(view->out, &view->terminal, activity,
			             indent + SHARE_COLUMNS + fprintf(view->out, "the same, "));
			free(activity);
		} else {
			print_party(view, wait, cause, indent + SHARE_COLUMNS);
		}
		print_causes(view, cause, whole, indent + SHARE_COLUMNS);
	}
}

static void print_wait(const struct view *view, const struct wait_entry *wait)
{
	fprintf(view->out, "%9s %7s  ", format_time(wait->time).text, format_count(wait->thread_count).text);
	print_fitted(view->out, &view->terminal, format_wait(&view->profile->waits.items[wait->wait]).text, INDENT);
	char *callers = describe_callers(view, &wait->callers);
	print_indented(view, INDENT + 2, must_format("in %s", callers));
	free(callers);
	print_indented(view, INDENT + 2,
	               must_format("%s%s%sby %s", *wait->object ? "on " : "", wait->object,
	                           *wait->object ? ", " : "", wait->who));
	print_causes(view, wait, wait->time, INDENT + 2);
}

void view_waits(const struct view *view, const struct wait_entry *all, enum wait_class class)
{
	static const char *const headings[] = {"Wait", "Idle: spare workers and housekeeping",
	                                       "Threads that slept throughout, left out above (--sleepers)"};
	size_t count = 0,
	       most = view->most_rows == SIZE_MAX || (view->profile->links.count && class == WAIT_IS_REAL)
	                  ? view->most_rows
	              : class == WAIT_IS_IDLE && !view->profile->links.count ? IDLE_WAITS_IN_OVERVIEW
	                                                                     : WAITS_IN_OVERVIEW;
	bool has_causes = false;
	array_each (wait, &all->causes) {
		if (wait->class != class || count++ >= most)
			continue;
		if (count == 1)
			print_heading(view, headings[class], "%9s %7s", "Blocked", "Threads");
		print_wait(view, wait);
		has_causes |= wait->causes.count && wait->causes.items[0].thread_count;
	}
	print_rows_left_out(view, saturating_sub(count, most), "wait");
	if (has_causes && class == WAIT_IS_REAL && !view->profile->links.count)
		fputs("  --waits shows what those threads were doing meanwhile\n", view->out);
}
