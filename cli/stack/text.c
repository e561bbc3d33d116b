// A snapshot as text.
#include <unistd.h>

#include "base/containers/bytes.h"
#include "base/text.h"
#include "cli/stack/listing.h"
#include "report/text/format.h"
#include "report/text/terminal.h"
#include "report/waits/parties.h"

enum { INDENT = 4, MOST_NAMES_OF_GROUP = 3, LONGEST_RECURSION = 16, LEAST_REPEATS = 4, NARROWEST_NAME = 40 };

struct printer {
	const struct listing *listing;
	struct profile *profile;
	FILE *out;
	struct terminal terminal;
};

static const char *style(const struct printer *printer, enum text_style which)
{
	return terminal_style(&printer->terminal, which);
}

static void print_paragraph(const struct printer *printer, enum text_style which, int indent, const char *text)
{
	fprintf(printer->out, "%*s%s", indent, "", style(printer, which));
	print_wrapped(printer->out, &printer->terminal, text, indent);
	fputs(style(printer, STYLE_PLAIN), printer->out);
}

static const char *name_thread(const struct printer *printer, const struct listed_thread *thread)
{
	if (is_task_tid(thread->tid))
		return thread->name;
	if (thread->is_outside)
		return thread->tid == thread->pid
		           ? profile_format(printer->profile, "%s (pid %u)", thread->name, thread->pid)
		           : profile_format(printer->profile, "%s (tid %u of pid %u)", thread->name, thread->tid,
		                            thread->pid);
	return *thread->name ? profile_format(printer->profile, "%s (tid %u)", thread->name, thread->tid)
	                     : profile_format(printer->profile, "thread %u", thread->tid);
}

static const char *name_party(const struct printer *printer, const struct wait_party *party)
{
	const struct listed_thread *thread = listing_find(printer->listing, party);
	if (thread)
		return name_thread(printer, thread);
	const char *name = *party->name ? party->name : listing_process_name(printer->profile, party->pid);
	if (party->pid != printer->listing->pid)
		return profile_format(printer->profile, "%s (pid %u)", *name ? name : "a process", party->pid);
	return party->tid ? profile_format(printer->profile, "thread %u, which is no longer there", party->tid)
	                  : "this process";
}

static const char *name_object(const struct printer *printer, const struct log_wait *wait)
{
	char *object = describe_object(wait);
	const char *text = profile_text(printer->profile, object);
	free(object);
	return text;
}

static const char *describe_wait(const struct printer *printer, const struct log_wait *wait)
{
	struct profile *profile = printer->profile;
	if (wait->kind == WAIT_AWAIT)
		return profile_format(profile, "blocked in %s%s%s", *wait->call ? wait->call : "await",
		                      *wait->name ? " on " : "", *wait->name ? name_object(printer, wait) : "");
	if (wait->kind != WAIT_SYSTEM_CALL)
		return wait->kind == WAIT_PAGE_FAULT_OR_STOP ? "blocked in a page fault" : "blocked";
	const char *call = profile_format(profile, "blocked in %s", wait->call),
	           *object = name_object(printer, wait);
	const char *party = wait->other.relation ? name_party(printer, &wait->other) : NULL;
	if (party && wait->other.relation == RELATION_AWAITED)
		return profile_format(profile, "%s, for the end of %s", call, party);
	const char *link = !party ? (wait_objects[wait->object].is_lock ? ", holder unknown" : "")
	                   : wait->other.relation == RELATION_HOLDER ? ", held by "
	                   : wait->other.relation == RELATION_PEER   ? ", whose other end is in "
	                                                             : ", for ";
	return profile_format(profile, "%s%s%s%s%s", call, *object ? " on " : "", object, link, party ? party : "");
}

static const char *describe_state(const struct printer *printer, const struct listed_thread *thread)
{
	if (!thread->wait)
		return thread->has_crashed              ? "took the signal"
		       : thread->state == STATE_RUNNING ? "running"
		                                        : "waiting for a CPU";
	if (thread->has_run_since)
		return profile_format(printer->profile, "was %s, and has run since",
		                      describe_wait(printer, thread->wait));
	if (!thread->is_stopped)
		return describe_wait(printer, thread->wait);
	return thread->wait->kind == WAIT_SYSTEM_CALL
	           ? profile_format(printer->profile, "stopped while %s", describe_wait(printer, thread->wait))
	           : "stopped";
}

