#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "unwind/symbols/symbols.h"

// A thread that runs in bursts is seldom caught running, so a reading stands for its next samples. One that was
// made long after a sample is of a collector that has fallen behind.
#define LATEST_KEPT_FOR SECOND
#define MOST_DELAY (100 * MILLISECOND)
#define MOST_DELAY_WITH_AGENT (10 * MILLISECOND)
enum { MOST_FUNCTIONS = 1 << 20, MOST_USES = 32, MOST_DESCRIPTORS = 64 };

static uint32_t intern_function(struct scripts *scripts, const char *name, const char *file)
{
	struct text_key key = map_key_of_text(name, map_key_of_text(file, 0).key);
	if (scripts->functions.count >= MOST_FUNCTIONS)
		return (uint32_t)map_get(&scripts->function_ids, key.key, key.subkey);
	return 1 + array_intern_index(&scripts->functions, &scripts->function_ids, key.key, key.subkey,
	                              {must_strdup(name), must_strdup(file)});
}

uint32_t script_function(struct collector *collector, const char *prefix, const char *name, const char *file,
                         uint32_t line)
{
	if (!name || !file)
		return 0;
	char *whole = must_format("%s%s%s%s%s%s%.0u", prefix ? prefix : "", prefix ? "::" : "", name,
	                          *file ? ":" : "", file, line ? ":" : "", line);
	uint32_t id = intern_function(&collector->scripts, whole, file);
	free(whole);
	return id;
}

enum native_kind script_kind_of_frame(struct process *process, const struct frame *frame,
                                      const char *const *evaluators)
{
	enum native_kind kind = (enum native_kind)map_get(&process->script.frame_kinds, frame->place, 0);
	if (kind)
		return kind;
	const char *name = process_symbol_of_frame(process, frame);
	while (*evaluators && !text_starts_with(name, *evaluators))
		evaluators++;
	kind = *evaluators ? NATIVE_EVALUATOR : *name ? NATIVE_OTHER : NATIVE_UNNAMED;
	map_put(&process->script.frame_kinds, frame->place, 0, kind);
	return kind;
}

static uint64_t middle_of_function(const struct code_range *module, const char *name)
{
	array_each (symbol, symbols_of_image(module->code->image))
		if (name && !symbol->is_plt && strcmp(symbol->name, name) == 0)
			return module->bias + symbol->start + symbol->size / 2;
	return 0;
}

static void try_module(const struct code_range *module, void *context)
{
	struct process *process = context;
	struct script_process *script = &process->script;
	const struct runtime_reader *const *readers = process->collector->runtime_readers;
	for (size_t i = 0; readers[i] && !script->interpreter && module->code->image; i++) {
		script->recipe = (struct script_recipe){
		    .most_frames = (uint32_t)min_u64(process->collector->options.max_frames, UINT16_MAX)};
		if (readers[i]->interpreter &&
		    readers[i]->interpreter->detect(&process->of_runtime[i], process, module, &script->recipe)) {
			script->interpreter = readers[i]->interpreter;
			script->state = &process->of_runtime[i];
			script->in_evaluator = middle_of_function(module, script->interpreter->evaluator);
		}
	}
}

void scripts_detect(struct process *process)
{
	struct script_process *script = &process->script;
	if (script->interpreter || script->modules_searched == process->space.modules_added ||
	    process->space.has_i386_code ||
	    clock_now() - script->searched_at < saturating_sub(script->searched_at, process->began) / 16)
		return;
	script->modules_searched = process->space.modules_added;
	script->searched_at = script->began = clock_now();
	space_each_module(&process->space, try_module, process);
	if (script->interpreter && process->channel) {
		process->channel->script_recipe = script->recipe;
		process->channel->has_script_recipe = true;
	}
}

static bool name_captured(struct thread *thread, enum capture_end end, const struct registers *registers,
                          struct script_stack *stack)
{
	const struct script_process *script = &thread->process->script;
	const __auto_type captured = &thread->process->collector->scripts.captured[0];
	stack->frames.count = 0;
	stack->end = end;
	stack->is_late = false;
	if (end == CAPTURE_BROKEN || !script->interpreter->name_frames(*script->state, thread, captured->items,
	                                                               captured->count, registers, &stack->frames))
		stack->end = CAPTURE_BROKEN;
	stack->outermost = 0;
	for (size_t i = stack->frames.count; i > 0 && !stack->outermost && end == CAPTURE_WHOLE; i--)
		stack->outermost = stack->frames.items[i - 1].place >> SCRIPT_LINE_BITS;
	return stack->end != CAPTURE_BROKEN;
}

// A thread that waits for a CPU is not at a random place: it lost its CPU at a system call more often than not.
// So a reading counts only if the thread was on a CPU, or if the collector's timer has just taken that from it.
//
// A thread on a CPU has arrived there once more than it has left. The kernel misses an arrival now and then, so
// the difference is learnt.
static bool was_running(struct thread *thread, const struct schedule *now, bool is_on_time)
{
	struct script_thread *script = &thread->script;
	const struct schedule *before = &script->schedule;
	uint64_t switches;
	bool is_ready;
	if (!task_read_switches(&script->files, &script->status_file,
	                        &thread->process->collector->scripts.descriptors_left, &switches, &is_ready))
		return false;
	int64_t lead = (int64_t)(now->slices - switches);
	bool has_run_on = now->slices == before->slices && now->running > before->running && lead == script->lead;
	script->lead = lead;
	if (lead < script->lead_off_cpu)
		script->lead_off_cpu = lead;
	if (lead > script->lead_off_cpu + 1 || has_run_on)
		script->lead_off_cpu = lead - 1;
	return lead > script->lead_off_cpu ||
	       (is_on_time && now->running - before->running > (clock_now() - script->scheduled_at) / 4 * 3 &&
	        is_ready);
}

