#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/xml.h"
#include "report/export/exports.h"

const char *const frame_class_names[CLASS_COUNT] = {"Native", "Managed", "Inlined",
                                                    "Kernel", "Blocked", "Other"};

void put_xml_text(FILE *out, const char *text)
{
	char *escaped = xml_escape(text);
	fputs(escaped, out);
	free(escaped);
}

char *thread_label(const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	return thread->tid ? must_format("%s (%u/%" PRIu64 ")", thread->name,
	                                 profile->processes.items[thread->process].pid, thread->tid)
	                   : must_format("%s (#%u)", thread->name, index);
}

void profile_add_state_frames(struct profile *profile)
{
	struct map index = {0}, known = {0};
	// Waits with the same text share a function. That of wait 0 is for the runnable state.
	uint32_t *functions = must_calloc(profile->waits.count, sizeof *functions);
	for (size_t i = 0; i < profile->waits.count; i++)
		functions[i] = functions_add(
		    profile, &known,
		    profile_text(profile, i ? format_wait(&profile->waits.items[i]).text : MARKER_RUNNABLE), "",
		    FUNCTION_MARKER);
	array_each (row, &profile->rows) {
		if (row->state == STATE_RUNNING || (row->state == STATE_BLOCKED && !row->wait))
			continue;
		uint32_t function = row->state == STATE_RUNNABLE ? functions[0] : functions[row->wait];
		row->node = nodes_add(profile, &index, row->node, function, false);
		row->line = (struct source_line){0};
	}
	free(functions);
	map_free(&known);
	map_free(&index);
}

enum frame_class class_of(const struct function *function, bool is_inlined)
{
	if (text_starts_with(function->name, MARKER_BLOCKED_PREFIX) ||
	    strcmp(function->name, MARKER_RUNNABLE) == 0 || strcmp(function->name, MARKER_WAITING_FOR) == 0)
		return CLASS_BLOCKED;
	return is_inlined                           ? CLASS_INLINED
	       : function->kind == FUNCTION_NATIVE  ? CLASS_NATIVE
	       : function->kind == FUNCTION_MANAGED ? CLASS_MANAGED
	       : function->kind == FUNCTION_KERNEL  ? CLASS_KERNEL
	                                            : CLASS_OTHER;
}

uint64_t weight_of_row(const struct profile *profile, uint64_t most_rows)
{
	uint64_t all = profile_weight(profile);
	return profile->period * (all / profile->period / max_u64(most_rows, profile->samples.count) + 1);
}

uint64_t frames_of_rows(const struct profile *profile)
{
	uint32_t *depths = must_calloc(profile->nodes.count, sizeof *depths);
	uint64_t frames = 0;
	for (size_t i = 1; i < profile->nodes.count; i++)
		depths[i] = depths[profile->nodes.items[i].caller] + 1;
	array_each (row, &profile->rows)
		frames += depths[row->node];
	free(depths);
	return frames;
}
