#include "report/import/heap.h"

struct site {
	struct row row; // its thread is 0 until it is defined
	bool is_listed; // with its process
	uint32_t process;
	struct heap_amount allocated, live, at_end;
	// It is saved when the site first changes after a peak, so a new peak costs nothing.
	struct heap_amount at_peak;
	uint64_t peaks_seen;
	float *points;
};

// The processes that share a peak.
struct group {
	uint64_t live, peak, peak_time, peaks;
};

struct process_heap {
	ARRAY(uint32_t) sites;
	uint32_t group;
	bool has_begun, has_ended, has_exited;
	uint64_t live, live_at_last_record, resident;
	uint64_t start, step; // of its points
	uint32_t point_count;
};

struct heap_importer {
	struct builder *builder;
	ARRAY(struct site) sites;
	ARRAY(struct group) groups;
	ARRAY(struct process_heap) processes;
	struct map sites_by_id, groups_by_key;
	uint64_t time, to;
	struct heap_level level;
};

struct heap_importer *heap_importer_create(struct builder *builder)
{
	struct heap_importer *importer = must_new(struct heap_importer);
	*importer = (struct heap_importer){builder, .to = builder->reading.to ? builder->reading.to : UINT64_MAX};
	return importer;
}

static struct site *site_with_id(struct heap_importer *importer, uint64_t id)
{
	enum { ENTRIES_OF_SITE = 4 };
	size_t count = importer->sites.count;
	struct site *site = array_intern(&importer->sites, &importer->sites_by_id, id, 0, {0});
	importer->builder->id_count += (importer->sites.count - count) * ENTRIES_OF_SITE;
	return site;
}

static struct process_heap *process_at(struct heap_importer *importer, uint32_t index)
{
	const struct builder *builder = importer->builder;
	while (importer->processes.count <= index)
		array_push(&importer->processes, {0});
	struct process_heap *process = &importer->processes.items[index];
	if (!process->has_begun) {
		uint64_t key = builder->reading.peaks_by_process ? index : builder->profile->processes.items[index].run;
		uint32_t group = array_intern_index(&importer->groups, &importer->groups_by_key, key, 0, {0});
		*process = (struct process_heap){.group = group,
		                                 .has_begun = true,
		                                 .start = max_u64(importer->time, builder->reading.from),
		                                 .step = MILLISECOND};
	}
	return process;
}

// When the points fill up, every other is dropped.
static void add_points_until(struct heap_importer *importer, struct process_heap *process, uint64_t time)
{
	while (!process->has_ended && time > process->start &&
	       (time - process->start) / process->step > process->point_count) {
		bool is_full = process->point_count == MOST_HEAP_POINTS;
		array_each (index, &process->sites) {
			struct site *site = &importer->sites.items[*index];
			if (!site->points && site->live.bytes)
				site->points = must_calloc(MOST_HEAP_POINTS, sizeof *site->points);
			for (size_t i = 0; is_full && site->points && i < MOST_HEAP_POINTS; i++)
				site->points[i] = i < MOST_HEAP_POINTS / 2 ? site->points[2 * i + 1] : 0;
			if (!is_full && site->points)
				site->points[process->point_count] = (float)site->live.bytes;
		}
		process->point_count = is_full ? MOST_HEAP_POINTS / 2 : process->point_count + 1;
		process->step <<= is_full;
	}
}

static void set_live(struct heap_importer *importer, struct site *site, struct heap_amount live)
{
	struct process_heap *process = &importer->processes.items[site->process];
	struct group *group = &importer->groups.items[process->group];
	if (site->peaks_seen != group->peaks)
		site->at_peak = site->live;
	site->peaks_seen = group->peaks;
	uint64_t change = live.bytes - site->live.bytes;
	process->live += change;
	group->live += change;
	importer->level.live += change;
	site->live = live;
}

static void look_for_peak(struct group *group, uint64_t time)
{
	if (group->live > group->peak)
		*group = (struct group){group->live, group->live, time, group->peaks + 1};
}

