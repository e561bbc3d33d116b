#include "sampler/snapshot/steps.h"

#include "base/system/proc.h"
#include "sampler/collector.h"
#include "sampler/snapshot/fallback.h"
#include "sampler/target/target.h"

// Enough to show what led to the overflow of a usual stack.
enum { MOST_FRAMES = 1 << 18 };

struct collector *snapshot_begin(const struct snapshot *snapshot, const char *command)
{
	static struct options options;
	options = options_default();
	// Polls log no time that is shorter than half a period.
	options.frequency = 1;
	options.max_frames = MOST_FRAMES;
	return collector_create(&(struct collector_setup){.options = &options,
	                                                  .output = snapshot->output,
	                                                  .dialect = DIALECT_SONDE,
	                                                  .command = command,
	                                                  .engine = "snapshot",
	                                                  .is_snapshot = true,
	                                                  .option_text = "",
	                                                  .keeps_waiting = snapshot->keeps_waiting});
}

void snapshot_prepare(struct process *process)
{
	process->fallback =
	    fallback_create(target_is_core(process->pid) ? process->pid : living_thread(process->pid));
	// Another sonde may be recording it.
	const struct code_range *agent = process_find_module(process, "libsonde-agent.so");
	agent = agent ? agent : process_find_module(process, "sonde-for-musl.so");
	if (agent) {
		process->agent_start = agent->start;
		process->agent_end = agent->end;
	}
}

void snapshot_log(struct thread *thread, enum thread_state state, uint32_t stack, const struct wait_cause *wait)
{
	struct collector *collector = thread->process->collector;
	struct log_sample sample = {&thread->logged, stack, state, .time = collector->start, .weight = MILLISECOND};
	if (!stack)
		sample.stack = stacks_intern(thread, &(struct walk){.end = WALK_NO_RULE});
	if (wait) {
		struct log_wait named = wait->wait;
		named.name = wait->name;
		sample.wait = log_wait(collector->log, &named);
	}
	samples_log(collector, &sample);
}

struct file_review {
	struct log *log;
	const char *(*explain)(void *context, uint64_t address);
	void *context;
};

static void note_if_missing(const struct code_range *range, void *context)
{
	const struct file_review *review = context;
	struct code *code = range->code;
	if (!(code->rules.count || code->i386_rows.count) || image_elf(code->image))
		return;
	char *note = must_format("the frames in %s have no names: %s", code->image->path,
	                         review->explain(review->context, range->start));
	log_note(review->log, note);
	free(note);
}

void snapshot_note_missing_files(struct process *process,
                                 const char *(*explain)(void *context, uint64_t address), void *context)
{
	space_each_module(&process->space, note_if_missing,
	                  &(struct file_review){process->collector->log, explain, context});
}

void snapshot_end(struct snapshot *snapshot, struct collector *collector)
{
	array_each (process, &collector->processes) {
		fallback_free((*process)->fallback);
		(*process)->fallback = NULL;
	}
	snapshot->failure = collector_finish(collector, 0).failure;
}

void snapshot_free(struct snapshot *snapshot)
{
	array_each (remark, &snapshot->remarks)
		free(remark->why_no_stack);
	array_free(&snapshot->remarks);
	map_free(&snapshot->left_out);
}
