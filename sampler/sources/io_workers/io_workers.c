// The threads that the kernel adds to a process for io_uring. They never run user code nor take a signal, so
// unless the ring engine sees the kernel, their time is read from the scheduler's accounts.
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"
#include "sampler/target/task_state.h"

struct worker {
	struct thread *thread;
	uint64_t cpu_time_logged;
};

struct io_workers {
	struct source source;
	uint64_t start_since_boot; // of the recording, rounded down as /proc has a thread's
	struct map workers;        // by the thread's id in the log
};

static bool read_schedule(const struct thread *thread, struct schedule *schedule)
{
	return task_read_schedule(&(struct task_files){thread->process->pid, thread->task, -1, -1}, &(int){0},
	                          schedule);
}

static void thread_found(struct source *source, struct thread *thread)
{
	struct io_workers *self = (struct io_workers *)source;
	const struct collector *collector = source->collector;
	bool is_sampled = !thread->process->channel && collector->samples_kernel_threads;
	struct task_status status;
	if (collector->options.mode == MODE_EVENT || !collector->options.sample || is_sampled ||
	    !read_task_status(thread->process->pid, thread->task, &status) || !status.is_io_worker)
		return;
	struct schedule schedule = {0};
	if (status.start_since_boot < self->start_since_boot)
		read_schedule(thread, &schedule);
	struct worker *worker = must_new(struct worker);
	*worker = (struct worker){thread, schedule.running};
	map_put_pointer(&self->workers, thread->logged.id, 0, worker);
	thread->has_begun = thread->has_clock = true;
}

static void thread_ended(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	struct map *workers = &((struct io_workers *)source)->workers;
	free(map_get_pointer(workers, thread->logged.id, 0));
	map_remove(workers, thread->logged.id, 0);
}

static void drain(struct source *source, UNUSED uint64_t until)
{
	struct collector *collector = source->collector;
	map_each (entry, &((struct io_workers *)source)->workers) {
		struct worker *worker = (struct worker *)entry->value;
		struct thread *thread = worker->thread;
		struct schedule schedule;
		uint64_t time =
		    read_schedule(thread, &schedule) ? saturating_sub(schedule.running, worker->cpu_time_logged) : 0;
		if (!time || time < options_period(&collector->options))
			continue;
		worker->cpu_time_logged += time;
		if (!collector->pauses.is_paused)
			samples_take(thread, &(struct observation){clock_now(), {time}, .is_io_worker = true});
	}
}

static bool start(struct source *source)
{
	((struct io_workers *)source)->start_since_boot =
	    saturating_sub(clock_read(CLOCK_BOOTTIME), 20 * MILLISECOND);
	return true;
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	map_free(&((struct io_workers *)source)->workers);
}

const struct source_operations io_workers_source = {
    sizeof(struct io_workers), start, .drain = drain, .finish = finish,
    .on = {.thread_found = thread_found, .thread_ended = thread_ended}};
