// A profile in other tools' formats.
#pragma once

#include <stdio.h>

#include "base/containers/bytes.h"
#include "report/model/profile.h"

struct export
{
	const struct profile *profile;
	FILE *out;
	bool with_threads; // folded stacks begin with their thread
	uint8_t *roles;    // for the page, those of profile_frame_roles; or NULL
};

// Each returns 0, or the errno of a write that did not go through `out`'s own buffer.
int export_folded(const struct export *export);
int export_pprof(const struct export *export);
int export_svg(const struct export *export);
// These need the profile's samples.
int export_speedscope(const struct export *export);
int export_gecko(const struct export *export);
int export_html(const struct export *export);
int export_mlpd(const struct export *export);

// pprof.c. Not compressed, with any command lines in place of threads, and with only letters, digits and _ in
// the names of events: Pyroscope refuses a hyphen, and splits at a colon. The caller frees it.
bytes_t pprof_encode_for_server(const struct profile *profile);

// svg.c
struct swatch {
	const char *name;
	uint8_t colour[3];
};

struct painting {
	const char *title;
	const struct swatch *legend;
	size_t legend_count;
	// NULL paints by the class of frame. It may leave more for the frame's title in *remark, which is then
	// freed.
	struct swatch (*paint)(const void *context, uint32_t function, char **remark);
	const void *context;
};

void draw_flame_graph(const struct export *export, const struct painting *painting);

// shared.c
void put_xml_text(FILE *out, const char *text);
// A format that writes each stack in full can be far larger than the log. No reader takes more frames than
// this.
#define MOST_EXPANDED_FRAMES UINT64_C(500000000)
// The sum of the depths of the rows' stacks.
uint64_t frames_of_rows(const struct profile *profile);
// As in "worker (12/34)". The caller frees it.
char *thread_label(const struct profile *profile, uint32_t index);

// Ends each stack off the CPU in a frame that says so, for the formats that have no states.
void profile_add_state_frames(struct profile *profile);

// What colours tell apart.
enum frame_class {
	CLASS_NATIVE,
	CLASS_MANAGED,
	CLASS_INLINED,
	CLASS_KERNEL,
	CLASS_BLOCKED,
	CLASS_OTHER,
	CLASS_COUNT
};
extern const char *const frame_class_names[CLASS_COUNT];
enum frame_class class_of(const struct function *function, bool is_inlined);

// Turns weights into whole periods. What rounding takes from one goes to the next, so that many brief waits add
// up.
static inline uint64_t take_periods(uint64_t *carried, uint64_t weight, uint64_t period)
{
	uint64_t sum = *carried + weight;
	*carried = sum % period;
	return sum / period;
}

// The weight that one row of a format without weights stands for: the period, unless that would make too many
// rows.
uint64_t weight_of_row(const struct profile *profile, uint64_t most_rows);