// As in "3 threads (worker, main)".
static const char *name_group(const struct printer *printer, const struct listed_thread *first)
{
	const char *names[MOST_NAMES_OF_GROUP], *list = "";
	size_t count = 0;
	for (const struct listed_thread *thread = first; thread < first + first->alike; thread++) {
		bool is_new = *thread->name;
		for (size_t i = 0; i < count; i++)
			is_new &= strcmp(names[i], thread->name) != 0;
		if (!is_new)
			continue;
		bool is_full = count == MOST_NAMES_OF_GROUP;
		list =
		    profile_format(printer->profile, "%s%s%s", list, count ? ", " : "", is_full ? "..." : thread->name);
		if (is_full)
			break;
		names[count++] = thread->name;
	}
	return profile_format(printer->profile, count ? "%s %s (%s)" : "%s %s%s", format_count(first->alike).text,
	                      is_task_tid(first->tid) ? "tasks" : "threads", list);
}

// As in "tids 7, 10-19".
static void print_tids(const struct printer *printer, const struct listed_thread *thread, size_t count)
{
	bytes_t text = {0};
	for (size_t first = 0, last = 0; first < count; first = ++last) {
		while (last + 1 < count && thread[last + 1].tid == thread[last].tid + 1)
			last++;
		char *range = must_format(first == last ? "%s%u" : "%s%u-%u", first ? ", " : "tids ", thread[first].tid,
		                          thread[last].tid);
		bytes_append(&text, range, strlen(range));
		free(range);
	}
	bytes_byte(&text, 0);
	print_paragraph(printer, STYLE_FAINT, 2, (const char *)text.items);
	array_free(&text);
}

static void print_frame(const struct printer *printer, const struct profile_frame *frame)
{
	const struct profile *profile = printer->profile;
	const struct function *function = &profile->functions.items[frame->function];
	const char *file = profile->modules.items[frame->line.file].path,
	           *module = text_file_name(function->module);
	char *line = file && frame->line.number ? must_format("  %s:%u", text_file_name(file), frame->line.number)
	                                        : must_strdup("");
	char *remark = frame->inlined_into ? must_strdup("  (inlined)")
	               : !*module || function_lacks_symbol(function)
	                   ? must_strdup("")
	                   : must_format(*module == '[' ? "  %s" : "  (%s)", module);
	int room = printer->terminal.width - INDENT - text_columns(line) - text_columns(remark);
	char *name = !printer->terminal.width
	                 ? must_strdup(function->name)
	                 : shorten_name(function->name, room > NARROWEST_NAME ? room : NARROWEST_NAME);
	fprintf(printer->out, "%*s%s%s%s%s%s%s%s\n", INDENT, "",
	        style(printer, function->kind == FUNCTION_MANAGED ? STYLE_MANAGED : STYLE_PLAIN), name,
	        style(printer, STYLE_PLAIN), line, style(printer, STYLE_FAINT), remark,
	        style(printer, STYLE_PLAIN));
	free(name);
	free(remark);
	free(line);
}

// How often the first `length` frames come in a row.
static size_t count_repeats(const struct profile_frame *const *frames, size_t left, size_t length)
{
	size_t same = length;
	while (same < left && frames[same] == frames[same - length])
		same++;
	return same / length;
}

static void print_frames(const struct printer *printer, const frames_t *frames)
{
	for (size_t at = 0, length, repeats; at < frames->count; at += length * repeats) {
		for (length = 1; length <= LONGEST_RECURSION; length++)
			if ((repeats = count_repeats(frames->items + at, frames->count - at, length)) >= LEAST_REPEATS)
				break;
		if (length > LONGEST_RECURSION)
			length = repeats = 1;
		for (size_t i = 0; i < length; i++)
			print_frame(printer, frames->items[at + i]);
		if (repeats > 1)
			print_paragraph(printer, STYLE_FAINT, INDENT,
			                profile_format(printer->profile, "... %s %s more times",
			                               length == 1
			                                   ? "that frame"
			                                   : profile_format(printer->profile, "those %zu frames", length),
			                               format_count(repeats - 1).text));
	}
}

