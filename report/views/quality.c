#include <string.h>

#include "report/analysis/quality.h"
#include "report/views/views.h"

void view_quality(const struct view *view)
{
	const struct terminal *terminal = &view->terminal;
	char *title = profile_title(view->profile);
	fputs(terminal_style(terminal, STYLE_HEADING), view->out);
	print_fitted(view->out, terminal, title, 0);
	fputs(terminal_style(terminal, STYLE_PLAIN), view->out);
	quality_t lines = quality_of(view->profile);
	if (view->folds_native)
		array_push(&lines, {"View", must_strdup("native frames are folded into the managed functions that call "
		                                        "them; --native shows them")});
	array_each (line, &lines) {
		bool is_warning = strcmp(line->label, "Missing") == 0 || strcmp(line->label, "Warning") == 0;
		fprintf(view->out, "  %s%-8s%s ", terminal_style(terminal, is_warning ? STYLE_WARM : STYLE_FAINT),
		        line->label, terminal_style(terminal, STYLE_PLAIN));
		print_wrapped(view->out, terminal, line->text, 11);
	}
	quality_free(&lines);
	free(title);
}
