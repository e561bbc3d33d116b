// Builds a profile from the records of a .sonde log.
#include "base/text.h"
#include "report/import/heap.h"
#include "report/import/import.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"
#include "writer/sonde/decoder.h"

enum { BATCH = 32 };

struct open_wait {
	struct row row; // its node is 0 if there is none
	uint64_t since;
	uint64_t counted; // how much of it the builder has already
};

struct sonde_importer {
	struct builder *builder;
	struct sonde_decoder records;
	struct decoder events;
	struct heap_importer *heap;         // NULL unless the log has a heap
	ARRAY(struct open_wait) open_waits; // by thread
	struct {
		size_t count;
		struct row rows[BATCH];
		uint64_t times[BATCH];
		bool is_open_wait[BATCH];
		uint32_t unsure[BATCH][2];
	} batch; // of samples that have been decoded
};

static struct open_wait *open_wait_of(struct sonde_importer *importer, uint32_t thread)
{
	while (importer->open_waits.count <= thread)
		array_push(&importer->open_waits, {0});
	return &importer->open_waits.items[thread];
}

static void weigh_by_heap(struct builder *builder)
{
	struct profile *profile = builder->profile;
	enum weight weight = profile->weight = builder->reading.runtime.weight;
	if (!profile_weighs_heap(profile))
		return;
	profile->events.count = 0;
	builder_add_event(builder, weight_names[weight]);
	for (size_t i = 0; i < HEAP_TYPE_COUNT && builder->reading.has_all_heap_types; i++)
		builder_add_event(builder, heap_type_names[i]);
	if (weight != WEIGHT_OBJECTS && !builder->reading.has_all_heap_types)
		builder_add_event(builder, weight_names[WEIGHT_OBJECTS]);
}

static void take_info(struct sonde_importer *importer, const struct log_info *info, const char *architecture)
{
	struct builder *builder = importer->builder;
	struct profile *profile = builder->profile;
	builder_set_sampling(builder, info->mode, info->period);
	profile->max_frames = info->max_frames;
	profile->start_date = info->start_date;
	profile->command = profile_text(profile, info->command);
	profile->engine = profile_text(profile, info->engine);
	// The record comes more than once.
	for (size_t i = 0, count = profile->events.count ? 0 : info->event_count; i < count; i++)
		builder_add_event(builder, info->events[i]);
	if (info->heap_interval && !profile->heap.interval && profile->runtime) {
		profile->heap.interval = info->heap_interval;
		importer->heap = heap_importer_create(builder);
		weigh_by_heap(builder);
	}
	if (!info->options || !profile->runtime)
		return;
	struct mlpd_header *header = &profile->runtime->header;
	replace_string(&header->options, profile_text(profile, info->options));
	replace_string(&header->architecture, profile_text(profile, architecture));
	header->pid = info->pid;
	header->port = info->port;
	header->clock_cost = info->clock_cost;
	header->date = info->start_date;
}

static void take_process(struct builder *builder, const struct sonde_record *record)
{
	uint32_t index = builder_process(builder, record->id);
	struct profile_process *process = &builder->profile->processes.items[index];
	process->pid = record->process.pid;
	process->run = record->process.run;
	process->name = profile_text(builder->profile, record->name);
	process->not_sampled = profile_text(builder->profile, record->process.not_sampled);
	process->command =
	    *record->process.command ? profile_text(builder->profile, record->process.command) : NULL;
}

static void take_region(struct builder *builder, const struct sonde_record *record)
{
	uint32_t outer = builder_region(builder, record->region.outer), index = builder_region(builder, record->id);
	builder->regions.items[index] = (struct raw_region){profile_text(builder->profile, record->name), outer, 0,
	                                                    record->region.count, record->region.elapsed};
}

static void take_thread(struct builder *builder, const struct sonde_record *record)
{
	uint32_t index = builder_thread(builder, record->id);
	struct profile_thread *thread = &builder->profile->threads.items[index];
	thread->process = builder_process(builder, record->thread.process);
	thread->tid = record->thread.tid;
	thread->key = record->thread.key;
	thread->name = profile_text(builder->profile, record->name);
	if (builder->profile->runtime)
		runtime_take(builder->profile->runtime,
		             &(struct runtime_event){EVENT_THREAD_NAMED, .id = thread->key, .text = thread->name});
}

static void take_runtime_event(void *runtime, const struct runtime_event *event)
{
	runtime_take(runtime, event);
}

static void take_runtime_events(struct sonde_importer *importer, const struct sonde_record *record)
{
	struct profile *profile = importer->builder->profile;
	if (!profile->runtime)
		return;
	uint32_t thread = record->id ? builder_thread(importer->builder, record->id) : 0;
	// A thread whose record was lost goes by its id.
	uint64_t key = profile->threads.items[thread].key;
	runtime_switch_thread(profile->runtime, key ? key : record->id, record->id);
	event_bases_reset(&importer->events.bases, record->events.time);
	if (!decoder_run(&importer->events, record->events.bytes)) {
		profile->loss.damaged_chunks++;
		cursor_fail(&importer->records.records);
	}
}

