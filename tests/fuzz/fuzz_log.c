// Both log readers, and every view of what they read.
#include <zstd.h>

#include "base/containers/bytes.h"
#include "report/annotate/annotation.h"
#include "report/export/exports.h"
#include "report/model/selection.h"
#include "report/mprof/mprof.h"
#include "report/views/views.h"
#include "report/waits/chains.h"
#include "tests/fuzz/fuzz.h"
#include "tests/read_bytes.h"
#include "writer/sonde/format.h"

static void annotate_some(const struct view *view, bool shows_all)
{
	enum { MOST_FUNCTIONS = 6 };
	for (uint32_t i = 1; i < view->profile->functions.count && i <= MOST_FUNCTIONS; i++) {
		struct annotation annotation = annotate(view->profile, &view->filter, i);
		print_annotation(view->out, &view->terminal, &annotation, shows_all);
		annotation_free(&annotation);
		print_json(view->out, json_of_annotation(view->profile, i, &view->filter), 0);
	}
}

static void read_and_show(const uint8_t *data, size_t size)
{
	static FILE *nowhere;
	nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
	struct runtime_request request = {size % 11 < WEIGHT_COUNT ? size % 11 : 0,
	                                  true,
	                                  true,
	                                  true,
	                                  size % 4 == 0,
	                                  size % 3 == 1,
	                                  size % 13 == 0,
	                                  6,
	                                  .found_size = size % 17 ? 0 : 24,
	                                  .remarks = nowhere};
	struct profile *profile = read_bytes_as(
	    data, size, &(struct reading){.keeps_samples = true, .has_all_heap_types = true, .runtime = request});
	if (!profile)
		return;
	struct error error;
	profile_find_deadlocks(profile);
	profile_wake_clients(profile);
	if (size % 4 == 1)
		chains_trace(profile, NULL, NULL, &error);
	if (size % 4 == 3)
		profile_blame(profile, true, &error);
	profile_select(
	    profile, &(struct selection){ALL_STATES, .match = size % 5 ? NULL : "a*?", .by_module = size % 7 == 0},
	    &error);
	struct view view = {profile,
	                    {size % 2},
	                    10,
	                    size % 3 == 0,
	                    .function = 1 % (uint32_t)profile->functions.count,
	                    .out = nowhere,
	                    .terminal = {(int)(size % 90), true}};
	view_quality(&view);
	view_growth(&view);
	view_functions(&view);
	view_lines(&view);
	annotate_some(&view, size % 2);
	view_threads(&view, size % 2);
	view_tree(&view, VIEW_TREE);
	view_tree(&view, VIEW_CALLERS);
	struct wait_entry waits = rank_waits(profile, &view.filter);
	for (enum wait_class class = WAIT_IS_REAL; class <= WAIT_IS_ASLEEP; class ++)
		view_waits(&view, &waits, class);
	wait_entry_free(&waits);
	view_deadlocks(&view);
	view_json(&view, (enum view_kind)(size % (VIEW_WAITS + 1)), ALL_SECTIONS);
	view_runtime(&view, ALL_SECTIONS);
	struct mprof mprof = {profile, profile->runtime, nowhere, size % 2, size % 3 == 0};
	for (const char *name = MPROF_DEFAULT_SECTIONS ",stats,"; *name; name = strchr(name, ',') + 1)
		mprof_section_named(name, strcspn(name, ","))(&mprof);
	struct export export = {profile, nowhere, true};
	export_pprof(&export);
	profile_add_state_frames(profile);
	export_folded(&export);
	export_svg(&export);
	export_html(&export);
	export_speedscope(&export);
	profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_and_show(data, size);

	// No mutation gets past the checksums, so the input is also tried as the records of a sound chunk.
	bytes_t log = {0};
	size_t room = ZSTD_compressBound(size);
	uint8_t *payload = must_calloc(room, 1);
	size_t stored = ZSTD_compress(payload, room, data, size, 1);
	bytes_append(&log, SONDE_FILE_MAGIC, SONDE_FILE_MAGIC_SIZE);
	bytes_fixed(&log, SONDE_FORMAT_VERSION, 4);
	sonde_put_chunk_header(&log, 0, payload, stored, size);
	bytes_append(&log, payload, stored);
	read_and_show(log.items, log.count);
	array_free(&log);
	free(payload);
	return 0;
}
