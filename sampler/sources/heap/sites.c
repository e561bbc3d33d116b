#include "base/text.h"
#include "sampler/protocol/link.h"
#include "sampler/sources/heap/heap.h"

enum { FEWEST_TO_SWEEP = 4096 };
enum frame_role { ROLE_PROGRAM = 1, ROLE_PASSES_ON, ROLE_SONDE };

// Every allocation of C++ or Rust goes through one of these, so the caller says more.
static bool passes_on(const char *symbol)
{
	static const char *const starts[] = {"_Znwm", "_Znam"};
	static const char *const parts[] = {"__rust_alloc", "__rust_realloc", "__rdl_alloc", "__rdl_realloc"};
	bool found = false;
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		found |= text_starts_with(symbol, starts[i]);
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		found |= strstr(symbol, parts[i]) != NULL;
	return found;
}

static enum frame_role role_of(struct heap *heap, const struct frame *frame, bool is_innermost)
{
	uint64_t role = frame->address ? map_get(&heap->frame_roles, frame->place, is_innermost) : ROLE_PROGRAM;
	if (role)
		return (enum frame_role)role;
	const struct code_range *range = space_find(&heap->process->space, frame->address);
	const char *file = range && range->code->image ? text_file_name(range->code->image->path) : "";
	role = strcmp(file, JVM_HOOK_FILE) == 0 || strcmp(file, MONO_MODULE_FILE) == 0 ? ROLE_SONDE
	       : is_innermost && *file &&
	               (text_ends_with(file, LINK_AGENT_FILE) ||
	                passes_on(process_symbol_of_frame(heap->process, frame)))
	           ? ROLE_PASSES_ON
	           : ROLE_PROGRAM;
	map_put(&heap->frame_roles, frame->place, is_innermost, role);
	return (enum frame_role)role;
}

static bool runs_method(const struct process *process, const struct frame *frame)
{
	const struct code_range *range = space_find(&process->space, frame->address);
	return range && !range->code->image &&
	       (!range->code->is_stub || range->code->style == FRAMES_OF_HOTSPOT_INTERPRETER);
}

// Leaves out the frames of the allocator. A runtime's object has its class in their place.
static void trim(struct heap *heap, const struct heap_site *site, struct walk *walk)
{
	size_t first = 0;
	while (site->class_function && first < walk->count && !runs_method(heap->process, &walk->frames[first]))
		first++;
	if (!site->class_function || first == walk->count)
		for (first = 0; first + 1 < walk->count && role_of(heap, &walk->frames[first], true) != ROLE_PROGRAM &&
		                (site->class_function || role_of(heap, &walk->frames[first], true) != ROLE_SONDE);)
			first++;
	if (site->class_function && first)
		walk->frames[--first] = (struct frame){0, script_place(site->class_function, 0)};
	walk->frames += first;
	walk->count -= first;
}

static void define(struct heap *heap, struct thread *thread, struct heap_site *site, const struct walk *walk)
{
	site->id = log_heap_site(heap->process->collector->log, thread->logged.id,
	                         stacks_intern_frames(thread, walk), regions_id(heap->process, site->region));
}

static void note_change(struct heap *heap, struct heap_site *site)
{
	if (!site->has_changed && site->id) {
		site->has_changed = true;
		array_push(&heap->changed, site);
	}
}

void sites_take_walk(struct heap *heap, struct thread *thread, const struct observation *seen,
                     struct walk *walk)
{
	struct heap_site *site = seen->heap_site;
	trim(heap, site, walk);
	site->key = (struct text_key){walk->end, (uint64_t)site->thread << 32 | site->region};
	for (size_t i = 0; i < walk->count; i++)
		site->key.key = hash_bits(site->key.key ^ site->key.key >> 29 ^ walk->frames[i].place, 64);
	struct heap_site *known = map_get_pointer(&heap->sites_by_key, site->key.key, site->key.subkey);
	// One that was held has blocks already, and stays apart.
	if (site == heap->being_walked && known) {
		heap->found = known;
		return;
	}
	if (!known)
		map_put_pointer(&heap->sites_by_key, site->key.key, site->key.subkey, site);
	site->references--;
	for (size_t i = 0; i < walk->count; i++)
		site->is_sondes_own |= role_of(heap, &walk->frames[i], false) == ROLE_SONDE;
	if (site->is_sondes_own)
		return;
	define(heap, thread, site, walk);
	note_change(heap, site);
	if (heap->process->collector->setup.rotates)
		site->walk = (struct walk){must_memdup(walk->frames, walk->count * sizeof *walk->frames), walk->count,
		                           walk->count, walk->end};
}