static void take_module(struct builder *builder, const struct sonde_record *record)
{
	uint32_t index = builder_module(builder, record->id);
	if (!index)
		return;
	struct module *module = &builder->profile->modules.items[index];
	module->path = profile_text(builder->profile, record->name);
	module->build_id = profile_text(builder->profile, record->module.build_id);
	module->source_stamp = record->module.source_stamp;
	module->text_start = record->module.text.start;
	module->text_offset = record->module.text.offset;
	module->text_size = record->module.text.size;
}

static uint32_t function_or_none(struct builder *builder, uint64_t id)
{
	return id ? builder_function(builder, id, 0) : 0;
}

static void take_function(struct builder *builder, const struct sonde_record *record)
{
	uint32_t index = builder_function(builder, record->id, 0);
	struct raw_function *function = &builder->functions.items[index];
	function->module = builder_module(builder, record->function.module);
	function->kind = record->function.kind;
	function->file = builder_module(builder, record->function.file);
	function->start_line = record->function.start_line;
	function->name = profile_text(builder->profile, record->name);
	// In version 1, a sample names its wait by the id of a marker.
	if (function->kind == FUNCTION_MARKER && text_starts_with(record->name, MARKER_BLOCKED_PREFIX))
		builder_define_wait(builder, record->id, parse_wait(record->name));
}

static void take_frame(struct builder *builder, const struct sonde_record *record)
{
	uint32_t index = builder_frame(builder, record->id, 0);
	builder->frames.items[index] = (struct raw_frame){
	    function_or_none(builder, record->frame.function), builder_module(builder, record->frame.module),
	    record->frame.address, .first_place = (uint32_t)builder->places.count, record->frame.place_count};
	for (const struct sonde_place *place = record->frame.places;
	     place < record->frame.places + record->frame.place_count; place++)
		array_push(&builder->places, {function_or_none(builder, place->function),
		                              {builder_module(builder, place->file), (uint32_t)place->line}});
}

static void take_code(struct builder *builder, const struct sonde_record *record)
{
	// A log that is read live has no end, and its reader shows no code.
	uint32_t index = builder->profile->runtime ? builder_code(builder, record->id) : 0;
	if (!index)
		return;
	struct profile_code *code = &builder->profile->codes.items[index];
	if (record->type == RECORD_CODE_OF_FRAME) {
		uint32_t frame = builder_frame(builder, record->frame_of_code, 0);
		builder->frames.items[frame].code = index;
		return;
	}
	builder->code_size -= profile_code_size(code);
	if (record->type == RECORD_CODE) {
		profile_code_define(code, &record->code);
	} else if (record->type == RECORD_CODE_TARGET) {
		bytes_uleb(&code->targets, record->target_address);
		bytes_string(&code->targets, record->name);
	} else if (!code->source_map.count) {
		bytes_append(&code->source_map, record->source_map.at, record->source_map.left);
	}
	builder->code_size += profile_code_size(code);
}

static void take_stack(struct builder *builder, const struct sonde_record *record)
{
	struct raw_stack stack = {builder_stack(builder, record->stack.caller),
	                          builder_frame(builder, record->stack.frame, 0)};
	uint32_t index = builder_stack(builder, record->id);
	builder->stacks.items[index] = stack;
}

static void add_sample(struct sonde_importer *importer, size_t at)
{
	struct row *row = &importer->batch.rows[at];
	uint64_t time = importer->batch.times[at];
	struct open_wait *open = open_wait_of(importer, row->thread);
	if (importer->batch.is_open_wait[at]) {
		// It comes again when more is known of its cause.
		*open = (struct open_wait){*row, time, open->row.node && open->since == time ? open->counted : 0};
		return;
	}
	if (row->state == STATE_BLOCKED && open->row.node)
		row->weight = saturating_sub(row->weight, open->counted);
	// A later running sample also closes the wait, whose end may have been in a damaged chunk.
	if (row->state == STATE_BLOCKED || (row->state == STATE_RUNNING && time > open->since))
		open->row.node = 0;
	struct sample *kept = builder_add(importer->builder, row, time);
	if (kept && kept->weight == row->weight)
		memcpy(kept->unsure, importer->batch.unsure[at], sizeof kept->unsure);
}

static void add_batch(struct sonde_importer *importer)
{
	builder_prefetch(importer->builder, importer->batch.rows, importer->batch.count);
	for (size_t i = 0; i < importer->batch.count; i++)
		add_sample(importer, i);
	importer->batch.count = 0;
}

