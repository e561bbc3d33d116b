// The readers of perf.data, pprof and folded stacks, and the main views of what they read.
#include "report/export/exports.h"
#include "report/model/selection.h"
#include "report/views/views.h"
#include "report/waits/chains.h"
#include "tests/fuzz/fuzz.h"
#include "tests/read_bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const events[] = {NULL, NULL, NULL, NULL, "page-faults", "alloc", "before"};
	static FILE *nowhere;
	nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
	const char *event = events[size % COUNT_OF(events)];
	struct reading reading = {.event = event,
	                          .code_of = size % 2 ? "spin" : NULL,
	                          .accepts_imports = true,
	                          .keeps_samples = true,
	                          .runtime.weight = event ? weight_named(event) : WEIGHT_SAMPLES};
	struct profile *profile = read_bytes_as(data, size, &reading);
	if (!profile)
		return 0;
	struct error error;
	if (profile->mode == MODE_WALL)
		chains_trace(profile, NULL, NULL, &error);
	profile_select(profile, &(struct selection){ALL_STATES}, &error);
	struct view view = {profile, .most_rows = 10, .out = nowhere};
	view_quality(&view);
	view_functions(&view);
	view_lines(&view);
	view_threads(&view, size % 2);
	view_json(&view, VIEW_TREE, 0);
	struct export export = {profile, nowhere, true};
	export_pprof(&export);
	profile_add_state_frames(profile);
	export_folded(&export);
	profile_free(profile);
	return 0;
}
