#include "report/views/views.h"
#include "report/waits/parties.h"

static void print_stuck_thread(const struct view *view, const party_index_t *parties,
                               const struct deadlocked_thread *stuck)
{
	enum { INDENT = 6, MOST_FRAMES = 60 };
	const struct profile *profile = view->profile;
	const struct log_wait *wait = &profile->waits.items[stuck->wait];
	char *who = describe_thread(profile, stuck->thread),
	     *other = describe_party(profile, parties, &wait->other), *object = describe_object(wait);
	char *line = must_format("%s waits on %s, %s %s", who, object,
	                         wait->other.relation == RELATION_HOLDER ? "held by" : "for", other);
	print_wrapped(view->out, &view->terminal, line, fprintf(view->out, "  "));
	size_t count = 0, most = view->most_rows == SIZE_MAX ? SIZE_MAX : MOST_FRAMES;
	for (const struct node *node = &profile->nodes.items[stuck->node]; node != profile->nodes.items;
	     node = &profile->nodes.items[node->caller])
		if (count++ < most)
			print_function(view->out, &view->terminal, &profile->functions.items[node->function],
			               node->is_inlined, fprintf(view->out, "%*s", INDENT, ""));
	print_rows_left_out(view, saturating_sub(count, most), "frame");
	free(line);
	free(who);
	free(other);
	free(object);
}

void view_deadlocks(const struct view *view)
{
	enum { MOST_THREADS = 12 };
	const struct profile *profile = view->profile;
	const struct deadlocked_thread *first = profile->deadlocked.items;
	party_index_t parties = party_index_of(profile);
	for (size_t left = profile->deadlocked.count, count; left; left -= count, first += count) {
		uint64_t time = UINT64_MAX;
		for (count = 0; count < left && first[count].deadlock == first->deadlock; count++)
			time = min_u64(time, first[count].time);
		fprintf(view->out, "%sDeadlock: ", terminal_style(&view->terminal, STYLE_HOT));
		if (count == 1)
			fputs("a thread waits for itself", view->out);
		else
			fprintf(view->out, "%zu threads wait for each other", count);
		fprintf(view->out, " (seen for %s)%s\n", format_time(time).text,
		        terminal_style(&view->terminal, STYLE_PLAIN));
		size_t shown = view->most_rows == SIZE_MAX ? count : min_u64(count, MOST_THREADS);
		for (size_t i = 0; i < shown; i++)
			print_stuck_thread(view, &parties, first + i);
		print_rows_left_out(view, count - shown, "thread");
		fputc('\n', view->out);
	}
	array_free(&parties);
}
