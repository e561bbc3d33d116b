// The command lines of processes without an agent, and the titles by which servers say what they are doing.
//
// A title can change many times between two readings, so it cannot be matched with single samples. But those
// that are read while the process runs are a fair sample of its CPU time, which is therefore shared among them.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "sampler/target/task_state.h"

#define LONGEST_INTERVAL (200 * MILLISECOND)
// A process that has given no sample for this long is left alone.
#define IDLE_AFTER (500 * MILLISECOND)
enum { MOST_TITLES_UNTIL_FLUSH = 256, MOST_SAMPLES_OF_READING = 40 };

struct title {
	char *text;
	uint64_t weight;
};

struct process_titles {
	uint64_t weight, samples; // that no title has yet
	uint64_t last_sample, next_reading;
	uint64_t weight_under_command; // before the first change
	bool has_changed;
	ARRAY(struct title) unlogged;
};

static bool start(struct source *source)
{
	return !source->collector->setup.in_process;
}

static void process_began(struct source *source, struct process *process,
                          UNUSED const struct process *before_exec)
{
	struct process_titles *titles = process->of_source[source->slot] = must_new(struct process_titles);
	titles->last_sample = source->collector->options.mode == MODE_WALL ? process->began : 0;
}

static void thread_sampled(struct source *source, struct thread *thread, const struct log_sample *sample)
{
	struct process_titles *titles = thread->process->of_source[source->slot];
	if (!titles->has_changed || titles->samples++ < MOST_SAMPLES_OF_READING)
		titles->weight += sample->weight;
	titles->last_sample = sample->time;
}

static void log_titles(const struct process *process, struct process_titles *titles)
{
	array_each (title, &titles->unlogged) {
		log_title(process->collector->log, process->id, title->text, title->weight);
		free(title->text);
	}
	titles->unlogged.count = 0;
}

static void add_title(struct process *process, struct process_titles *titles, const char *text, uint64_t weight)
{
	array_each (title, &titles->unlogged) {
		if (strcmp(title->text, text) == 0) {
			title->weight += weight;
			return;
		}
	}
	if (titles->unlogged.count == MOST_TITLES_UNTIL_FLUSH)
		log_titles(process, titles);
	array_push(&titles->unlogged, {must_strdup(text), weight});
}

// Gives NULL if it is gone.
static char *read_title(int pid)
{
	static char words[LONGEST_COMMAND_READ];
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return NULL;
	ssize_t size = read(file, words, sizeof words);
	close(file);
	return size > 0 ? command_from_words(words, (size_t)size) : NULL;
}

// A thread that has just been woken is in state R too, with the title of its wait. One that is on a CPU has
// come there once more often than it has left.
static bool is_on_cpu(const struct process *process, uint64_t since)
{
	map_each (entry, &process->threads) {
		const struct thread *thread = (const struct thread *)entry->value;
		struct schedule schedule = {0};
		if (thread->last_active >= since &&
		    task_read_schedule(&(struct task_files){process->pid, thread->task, -1, -1}, &(int){0},
		                       &schedule) &&
		    schedule.slices > count_context_switches(process->pid, thread->task))
			return true;
	}
	return false;
}

// The record of an exec may still be on its way.
static bool has_same_name(const struct process *process)
{
	const struct thread *first = map_get_pointer(&process->threads, (uint64_t)process->pid, 0);
	char name[THREAD_NAME_SIZE + 1];
	read_small_file(name, sizeof name, "/proc/%d/comm", process->pid);
	return strcmp(name, process->name) == 0 ||
	       (first && first->logged.name && strcmp(name, first->logged.name) == 0);
}

static void take_reading(struct process *process, struct process_titles *titles, uint64_t now)
{
	bool is_running =
	    titles->has_changed && titles->weight && is_on_cpu(process, saturating_sub(now, IDLE_AFTER));
	char *text = read_title(process->pid);
	// A loader that is run as a command hides its own words from the agent.
	bool is_new =
	    text && (!process->command || (!titles->has_changed && !text_ends_with(text, process->command)));
	if (!text || (is_new && !has_same_name(process))) {
		free(text);
		return;
	}
	if (!process->command) {
		process_set_command(process, must_strdup(text));
	} else if (is_new) {
		titles->has_changed = true;
		add_title(process, titles, process->command, titles->weight_under_command);
	}
	if (!titles->has_changed) {
		titles->weight_under_command += titles->weight;
		titles->weight = 0;
		titles->next_reading = now + min_u64(saturating_sub(now, process->began) / 4, LONGEST_INTERVAL);
	} else if (is_running) {
		add_title(process, titles, text, titles->weight);
		titles->weight = titles->samples = 0;
	} else {
		add_title(process, titles, text, 0);
	}
	free(text);
}

static uint64_t read_titles(struct source *source, uint64_t now)
{
	uint64_t due = UINT64_MAX;
	array_each (process, &source->collector->processes) {
		struct process_titles *titles = (*process)->of_source[source->slot];
		due = titles->has_changed ? now + DRAIN_INTERVAL : due;
		if (now < titles->next_reading || now > titles->last_sample + IDLE_AFTER || (*process)->is_executing)
			continue;
		titles->next_reading = now + DRAIN_INTERVAL / 2;
		take_reading(*process, titles, now);
	}
	return due;
}

static void before_flush(struct source *source, UNUSED uint64_t now, UNUSED bool forgets_ids)
{
	array_each (process, &source->collector->processes)
		log_titles(*process, (*process)->of_source[source->slot]);
}

static void log_began(struct source *source)
{
	array_each (process, &source->collector->processes) {
		struct process_titles *titles = (*process)->of_source[source->slot];
		titles->weight = titles->weight_under_command = 0;
	}
}

static void process_ended(struct source *source, struct process *process)
{
	struct process_titles *titles = process->of_source[source->slot];
	log_titles(process, titles);
	array_free(&titles->unlogged);
	free(titles);
}

const struct source_operations titles_source = {sizeof(struct source), start, .poll = read_titles,
                                                .on = {.process_began = process_began,
                                                       .process_ended = process_ended,
                                                       .thread_sampled = thread_sampled,
                                                       .before_flush = before_flush,
                                                       .log_began = log_began}};
