// To the pipeline, a core is a process in another pid namespace, none of whose threads ever runs.
#include "sampler/snapshot/steps.h"
#include "sampler/sources/awaits/single_listing.h"
#include "sampler/sources/wait_poller/single_poll.h"
#include "sampler/target/target.h"

enum { LARGEST_VDSO = 256 << 10 };

// That of this machine may be another kernel's.
static void map_vdso(struct process *process, const struct mapping *mapping)
{
	size_t size = min_u64(mapping->end - mapping->start, LARGEST_VDSO);
	char *bytes = must_calloc(size + 1, 1);
	size = target_read_memory(process->pid, mapping->start, bytes, size);
	struct image *image = image_from_file(VDSO_NAME, -1, &(struct file_identity){.size = size});
	image->memory = bytes;
	// That settles whether it is 32-bit.
	image_elf(image);
	struct code *code = code_from_image(image);
	space_add(&process->space, &(struct code_range){mapping->start, mapping->end, mapping->start, code});
	code_release(code);
}

static void map_code(const struct mapping *mapping, void *context)
{
	struct process *process = context;
	if (!mapping->inode && strcmp(mapping->path, VDSO_NAME) == 0)
		map_vdso(process, mapping);
	else if (mapping->inode && mapping->access[2] == 'x')
		files_map(&process->collector->files, &process->space, process->pid, mapping);
}

static void add_thread(struct process *process, const struct core *core, const struct core_thread *saved)
{
	struct thread *thread = thread_get(process, saved->tid, process->began);
	thread->task = core_task_of(core, saved);
	thread->has_begun = true;
	thread->robust_list = saved->robust_list;
	// A core has only the name of the first thread.
	thread_rename(thread, saved->tid == core->pid ? core->name : "");
}

static void log_saved_thread(struct thread *thread, const struct core *core)
{
	struct wait_cause cause = {0};
	uint32_t stack = thread->wait ? single_poll_end(thread, &cause) : 0;
	bool is_blocked = cause.wait.kind == WAIT_SYSTEM_CALL;
	if (cause.wait.other.pid == CORE_PID)
		cause.wait.other.pid = core->pid;
	snapshot_log(thread, is_blocked ? STATE_BLOCKED : STATE_RUNNING, stack, is_blocked ? &cause : NULL);
}

static const char *explain_missing_file(void *core, uint64_t address)
{
	return core_explain_file(core, address);
}

void snapshot_of_core(struct snapshot *snapshot, struct core *core)
{
	struct collector *collector = snapshot_begin(snapshot, core->command);
	core_serve(core);
	collector_add_process(collector,
	                      &(struct process_start){.pid = CORE_PID, .name = core->name, .time = clock_now()});
	struct process *process = collector_find_process(collector, CORE_PID);
	target_each_mapping(CORE_PID, map_code, process);
	snapshot_prepare(process);
	array_each (saved, &core->threads)
		add_thread(process, core, saved);
	process->has_other_pids = true;
	process->own_pid = core->pid;
	map_each (entry, &process->threads)
		single_poll((struct thread *)entry->value);
	single_polls_compare(process);
	map_each (entry, &process->threads)
		log_saved_thread((struct thread *)entry->value, core);
	awaits_log_once(process);
	log_process(collector->log, &(struct log_process){process->id, core->pid, core->name, ""});
	if (*core->damage.text)
		log_note(collector->log, core->damage.text);
	snapshot_note_missing_files(process, explain_missing_file, core);
	snapshot_end(snapshot, collector);
	core_serve(NULL);
}
