// A chain of only children is not indented, so that deep stacks keep to the left.
#include "report/views/views.h"

enum { INDENT = 2, MOST_LEVELS = 256 };

// The levels of indentation at each depth, and whether a sibling is still to come at each level.
struct guides {
	ARRAY(uint32_t) level_at_depth;
	bool goes_on[MOST_LEVELS];
};

static int print_guides(const struct view *view, struct guides *guides, const struct branch *branch, int used)
{
	array_reserve(&guides->level_at_depth, branch->depth + 1);
	uint32_t *levels = guides->level_at_depth.items;
	uint32_t level = levels[branch->depth] =
	    (branch->depth ? levels[branch->depth - 1] : 0) + !branch->is_only_child;
	level = (uint32_t)min_u64(level, MOST_LEVELS - 1);
	if (!branch->is_only_child)
		guides->goes_on[level] = !branch->is_last_child;
	// Half the room is the name's.
	uint32_t most = view->terminal.width
	                    ? (uint32_t)saturating_sub((uint64_t)view->terminal.width, (uint64_t)used) / 2 / INDENT
	                    : level;
	// In steps, so that neighbours still line up.
	uint32_t step = most / 2 + 1,
	         first = (uint32_t)min_u64((saturating_sub(level, most) + step - 1) / step * step, level) + 1;
	fputs(terminal_style(&view->terminal, STYLE_FAINT), view->out);
	// The levels that there is no room for are counted instead.
	int more = first > 1 ? fprintf(view->out, "+%u ", first - 1) : 0;
	for (uint32_t i = first; i <= level; i++) {
		bool is_own = i == level && !branch->is_only_child;
		fputs(is_own ? (guides->goes_on[i] ? "├ " : "└ ") : guides->goes_on[i] ? "│ " : "  ", view->out);
	}
	fputs(terminal_style(&view->terminal, STYLE_PLAIN), view->out);
	return more + (int)(level + 1 - first) * INDENT;
}

struct tree tree_of_view(const struct view *view, enum view_kind kind)
{
	struct tree_shape shape = {.least_share = view->most_rows == SIZE_MAX ? 0 : 0.005};
	return kind == VIEW_TREE ? tree_of_calls(view->profile, &view->filter, shape)
	                         : tree_of_callers(view->profile, &view->filter, view->function, shape);
}

void view_tree(const struct view *view, enum view_kind kind)
{
	struct tree tree = tree_of_view(view, kind);
	struct guides guides = {0};
	int width = weight_width(view->profile);
	if (!tree.branches.count)
		fputs("\nNo samples.\n", view->out);
	else if (kind == VIEW_TREE)
		print_heading(view, "Function, with its callees below", "%*s %7s", width + 8, "Total", "Self");
	else
		print_heading(view, "Function, with its callers below", "%*s", width + 8, "Total");
	array_each (branch, &tree.branches) {
		int used = print_weight(view, branch->total, tree.all, width);
		if (kind == VIEW_TREE)
			used += fprintf(view->out, " %7s", branch->self ? format_share(branch->self, tree.all).text : "");
		used += fprintf(view->out, "  ");
		used += print_guides(view, &guides, branch, used);
		print_function(view->out, &view->terminal, &view->profile->functions.items[branch->function],
		               branch->is_inlined, used);
	}
	if (tree.branches.count)
		print_rows_left_out(view, tree.left_out, "small branch");
	array_free(&guides.level_at_depth);
	tree_free(&tree);
}