static uint64_t whole_objects(uint64_t parts)
{
	return (parts + PARTS_OF_OBJECT / 2) / PARTS_OF_OBJECT;
}

// The estimate of so many bytes varies at most as much as a count of so many samples would.
static void add_row(struct heap_importer *importer, const struct site *site, struct row row, uint64_t bytes,
                    uint64_t time)
{
	row.thread = site->row.thread;
	row.node = site->row.node ? site->row.node : builder_stack(importer->builder, UINT64_MAX);
	row.region = site->row.region;
	row.longest = row.weight;
	row.records = max_u64(bytes / max_u64(importer->builder->profile->heap.interval, 1), 1);
	builder_add(importer->builder, &row, time);
}

static void take_use(struct heap_importer *importer, uint32_t process, const struct log_heap_use *use)
{
	const struct reading *reading = &importer->builder->reading;
	struct site *site = site_with_id(importer, use->site);
	if (!site->is_listed) {
		site->is_listed = true;
		site->process = process;
		array_push(&importer->processes.items[process].sites, (uint32_t)(site - importer->sites.items));
	}
	set_live(importer, site,
	         (struct heap_amount){min_u64(use->live.bytes, LARGEST_WEIGHT),
	                              min_u64(use->live.objects, LARGEST_WEIGHT)});
	if (importer->time < reading->from)
		return;
	uint64_t objects_before = whole_objects(site->allocated.objects);
	add_weight(&site->allocated.bytes, use->allocated.bytes);
	add_weight(&site->allocated.objects, use->allocated.objects);
	uint64_t objects = whole_objects(site->allocated.objects) - objects_before;
	if (reading->has_all_heap_types ||
	    (reading->runtime.weight != WEIGHT_BYTES && reading->runtime.weight != WEIGHT_OBJECTS))
		return;
	add_row(importer, site,
	        (struct row){.weight = reading->runtime.weight == WEIGHT_BYTES ? use->allocated.bytes : objects,
	                     .other_counts = {objects}},
	        use->allocated.bytes, importer->time);
}

static void take_resident(struct heap_importer *importer, uint32_t index, const struct log_heap *record)
{
	struct process_heap *process = &importer->processes.items[index];
	__auto_type largest = &importer->builder->profile->heap.resident;
	uint64_t resident = process->has_ended ? 0
	                    : record->resident ? min_u64(record->resident, LARGEST_WEIGHT)
	                                       : process->resident;
	importer->level.resident += resident - process->resident;
	process->resident = resident;
	// A block is reported as freed before its pages go.
	uint64_t live = max_u64(process->live, process->live_at_last_record);
	process->live_at_last_record = process->live;
	if (record->resident > largest->all && resident && importer->time >= importer->builder->reading.from)
		*largest =
		    (__typeof__(*largest)){index, importer->time, resident, min_u64(record->anonymous, resident), live};
}

// What an exec wipes out is no leak.
static void end_process(struct heap_importer *importer, struct process_heap *process, bool has_exited)
{
	process->has_ended = true;
	process->has_exited = has_exited;
	array_each (index, &process->sites) {
		struct site *site = &importer->sites.items[*index];
		site->at_end = has_exited ? site->live : (struct heap_amount){0};
		set_live(importer, site, (struct heap_amount){0});
	}
}

