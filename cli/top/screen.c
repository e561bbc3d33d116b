#include "cli/top/screen.h"

#include <curses.h>
#include <inttypes.h>
#include <string.h>

#include "report/analysis/tree.h"
#include "report/model/managed.h"
#include "report/model/overloads.h"
#include "report/text/format.h"
#include "report/text/terminal.h"

enum { FIRST_ROW = 4, ESCAPE = 27 };

static void apply_choice_of_frames(struct screen *screen)
{
	struct profile *profile = screen->profile;
	for (size_t i = 0; profile && screen->whole_nodes && i < profile->rows.count; i++)
		profile->rows.items[i].node = screen->whole_nodes[i];
	free(screen->whole_nodes);
	screen->whole_nodes = NULL;
	if (!profile || screen->frames != FRAMES_MANAGED)
		return;
	uint32_t *managed_nodes = profile_add_managed_nodes(profile, (struct kept_native){0});
	screen->whole_nodes = must_calloc(profile->rows.count + 1, sizeof *screen->whole_nodes);
	for (size_t i = 0; i < profile->rows.count; i++) {
		screen->whole_nodes[i] = profile->rows.items[i].node;
		profile->rows.items[i].node = managed_nodes[screen->whole_nodes[i]];
	}
	free(managed_nodes);
}

void screen_set_profile(struct screen *screen, struct profile *profile)
{
	if (screen->profile)
		profile_free(screen->profile);
	free(screen->whole_nodes);
	screen->whole_nodes = NULL;
	screen->profile = profile;
	if (!profile)
		return;
	number_overloads(profile->functions.items, profile->functions.count);
	if (screen->frames == FRAMES_UNDECIDED && profile_is_mostly_managed(profile))
		screen->frames = FRAMES_MANAGED;
	apply_choice_of_frames(screen);
}

static struct filter filter_of(const struct screen *screen)
{
	return (struct filter){.leaves_out_sleepers = profile_has_worker(screen->profile),
	                       .thread = screen->thread};
}

static struct table table_of_page(const struct screen *screen)
{
	struct filter filter = filter_of(screen);
	return screen->page == PAGE_THREADS ? table_of_threads(screen->profile, &(struct filter){0}, false)
	                                    : table_of_functions(screen->profile, &filter, screen->order);
}

// Takes over the numbers. The name gets what room is left.
static void draw_function(int row, attr_t attributes, char *numbers, const struct function *function)
{
	int room = COLS - text_columns(numbers);
	char *fitted = shorten_function(function, room > 1 ? room - 1 : 1);
	attrset((int)attributes);
	mvhline(row, 0, ' ' | attributes, COLS);
	mvaddnstr(row, 0, numbers, room > 0 ? -1 : COLS - 1);
	if (room > 1)
		addstr(fitted);
	attrset(A_NORMAL);
	free(fitted);
	free(numbers);
}

// Takes over both texts.
static void draw_row(int row, attr_t attributes, char *numbers, char *name)
{
	draw_function(row, attributes, numbers, &(struct function){name});
	free(name);
}

static void draw_text(int row, attr_t attributes, const char *text)
{
	draw_row(row, attributes, must_strdup(text), must_strdup(""));
}

static char *name_of_thread(const struct profile *profile, uint32_t index)
{
	return must_format("%s (%" PRIu64 ")", profile->threads.items[index].name,
	                   profile->threads.items[index].tid);
}

static void draw_header(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	struct table threads = table_of_threads(profile, &(struct filter){.thread = screen->thread}, false);
	const char *what = profile_measure(profile);
	char *thread = screen->thread
	                   ? name_of_thread(profile, screen->thread)
	                   : must_format("%zu thread%s", threads.entries.count, plural(threads.entries.count));
	draw_row(0, A_BOLD,
	         must_format("sonde top%s: ", screen->is_over     ? " [ended]"
	                                      : screen->is_paused ? " [paused]"
	                                                          : ""),
	         must_strdup(profile->command ? profile->command : ""));
	char *busy =
	    weighs_time(profile, 0)
	        ? must_format("%s of a CPU", format_share(threads.all.by_state[STATE_RUNNING], screen->span).text)
	        : must_strdup(format_count(threads.all.all).text);
	draw_row(1, A_NORMAL,
	         must_format("%s of the last %.1f s: %s, in ", what, (double)screen->span / SECOND, busy), thread);
	if (screen->frames == FRAMES_MANAGED)
		draw_text(2, A_DIM, "native frames are folded into their managed callers; n or --native shows them");
	free(busy);
	table_free(&threads);
}

static char *numbers_of(const struct screen *screen, const struct table *table, const struct entry *entry)
{
	const uint64_t *time = entry->total.by_state;
	bool is_wall = screen->profile->mode == MODE_WALL;
	if (screen->page == PAGE_THREADS)
		return must_format(
		    is_wall ? "%7s %8s %8s  " : "%7s  ",
		    format_share(time[STATE_RUNNING], weighs_time(screen->profile, 0) ? screen->span : table->all.all)
		        .text,
		    format_share(time[STATE_RUNNABLE], screen->span).text,
		    format_share(time[STATE_BLOCKED], screen->span).text);
	return must_format(is_wall ? "%7s %7s %7s  " : "%7s %7s  ",
	                   format_share(entry->self[0], table->all.all).text,
	                   format_share(entry->total.all, table->all.all).text,
	                   format_share(time[STATE_RUNNING], table->all.all).text);
}