static void print_stack(const struct printer *printer, const struct listed_thread *thread)
{
	frames_t frames = {0};
	enum stack_end end = listing_frames(printer->listing, thread, &frames);
	print_frames(printer, &frames);
	if (thread->why_no_stack)
		print_paragraph(printer, STYLE_PLAIN, INDENT,
		                profile_format(printer->profile, "no stack: %s", thread->why_no_stack));
	else if (end != STACK_WHOLE)
		print_paragraph(printer, STYLE_PLAIN, INDENT,
		                end == STACK_TRUNCATED ? MARKER_TRUNCATED : MARKER_INCOMPLETE);
	array_free(&frames);
}

static void print_group(const struct printer *printer, const struct listed_thread *first)
{
	fputc('\n', printer->out);
	print_paragraph(printer, STYLE_HEADING, 0,
	                profile_format(printer->profile, "%s: %s",
	                               first->alike > 1 ? name_group(printer, first) : name_thread(printer, first),
	                               describe_state(printer, first)));
	if (first->alike > 1 && !is_task_tid(first->tid))
		print_tids(printer, first, first->alike);
	if (first->lock_waiters)
		print_paragraph(printer, STYLE_WARM, 2,
		                profile_format(printer->profile, "holds %s%s, wanted by %s thread%s",
		                               name_object(printer, first->wanted_lock),
		                               first->has_other_wanted_locks ? " and more" : "",
		                               format_count(first->lock_waiters).text, plural(first->lock_waiters)));
	print_stack(printer, first);
}

static void print_alarm(const struct printer *printer, const char *text)
{
	fputc('\n', printer->out);
	print_paragraph(printer, STYLE_HOT, 0, text);
}

static void announce_deadlock(const struct printer *printer, uint32_t deadlock)
{
	const char *crashed = "";
	size_t count = 0;
	array_each (thread, &printer->listing->threads) {
		count += thread->deadlock == deadlock;
		crashed = thread->deadlock == deadlock && thread->has_crashed ? ", with the one above" : crashed;
	}
	print_alarm(printer, count == 1
	                         ? "Deadlock: a thread waits for itself"
	                         : profile_format(printer->profile, "Deadlock: %zu threads wait for each other%s",
	                                          count, crashed));
}

void print_listing(const struct listing *listing, FILE *out)
{
	struct profile *profile = listing->profile;
	const struct printer printer = {listing, profile, out, terminal_of(STDOUT_FILENO)};
	const struct listed_thread *first = listing->threads.items, *end = first + listing->threads.count;
	size_t thread_count = listing->threads.count - listing->task_count - listing->outside_count;
	print_fitted(out, &printer.terminal,
	             profile_format(profile, "%s %u, %s thread%s: %s",
	                            listing->core_path ? "Core of process" : "Process", listing->pid,
	                            format_count(thread_count).text, plural(thread_count),
	                            *profile->command ? profile->command : listing->name),
	             0);
	array_each (note, &profile->notes)
		print_wrapped(out, &printer.terminal, *note, fprintf(out, "  Note: "));
	if (listing->signal) {
		const char *cause = signal_cause(listing);
		print_alarm(&printer,
		            profile_format(profile, "Crash: %s%s%s", signal_name(profile, listing->signal->number),
		                           *cause ? ", " : "", cause));
	}
	uint32_t announced = 0;
	for (const struct listed_thread *thread = first; thread < end; thread += thread->alike) {
		const struct listed_thread *before = thread > first ? thread - 1 : NULL;
		bool is_alone = thread->deadlock && listing_find(listing, &thread->wait->other) == thread;
		if (thread->deadlock && thread->deadlock != announced && (!thread->has_crashed || is_alone))
			announce_deadlock(&printer, announced = thread->deadlock);
		else if (thread == end - listing->task_count)
			fprintf(out, "\nOn no thread: %s task%s\n", format_count(listing->task_count).text,
			        plural(listing->task_count));
		else if (thread->is_idle && before && !before->is_idle)
			fputs("\nIdle: the runtime's own\n", out);
		else if (thread->is_outside && !thread->deadlock && before && (before->deadlock || !before->is_outside))
			fputs("\nWaited for, in other processes\n", out);
		else if (!thread->deadlock && before && (before->deadlock || before->has_crashed))
			fputs("\nThe other threads\n", out);
		print_group(&printer, thread);
	}
}
