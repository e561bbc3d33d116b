// Plays the samples into the log writer, in order of time.
#include <errno.h>
#include <string.h>

#include "report/export/exports.h"
#include "writer/log.h"

enum { MOST_HITS = 100000000, SAMPLES_BETWEEN_FLUSHES = 100000 };

// The writer takes a time of 0 for none.
#define START SECOND

static uint32_t *define_stacks(struct log *log, const struct profile *profile)
{
	uint32_t *stacks = must_calloc(profile->nodes.count, sizeof *stacks);
	for (size_t i = 1; i < profile->nodes.count; i++) {
		const struct node *node = &profile->nodes.items[i];
		uint32_t frame = log_find_frame(log, node->function);
		if (!frame) {
			frame = log_add_frame(log, node->function, 0, 0);
			const struct function *function = &profile->functions.items[node->function];
			uint32_t module = *function->module ? log_module(log, function->module, "") : 0;
			log_name_frame(log, frame, log_function(log, module, function->kind, function->name, 1));
		}
		stacks[i] = log_stack(log, stacks[node->caller], frame);
	}
	return stacks;
}

static int by_time(const void *left, const void *right)
{
	return compare_u64(((const struct sample *)left)->time, ((const struct sample *)right)->time);
}

static void play(struct log *log, const struct profile *profile, const uint64_t *totals)
{
	uint32_t *stacks = define_stacks(log, profile);
	struct log_thread *threads = must_calloc(profile->threads.count, sizeof *threads);
	size_t count = profile->samples.count;
	struct sample *samples = must_calloc(count + 1, sizeof *samples);
	if (count)
		qsort(memcpy(samples, profile->samples.items, count * sizeof *samples), count, sizeof *samples,
		      by_time);
	for (size_t i = 0; i < count; i++) {
		const struct row *row = &profile->rows.items[samples[i].row];
		const struct profile_thread *known = &profile->threads.items[row->thread];
		struct log_thread *thread = &threads[row->thread];
		uint64_t time = START + samples[i].time;
		if (!thread->id) {
			*thread = (struct log_thread){row->thread, 1, (uint32_t)known->tid, 0, 0, time, known->name};
			log_thread(log, thread);
		}
		uint32_t wait = row->wait ? log_wait(log, &profile->waits.items[row->wait]) : 0;
		log_sample(log,
		           &(struct log_sample){thread, stacks[row->node], row->state, wait, time, samples[i].weight});
		if (i % SAMPLES_BETWEEN_FLUSHES == SAMPLES_BETWEEN_FLUSHES - 1)
			log_flush(log, time, totals);
	}
	free(samples);
	free(threads);
	free(stacks);
}

int export_mlpd(const struct export *export)
{
	const struct profile *profile = export->profile;
	struct error error;
	struct output *output = output_to_descriptor(fileno(export->out), &error);
	if (!output)
		return EBADF;
	// The weights are scaled already.
	uint64_t totals[TOTAL_COUNT];
	memcpy(totals, profile->totals, sizeof totals);
	totals[TOTAL_PMU_WANTED] = totals[TOTAL_PMU_GRANTED] = 0;
	// A profile without times has only one sample for each stack, which are too few to round to.
	uint64_t hits_of_events = profile->lacks_times ? 100000 : 0;
	struct log_info info = {
	    .mode = profile->mode,
	    .period = weight_of_row(profile, profile->mode == MODE_EVENT ? hits_of_events : MOST_HITS),
	    .max_frames = profile->max_frames,
	    .start = START,
	    .start_date = profile->start_date,
	    .pid = profile->processes.items[profile->processes.count > 1].pid,
	    .command = profile->command ? profile->command : "",
	    .engine = profile->engine ? profile->engine : "Mono's",
	    .options = "sonde:sample",
	    .event_count = profile->events.count > 0,
	    .events = {profile->events.count ? profile->events.items[0] : NULL}};
	struct log *log = log_open(output, DIALECT_MLPD, &info);
	array_each (note, &profile->notes)
		log_note(log, *note);
	play(log, profile, totals);
	return log_close(log, START + profile->duration, totals);
}