static void draw_table(struct screen *screen)
{
	struct table table = table_of_page(screen);
	bool is_wall = screen->profile->mode == MODE_WALL, has_threads = screen->page == PAGE_THREADS;
	size_t room = saturating_sub((uint64_t)LINES, FIRST_ROW + 1);
	screen->row = min_u64(screen->row, saturating_sub(table.entries.count, 1));
	char *heading =
	    has_threads ? must_format(" On CPU%s  ", is_wall ? " Runnable  Blocked" : "")
	                : must_format("%7s %7s%s  ", screen->order == BY_SELF ? "*Self" : "Self",
	                              screen->order == BY_TOTAL ? "*Total" : "Total", is_wall ? "  On CPU" : "");
	draw_row(FIRST_ROW - 1, A_BOLD | A_UNDERLINE, heading, must_strdup(has_threads ? "Thread" : "Function"));
	size_t first = saturating_sub(screen->row + 1, room);
	for (size_t i = first; i < min_u64(table.entries.count, first + room); i++) {
		const struct entry *entry = &table.entries.items[i];
		int row = FIRST_ROW + (int)(i - first);
		attr_t attributes = i == screen->row ? A_REVERSE : A_NORMAL;
		char *numbers = numbers_of(screen, &table, entry);
		if (has_threads)
			draw_row(row, attributes, numbers, name_of_thread(screen->profile, entry->index));
		else
			draw_function(row, attributes, numbers, &screen->profile->functions.items[entry->index]);
	}
	table_free(&table);
}

static void draw_callers(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	uint32_t function = (uint32_t)profile->functions.count - 1;
	while (function && strcmp(profile->functions.items[function].name, screen->function) != 0)
		function--;
	struct filter filter = filter_of(screen);
	struct tree tree = tree_of_callers(profile, &filter, function, (struct tree_shape){.least_share = 0.01});
	draw_row(FIRST_ROW - 1, A_BOLD | A_UNDERLINE, must_strdup("  Total  Callers of "),
	         must_strdup(screen->function));
	int row = FIRST_ROW;
	// A chain of only callers is cut short, so that the other branches show.
	ARRAY(uint32_t) chain = {0};
	array_each (branch, &tree.branches) {
		enum { LONGEST_CHAIN = 4 };
		array_reserve(&chain, branch->depth + 1);
		chain.items[branch->depth] =
		    branch->depth && branch->is_only_child ? chain.items[branch->depth - 1] + 1 : 0;
		bool has_room =
		    tree.branches.count < (size_t)(LINES - FIRST_ROW) || chain.items[branch->depth] <= LONGEST_CHAIN;
		if (has_room && row < LINES - 1)
			draw_function(row++, A_NORMAL,
			              must_format("%7s  %*s", format_share(branch->total, tree.all).text,
			                          (int)min_u64(branch->depth, (uint64_t)COLS / 3), ""),
			              &profile->functions.items[branch->function]);
	}
	array_free(&chain);
	tree_free(&tree);
}

void screen_draw(struct screen *screen)
{
	static const char *const keys[] = {
	    [PAGE_FUNCTIONS] = "s sort  p pause  t threads  n native  Enter callers  Up/Down move  q quit",
	    [PAGE_THREADS] = "Enter pick  a all threads  Esc back  p pause  q quit",
	    [PAGE_CALLERS] = "Esc back  p pause  q quit",
	};
	erase();
	if (!screen->profile)
		draw_text(0, A_BOLD, "sonde top: waiting for the first samples");
	else
		draw_header(screen);
	if (screen->profile && screen->page == PAGE_CALLERS)
		draw_callers(screen);
	else if (screen->profile)
		draw_table(screen);
	draw_text(LINES - 1, A_REVERSE, keys[screen->page]);
	refresh();
}

static void enter(struct screen *screen)
{
	struct table table =
	    screen->profile && screen->page != PAGE_CALLERS ? table_of_page(screen) : (struct table){0};
	const struct entry *entry = screen->row < table.entries.count ? &table.entries.items[screen->row] : NULL;
	if (entry && screen->page == PAGE_FUNCTIONS) {
		replace_string(&screen->function, screen->profile->functions.items[entry->index].name);
		screen->page = PAGE_CALLERS;
	} else {
		screen->thread = entry ? entry->index : screen->thread;
		screen->row = entry ? 0 : screen->row;
		screen->page = PAGE_FUNCTIONS;
	}
	table_free(&table);
}

bool screen_press(struct screen *screen, int key)
{
	switch (key) {
	case 'q': return false;
	case 's': screen->order = screen->order == BY_SELF ? BY_TOTAL : BY_SELF; break;
	case 'n':
		screen->frames = screen->frames == FRAMES_MANAGED ? FRAMES_ALL : FRAMES_MANAGED;
		apply_choice_of_frames(screen);
		break;
	case ' ':
	case 'p': screen->is_paused = !screen->is_paused; break;
	case 'k':
	case KEY_UP: screen->row = saturating_sub(screen->row, 1); break;
	case 'j':
	case KEY_DOWN: screen->row++; break;
	case 'c':
	case '\n':
	case KEY_ENTER: enter(screen); break;
	case 't':
		screen->page = screen->page == PAGE_THREADS ? PAGE_FUNCTIONS : PAGE_THREADS;
		screen->row = 0;
		break;
	case 'a': screen->thread = 0; __attribute__((fallthrough));
	case KEY_LEFT:
	case KEY_BACKSPACE:
	case ESCAPE: screen->page = PAGE_FUNCTIONS; break;
	default: break;
	}
	return true;
}
