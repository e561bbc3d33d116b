// Where threads wait, on what, and for whom.
#include <limits.h>

#include "base/containers/bytes.h"
#include "report/views/views.h"

enum { INDENT = 19, WIDEST_NAME = 40, WAITS_IN_OVERVIEW = 8, IDLE_WAITS_IN_OVERVIEW = 3 };

// As in "inner < outer". The caller frees it.
static char *describe_callers(const struct view *view, const struct callers *callers)
{
	bytes_t text = {0};
	for (size_t i = 0; i < CALLERS_SHOWN && callers->functions[i]; i++) {
		char *name = shorten_name(view->profile->functions.items[callers->functions[i]].name,
		                          view->terminal.width ? WIDEST_NAME : INT_MAX);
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

// NOLINTNEXTLINE(misc-no-recursion): a chain of causes is short
static void print_causes(const struct view *view, const struct wait_entry *wait, uint64_t whole, int indent)
{
	const struct log_wait *waits = view->profile->waits.items;
	bool is_lock = wait_objects[waits[wait->wait].object].is_lock;
	array_each (cause, &wait->causes) {
		if (cause->time < whole / (view->most_rows == SIZE_MAX ? 200 : 20) ||
		    (!cause->who && !is_lock && wait->causes.count == 1 && !view->profile->links.count))
			break;
		fprintf(view->out, "%*s%s%6s%s ", indent, "",
		        terminal_style(&view->terminal, style_of_share(cause->time, whole)),
		        format_share(cause->time, whole).text, terminal_style(&view->terminal, STYLE_PLAIN));
		int used = indent + 7;
		char *who = cause->who ? must_format("%s %s", is_lock ? "held by" : "waiting for", cause->who)
		                       : must_strdup(is_lock ? "holder unknown" : "other side unknown");
		print_fitted(view->out, &view->terminal, who, used);
		free(who);
		if (!cause->has_state)
			continue;
		char *callers = describe_callers(view, &cause->callers);
		const char *place = cause->node ? " in " : ", too briefly for a sample";
		if (cause->state != STATE_BLOCKED)
			print_indented(view, used,
			               must_format("%s%s%s",
			                           cause->state == STATE_RUNNING ? "running" : "waiting for a CPU", place,
			                           callers));
		else if (*cause->object)
			print_indented(view, used, must_format("blocked on %s in %s", cause->object, callers));
		else
			print_indented(view, used, must_format("%s in %s", format_wait(&waits[cause->wait]).text, callers));
		free(callers);
		print_causes(view, cause, whole, used);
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