static void take_heap(struct heap_importer *importer, struct sonde_record *record)
{
	const struct log_heap *heap = &record->heap.log;
	uint64_t from = importer->builder->reading.from;
	if (heap->time >= importer->to)
		return;
	if (importer->time < from && heap->time >= from)
		array_each (group, &importer->groups)
			look_for_peak(group, from);
	importer->time = heap->time;
	uint32_t index = builder_process(importer->builder, heap->process);
	struct process_heap *process = process_at(importer, index);
	add_points_until(importer, process, heap->time);
	for (struct log_heap_use use; sonde_decode_heap_use(record, &use);)
		take_use(importer, index, &use);
	if (heap->status == HEAP_HAS_MORE_USES)
		return;
	if (heap->time >= from)
		look_for_peak(&importer->groups.items[process->group], heap->time);
	if (heap->status != HEAP_IN_USE && !process->has_ended)
		end_process(importer, process, heap->status == HEAP_ENDED);
	take_resident(importer, index, heap);
	importer->level.time = max_u64(importer->level.time, heap->time);
	array_push(&importer->builder->profile->heap.levels, importer->level);
	importer->builder->id_count += importer->builder->profile->heap.levels.count % 4 == 0;
}

void heap_importer_take(struct heap_importer *importer, struct sonde_record *record)
{
	struct builder *builder = importer->builder;
	if (record->type == RECORD_HEAP)
		take_heap(importer, record);
	else
		site_with_id(importer, record->id)->row = (struct row){
		    builder_thread(builder, record->site.thread), builder_stack(builder, record->site.stack),
		    .region = builder_region(builder, record->site.region)};
}

static void add_last_row(struct heap_importer *importer, const struct site *site, struct heap_amount live,
                         uint64_t time)
{
	const struct reading *reading = &importer->builder->reading;
	struct row row = {.weight = live.bytes, .other_counts = {whole_objects(live.objects)}};
	if (reading->has_all_heap_types)
		row = (struct row){.weight = max_u64(live.bytes, site->allocated.bytes),
		                   .other_counts = {whole_objects(site->allocated.objects), site->allocated.bytes,
		                                    whole_objects(live.objects), live.bytes}};
	if (reading->has_all_heap_types || weight_is_moment(reading->runtime.weight))
		add_row(importer, site, row, live.bytes, min_u64(max_u64(time, reading->from), importer->to - 1));
}

static void finish_site(struct heap_importer *importer, struct site *site, uint64_t end)
{
	struct profile *profile = importer->builder->profile;
	const struct process_heap *process = &importer->processes.items[site->process];
	const struct group *group = &importer->groups.items[process->group];
	// Before the end of the log, only the processes of that moment count.
	struct heap_amount live =
	    process->has_ended && importer->to >= profile->duration ? site->at_end : site->live;
	add_weight(&profile->heap.allocated.bytes, site->allocated.bytes);
	add_weight(&profile->heap.allocated.objects, whole_objects(site->allocated.objects));
	add_weight(&profile->heap.live.bytes, live.bytes);
	add_weight(&profile->heap.live.objects, whole_objects(live.objects));
	if (importer->builder->reading.runtime.weight == WEIGHT_PEAK)
		add_last_row(importer, site, site->peaks_seen == group->peaks ? site->at_peak : site->live,
		             group->peak_time);
	else
		add_last_row(importer, site, live, end);
	if (site->points)
		array_push(&profile->heap.histories, {site->row.thread, site->row.node, .count = process->point_count,
		                                      process->step, site->points});
}

void heap_importer_finish(struct heap_importer *importer)
{
	struct profile *profile = importer->builder->profile;
	uint64_t end = min_u64(importer->to, profile->duration);
	array_each (process, &importer->processes) {
		if (process->has_begun)
			add_points_until(importer, process, end);
		profile->heap.ended_processes += process->has_exited && importer->to >= profile->duration;
		array_free(&process->sites);
	}
	array_each (group, &importer->groups) {
		look_for_peak(group, max_u64(importer->time, importer->builder->reading.from));
		profile->heap.peak_time = group->peak > profile->heap.peak ? group->peak_time : profile->heap.peak_time;
		profile->heap.peak = max_u64(profile->heap.peak, group->peak);
	}
	array_each (site, &importer->sites)
		if (site->is_listed)
			finish_site(importer, site, end);
	array_free(&importer->sites);
	array_free(&importer->groups);
	array_free(&importer->processes);
	map_free(&importer->sites_by_id);
	map_free(&importer->groups_by_key);
	free(importer);
}
