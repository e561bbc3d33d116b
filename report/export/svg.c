// A flame graph without scripts. A frame's title shows when the pointer rests on it.
#include "base/containers/map.h"
#include "report/analysis/quality.h"
#include "report/analysis/tree.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/text/terminal.h"

enum { WIDTH = 1200, MARGIN = 10, ROW = 17, TOP = 58, MOST_ROWS = 1000 };
#define CHARACTER_WIDTH 6.7
#define NARROWEST_FRAME 0.3

// By class of frame. The page has the same.
static const struct swatch classes[CLASS_COUNT] = {{"Native", {244, 178, 102}},  {"Managed", {143, 208, 140}},
                                                   {"Inlined", {133, 208, 216}}, {"Kernel", {205, 166, 232}},
                                                   {"Blocked", {158, 186, 236}}, {"Other", {200, 200, 200}}};

static void put_box(FILE *out, double x, unsigned y, double width, struct swatch swatch, unsigned shade)
{
	fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"#%02x%02x%02x\"/>", x,
	        y, width, ROW - 1, swatch.colour[0] - shade / 2, swatch.colour[1] - shade,
	        swatch.colour[2] - shade);
}

static void put_frame(const struct export *export, const struct painting *painting, const struct branch *branch,
                      uint64_t all, unsigned y)
{
	const struct function *function = &export->profile->functions.items[branch->function];
	FILE *out = export->out;
	double scale = (double)(WIDTH - 2 * MARGIN) / (double)all, x = MARGIN + (double)branch->start * scale,
	       width = (double)branch->total * scale;
	fputs("<g><title>", out);
	put_xml_text(out, function->name);
	char *remark = NULL;
	struct swatch swatch = painting->paint ? painting->paint(painting->context, branch->function, &remark)
	                                       : classes[class_of(function, branch->is_inlined)];
	fprintf(out, " (%s, %s%s)</title>", format_weight(export->profile, 0, branch->total).text,
	        format_share(branch->total, all).text, remark ? remark : "");
	free(remark);
	put_box(out, x, y, width > 2 ? width - 0.6 : width, swatch,
	        painting->paint ? 0 : (unsigned)(map_key_of_text(function->name, 0).key % 24));
	int columns = (int)((width - 6) / CHARACTER_WIDTH);
	if (columns >= 3) {
		char *name = shorten_function(function, columns);
		fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + 3, y + 12);
		put_xml_text(out, name);
		fputs("</text>", out);
		free(name);
	}
	fputs("</g>\n", out);
}

void draw_flame_graph(const struct export *export, const struct painting *painting)
{
	FILE *out = export->out;
	struct tree tree =
	    tree_of_calls(export->profile, &(struct filter){0}, (struct tree_shape){NARROWEST_FRAME / WIDTH, true});
	unsigned rows = 1;
	array_each (branch, &tree.branches)
		rows = (unsigned)min_u64(max_u64(rows, branch->depth + 1), MOST_ROWS);
	unsigned height = TOP + rows * ROW + MARGIN;
	fprintf(out,
	        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
	        "width=\"%d\" height=\"%u\" "
	        "viewBox=\"0 0 %d %u\" font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\" "
	        "font-size=\"11\" fill=\"#1c1f24\">\n"
	        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/><text x=\"%d\" y=\"22\" font-size=\"14\" "
	        "font-weight=\"bold\">",
	        WIDTH, height, WIDTH, height, MARGIN);
	char *fitted = shorten_name(painting->title, 135);
	put_xml_text(out, fitted);
	fputs("</text>\n", out);
	free(fitted);
	for (unsigned i = 0; i < painting->legend_count; i++) {
		put_box(out, MARGIN + i * 90.0, 32, ROW - 1, painting->legend[i], 0);
		fprintf(out, "<text x=\"%u\" y=\"44\">%s</text>\n", MARGIN + i * 90 + ROW + 4,
		        painting->legend[i].name);
	}
	array_each (branch, &tree.branches)
		if (branch->depth < rows)
			put_frame(export, painting, branch, tree.all, TOP + (rows - 1 - branch->depth) * ROW);
	if (!tree.branches.count)
		fprintf(out, "<text x=\"%d\" y=\"%d\">No samples.</text>\n", MARGIN, TOP + 12);
	fputs("</svg>\n", out);
	tree_free(&tree);
}

int export_svg(const struct export *export)
{
	char *title = profile_title(export->profile);
	draw_flame_graph(export, &(struct painting){title, classes, CLASS_COUNT});
	free(title);
	return 0;
}
