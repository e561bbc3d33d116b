// The threads that the kernel adds to a process for io_uring. They never run user code nor take a signal, so
// unless the ring engine sees the kernel, their time is read from the scheduler's accounts.
#include "base/system/proc.h"
#include "sampler/collector_state.h"
#include "sampler/target/task_state.h"

bool io_workers_adopt(struct thread *thread)
{
	struct collector *collector = thread->process->collector;
	bool is_sampled =
	    !thread->process->channel && collector->ring && !ring_group(collector->ring)->codes[0].excludes_kernel;
	struct task_status status;
	if (collector->options.mode == MODE_EVENT || !collector->options.sample || is_sampled ||
	    !read_task_status(thread->process->pid, thread->task, &status) || !status.is_io_worker)
		return false;
	struct schedule schedule = {0};
	if (status.start_since_boot < collector->start_since_boot)
		task_read_schedule(&(struct task_files){thread->process->pid, thread->task, -1, -1}, &(int){0},
		                   &schedule);
	thread->cpu_time_logged = schedule.running;
	thread->is_io_worker = thread->has_begun = thread->has_clock = true;
	thread->process->has_io_workers = true;
	return true;
}

static void poll_worker(struct thread *thread)
{
	struct collector *collector = thread->process->collector;
	struct schedule schedule;
	if (!task_read_schedule(&(struct task_files){thread->process->pid, thread->task, -1, -1}, &(int){0},
	                        &schedule))
		return;
	uint64_t time = excess(schedule.running, thread->cpu_time_logged);
	if (time < options_period(&collector->options))
		return;
	thread->cpu_time_logged = schedule.running;
	if (!collector->pauses.is_paused)
		collector_log_sample(collector,
		                     &(struct log_sample){&thread->logged, stacks_of_io_worker(thread),
		                                          .time = thread->last_active = clock_now(), .weight = time});
}

void io_workers_poll(struct process *process)
{
	if (process->has_io_workers)
		map_each (entry, &process->threads)
			if (((struct thread *)entry->value)->is_io_worker)
				poll_worker((struct thread *)entry->value);
}