static void close_files(struct thread *thread)
{
	struct scripts *scripts = &thread->process->collector->scripts;
	if (!thread->script.files.tid)
		return;
	task_close(&thread->script.files, &scripts->descriptors_left);
	task_close_file(&thread->script.status_file, &scripts->descriptors_left);
}

// They are read once a period, so they stay open.
static void prepare_files(struct thread *thread)
{
	struct scripts *scripts = &thread->process->collector->scripts;
	if (thread->script.files.tid == thread->task)
		return;
	if (!scripts->has_kept_files)
		scripts->descriptors_left = MOST_DESCRIPTORS;
	scripts->has_kept_files = true;
	close_files(thread);
	thread->script.files = (struct task_files){thread->process->pid, thread->task, -1, -1};
	thread->script.status_file = -1;
}

void scripts_read_running(struct thread *thread, bool is_on_time)
{
	struct script_thread *script = &thread->script;
	struct script_stack *scratch = &thread->process->collector->scripts.stack;
	struct schedule schedule = {0};
	uint64_t state = scripts_find_state(thread);
	prepare_files(thread);
	if (!state ||
	    !task_read_schedule(&script->files, &thread->process->collector->scripts.descriptors_left, &schedule) ||
	    (script->lead == script->lead_off_cpu && !memcmp(&schedule, &script->schedule, sizeof schedule)))
		return;
	enum capture_end end = scripts_capture_running(thread, state);
	bool counts = was_running(thread, &schedule, is_on_time);
	script->schedule = schedule;
	script->scheduled_at = clock_now();
	if (!counts || end == CAPTURE_BROKEN || !name_captured(thread, end, NULL, scratch))
		return;
	struct script_stack old = script->latest;
	script->latest = *scratch;
	*scratch = old;
	script->latest.is_late = true;
	script->latest.is_steady = old.frames.count && script->latest.frames.count &&
	                           old.frames.items->place == script->latest.frames.items->place;
	script->innermost = *thread->process->collector->scripts.captured[0].items;
	script->latest_at = clock_now();
	script->latest_uses = 0;
}

const struct script_stack *scripts_of_sample(struct thread *thread, const struct observation *seen)
{
	static const struct script_stack unread = {.end = CAPTURE_BROKEN};
	struct scripts *scripts = &thread->process->collector->scripts;
	struct script_thread *script = &thread->script;
	scripts_detect(thread->process);
	if (!thread->process->script.interpreter || !seen->registers.known)
		return NULL;
	if (seen->script.end) {
		scripts->captured[0].count = seen->script.count;
		array_reserve(&scripts->captured[0], seen->script.count);
		memcpy(scripts->captured[0].items, seen->script.frames,
		       seen->script.count * sizeof(struct captured_frame));
		name_captured(thread, seen->script.end, &seen->registers, &scripts->stack);
		return &scripts->stack;
	}
	// An allocation is over long before any reading.
	if (seen->heap_site)
		return NULL;
	script->sampled_at = seen->time;
	// Samples that have piled up are all older than a new reading would be.
	if (script->latest_at < seen->time && (script->latest_uses || !script->latest_at))
		scripts_read_running(thread, false);
	bool is_near = saturating_sub(seen->time, script->latest_at) < LATEST_KEPT_FOR &&
	               saturating_sub(script->latest_at, seen->time) <
	                   (thread->process->channel ? MOST_DELAY_WITH_AGENT : MOST_DELAY);
	if (!script->latest_at || script->latest_uses++ >= MOST_USES || !is_near)
		return &unread;
	const struct script_process *process = &thread->process->script;
	if (process->interpreter->find_line && script->latest.frames.count)
		process->interpreter->find_line(*process->state, thread, &script->innermost, seen,
		                                script->latest.frames.items);
	return &script->latest;
}

const struct script_stack *scripts_of_thread(struct thread *thread, bool is_running)
{
	struct scripts *scripts = &thread->process->collector->scripts;
	scripts_detect(thread->process);
	uint64_t state = thread->process->script.interpreter ? scripts_find_state(thread) : 0;
	if (!state)
		return NULL;
	name_captured(thread, (is_running ? scripts_capture_running : scripts_capture_still)(thread, state), NULL,
	              &scripts->stack);
	scripts->stack.is_late = is_running;
	return &scripts->stack;
}

void script_thread_free(struct thread *thread)
{
	close_files(thread);
	array_free(&thread->script.latest.frames);
	array_free(&thread->script.root);
}

void scripts_free(struct scripts *scripts)
{
	array_each (function, &scripts->functions) {
		free(function->name);
		free(function->file);
	}
	array_free(&scripts->functions);
	map_free(&scripts->function_ids);
	array_free(&scripts->captured[0]);
	array_free(&scripts->captured[1]);
	array_free(&scripts->stack.frames);
	array_free(&scripts->spliced);
	array_free(&scripts->evaluators);
	free(scripts->pages);
}