static void free_site(struct heap_site *site)
{
	free(site->walk.frames);
	free(site);
}

// Keeps the memory in proportion to the sites that have live blocks.
static void sweep(struct heap *heap)
{
	size_t kept = 0;
	array_each (item, &heap->sites) {
		struct heap_site *site = *item;
		if (site->references || site->has_changed) {
			heap->sites.items[kept++] = site;
			continue;
		}
		if (map_get_pointer(&heap->sites_by_key, site->key.key, site->key.subkey) == site)
			map_remove(&heap->sites_by_key, site->key.key, site->key.subkey);
		free_site(site);
	}
	heap->sites.count = kept;
	heap->sweep_at = 2 * kept;
	map_free(&heap->frame_roles);
}

struct heap_site *sites_find(struct heap *heap, struct thread *thread, struct observation *seen,
                             const char *class_name)
{
	if (heap->sites.count >= max_u64(heap->sweep_at, FEWEST_TO_SWEEP))
		sweep(heap);
	struct heap_site *site = seen->heap_site = heap->being_walked = must_new(struct heap_site);
	// The reference is the observation's, until it has been walked.
	*site = (struct heap_site){
	    .thread = thread->logged.id, .tid = thread->logged.tid, .region = seen->region, .references = 1};
	if (*class_name)
		site->class_function = script_function(heap->process->collector, NULL, class_name, "", 0);
	heap->found = NULL;
	samples_take_allocation(thread, seen);
	heap->being_walked = NULL;
	if (heap->found)
		free(site);
	else
		array_push(&heap->sites, site);
	return heap->found ? heap->found : site;
}

void site_allocate(struct heap *heap, struct heap_site *site, struct heap_amount amount)
{
	site->references++;
	site->allocated =
	    (struct heap_amount){site->allocated.bytes + amount.bytes, site->allocated.objects + amount.objects};
	site->live = (struct heap_amount){site->live.bytes + amount.bytes, site->live.objects + amount.objects};
	heap->live += amount.bytes;
	note_change(heap, site);
}

// A peak is logged just before it ends, unless it is hardly higher than the last.
void site_release(struct heap *heap, struct heap_site *site, struct heap_amount amount)
{
	enum { PARTS_OF_PEAK = 400 };
	if (heap->live > heap->logged_peak + heap->logged_peak / PARTS_OF_PEAK)
		sites_log(heap, (struct log_heap){.time = heap->time});
	site->references--;
	site->live = (struct heap_amount){site->live.bytes - amount.bytes, site->live.objects - amount.objects};
	heap->live -= amount.bytes;
	note_change(heap, site);
}

void sites_log(struct heap *heap, struct log_heap record)
{
	struct collector *collector = heap->process->collector;
	struct log_heap_use *uses = must_calloc(heap->changed.count + 1, sizeof *uses);
	array_each (item, &heap->changed) {
		struct heap_site *site = *item;
		uses[record.use_count++] = (struct log_heap_use){site->id, site->allocated, site->live};
		site->allocated = (struct heap_amount){0};
		site->has_changed = false;
	}
	heap->changed.count = 0;
	record.process = heap->process->id;
	record.time = heap->logged_at = heap->time = max_u64(record.time, heap->time);
	heap->logged_peak = max_u64(heap->logged_peak, heap->live);
	log_heap(collector->log, &record, uses);
	collector->logged_since_flush++;
	free(uses);
}

void sites_define_again(struct heap *heap)
{
	struct process *process = heap->process;
	struct thread ended = {process, {.process = process->id, .name = "ended threads"}};
	sweep(heap);
	array_each (item, &heap->sites) {
		struct heap_site *site = *item;
		struct thread *thread = map_get_pointer(&process->threads, site->tid, 0);
		if (!site->id)
			continue;
		if (!thread || thread->logged.id != site->thread)
			thread = &ended;
		if (!thread->logged.id) {
			ended.logged.id = ++process->collector->last_thread_id;
			log_thread(process->collector->log, &ended.logged);
		}
		define(heap, thread, site, &site->walk);
		note_change(heap, site);
	}
	array_free(&ended.path);
	heap->logged_peak = 0;
}

void sites_free(struct heap *heap)
{
	array_each (site, &heap->sites)
		free_site(*site);
	array_free(&heap->sites);
	array_free(&heap->changed);
	map_free(&heap->sites_by_key);
	map_free(&heap->frame_roles);
}