static void take_sample(struct sonde_importer *importer, const struct sonde_record *record)
{
	size_t at = importer->batch.count;
	struct row *row = &importer->batch.rows[at];
	row->thread = builder_thread(importer->builder, record->id);
	importer->batch.times[at] = record->sample.time;
	row->node = builder_stack(importer->builder, record->sample.stack);
	importer->batch.is_open_wait[at] = record->type == RECORD_OPEN_WAIT;
	for (size_t i = 0; i < 2; i++)
		importer->batch.unsure[at][i] = (uint32_t)record->sample.unsure[i];
	row->records = 1;
	row->longest = row->weight = record->sample.weight;
	row->wait = builder_wait(importer->builder, record->sample.wait);
	for (size_t i = 1; i < importer->records.event_count; i++)
		row->other_counts[i - 1] = record->sample.other_counts[i - 1];
	row->region = builder_region(importer->builder, record->sample.region);
	if (record->sample.state >= STATE_COUNT)
		return;
	row->state = (enum thread_state)record->sample.state;
	if (++importer->batch.count == BATCH)
		add_batch(importer);
}

static void take_record(struct sonde_importer *importer, struct sonde_record *record)
{
	struct builder *builder = importer->builder;
	// The stacks of runtime events take the place of the samples'.
	if (builder->reading.runtime.weight && record->type <= RECORD_OPEN_WAIT &&
	    record->type >= (profile_weighs_heap(builder->profile) ? RECORD_SAMPLE : RECORD_MODULE))
		return;
	switch (record->type) {
	case RECORD_EVENTS: take_runtime_events(importer, record); break;
	case RECORD_INFO: take_info(importer, &record->info.log, record->info.architecture); break;
	case RECORD_PROCESS: take_process(builder, record); break;
	case RECORD_TITLE:
		titles_add(builder->profile, builder_process(builder, record->id), record->name, record->title_weight);
		break;
	case RECORD_REGION: take_region(builder, record); break;
	case RECORD_THREAD: take_thread(builder, record); break;
	case RECORD_THREAD_END:
		add_batch(importer);
		open_wait_of(importer, builder_thread(builder, record->id))->row.node = 0;
		break;
	case RECORD_NOTE: profile_add_note(builder->profile, record->name); break;
	case RECORD_MODULE: take_module(builder, record); break;
	case RECORD_FUNCTION: take_function(builder, record); break;
	case RECORD_WAIT: builder_define_wait(builder, record->id, record->wait); break;
	case RECORD_FRAME: take_frame(builder, record); break;
	case RECORD_CODE_OF_FRAME:
	case RECORD_CODE:
	case RECORD_CODE_TARGET:
	case RECORD_CODE_LINES: take_code(builder, record); break;
	case RECORD_STACK: take_stack(builder, record); break;
	case RECORD_SAMPLE:
	case RECORD_OPEN_WAIT: take_sample(importer, record); break;
	case RECORD_HEAP_SITE:
	case RECORD_HEAP:
		if (importer->heap)
			heap_importer_take(importer->heap, record);
		break;
	case RECORD_TOTALS:
		builder->profile->duration = record->totals.time;
		memcpy(builder->profile->totals, record->totals.values, record->totals.count * sizeof(uint64_t));
		break;
	case RECORD_END: builder->profile->is_finished = true; break;
	default: break;
	}
}

struct sonde_importer *sonde_importer_create(struct builder *builder)
{
	struct sonde_importer *importer = must_new(struct sonde_importer);
	*importer = (struct sonde_importer){builder, {&builder->profile->loss}};
	struct runtime *runtime = builder->profile->runtime;
	if (runtime) {
		runtime->header = (struct mlpd_header){MLPD_PROFILER_MAJOR, 0, MLPD_DATA_VERSION};
		importer->events = (struct decoder){take_runtime_event, runtime, MLPD_DATA_VERSION,
		                                    .bases.is_compact = true, .sizes = runtime->sizes};
		decoder_prepare(&importer->events);
	}
	return importer;
}

void sonde_importer_read(struct sonde_importer *importer, struct input *input)
{
	struct builder *builder = importer->builder;
	struct sonde_record record = {0};
	while (!builder_is_too_large(builder) && sonde_decode_chunk(&importer->records, input))
		while (sonde_decode_record(&importer->records, &record))
			take_record(importer, &record);
	if (importer->records.has_another_log)
		profile_add_note(builder->profile, "the file goes on with another log, which was not read");
	add_batch(importer);
	array_each (open, &importer->open_waits) {
		open->row.longest = saturating_sub(builder->profile->duration, open->since);
		open->row.weight = saturating_sub(open->row.longest, open->counted);
		if (open->row.node)
			builder_add(builder, &open->row, open->since + open->counted);
		open->counted += open->row.weight;
	}
}

void sonde_importer_free(struct sonde_importer *importer)
{
	if (importer->heap)
		heap_importer_finish(importer->heap);
	array_free(&importer->open_waits);
	sonde_decoder_free(&importer->records);
	decoder_free(&importer->events);
	free(importer);
}

bool import_sonde(struct input *input, struct builder *builder, struct error *error)
{
	struct log_loss *loss = &builder->profile->loss;
	builder->profile->engine = "unknown";
	if (!sonde_decode_header(input, loss, error))
		return false;
	if (loss->is_cut)
		return true;
	struct sonde_importer *importer = sonde_importer_create(builder);
	sonde_importer_read(importer, input);
	loss->damaged_chunks += importer->records.is_lost;
	sonde_importer_free(importer);
	return true;
}
