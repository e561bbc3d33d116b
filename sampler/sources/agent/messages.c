// Acts on what one process's agent has put in its channel. The program can write there too, so nothing is
// trusted.
#include <errno.h>

#include "base/containers/cursor.h"
#include "base/text.h"
#include "sampler/collector_state.h"
#include "sampler/sources/agent/link.h"

// A thread may be in one system call for minutes, but not for this long.
#define LARGEST_WEIGHT (3600 * SECOND)
enum { MOST_FORKS_AWAITED = 4096 };

static struct thread *named_thread(struct process *process, const struct message *message, const char *name)
{
	struct thread *thread = thread_get(process, message->tid, message->time);
	if (!thread->named_by_runtime)
		thread_rename(thread, name);
	return thread;
}

// An .mlpd log has a record for each period, so a program could keep the collector writing for ever.
static uint64_t bound_weight(struct process *process, uint64_t weight)
{
	const uint64_t periods_per_millisecond = 500, periods_at_start = 100000;
	struct collector *collector = process->collector;
	uint64_t period = max_u64(collector->info.period, 1);
	weight = min_u64(weight, LARGEST_WEIGHT);
	if (collector->in_process || !log_needs_names_first(collector->log))
		return weight;
	uint64_t allowed =
	    periods_at_start + excess(process->drained_at, process->began) / MILLISECOND * periods_per_millisecond;
	weight = min_u64(weight, (excess(allowed, process->periods_claimed) + 1) * period);
	process->periods_claimed += weight / period;
	return weight;
}

// `sample` is a private copy of the fixed part, and `data` is still in the channel.
static void take_sample(struct process *process, const struct sample_message *sample, struct cursor data)
{
	struct collector *collector = process->collector;
	if (sample->header.time <= process->sampled_by_ring_until)
		return;
	struct event_reading reading = {.counts = {sample->weight}};
	if (collector->options.mode == MODE_EVENT) {
		struct cursor bytes = cursor_take(&data, sizeof reading);
		if (data.overrun)
			return;
		memcpy(&reading, bytes.at, sizeof reading);
		for (size_t i = 0; i < COUNT_OF(reading.counts); i++)
			reading.counts[i] = min_u64(reading.counts[i], LARGEST_WEIGHT);
		collector->totals[TOTAL_THROTTLES] += reading.throttles;
		collector_count_pmu_time(collector, reading.enabled, reading.running);
	}
	struct raw_sample raw = {.time = sample->header.time,
	                         .registers.known = ALL_REGISTERS,
	                         .exact_pc = reading.exact_pc,
	                         .region = (uint32_t)sample->region};
	for (int i = 0; i < 2; i++) {
		struct cursor part = cursor_take(&data, min_u64(sample->parts[i].size, data.left));
		raw.memory.parts[i] = (struct stack_copy){sample->parts[i].address, part.left, part.at};
	}
	memcpy(raw.registers.value, sample->registers, sizeof raw.registers.value);
	memcpy(raw.counts, reading.counts, sizeof raw.counts);
	raw.counts[0] = bound_weight(process, raw.counts[0]);
	samples_take(named_thread(process, &sample->header, ""), &raw);
}

static void take_own_sample(struct process *process, const struct notice_message *message, size_t size)
{
	const struct options *options = &process->collector->options;
	const __auto_type given = &message->notice.own_sample;
	uint64_t period = options->mode == MODE_EVENT ? options->events.unit : options_period(options);
	size_t count = min_u64(given->count, excess(size, sizeof *message + 1) / sizeof(uint64_t));
	struct raw_sample sample = {.time = message->header.time,
	                            .counts = {given->weight ? bound_weight(process, given->weight) : period},
	                            .region = (uint32_t)given->region};
	if (count)
		samples_take_listed(named_thread(process, &message->header, ""), &sample,
		                    (const uint8_t *)message->text + 1, count);
}

static void take_counter(struct process *process, const struct notice_message *message, size_t size)
{
	const __auto_type given = &message->notice.counter;
	struct cursor data = cursor_over(message->text, size - sizeof *message);
	struct counter_reading reading = {.name = cursor_string(&data),
	                                  .traits = given->traits,
	                                  .section = given->section,
	                                  .type = given->type % COUNTER_TYPE_COUNT,
	                                  .bits = given->bits};
	reading.category = cursor_string(&data);
	reading.text = cursor_string(&data);
	counters_take_reported(process->collector, process->pid, &reading);
}

static void take_note(struct process *process, const char *text)
{
	enum { MOST_KEPT = 8 };
	log_note(process->collector->log, text);
	if (process->notes.count < MOST_KEPT)
		array_push(&process->notes, must_strdup(text));
}

static void begin_thread(struct process *process, const struct notice_message *message)
{
	uint64_t *totals = process->collector->totals;
	const union notice *notice = &message->notice;
	bool is_first = !process->threads.count;
	struct thread *thread = thread_get(process, message->header.tid, message->header.time);
	if (notice->thread.handle)
		thread_set_handle(thread, notice->thread.handle);
	thread->stack_top = notice->thread.stack_top;
	thread->slot = notice->thread.slot;
	named_thread(process, &message->header, message->text);
	if (thread->has_begun)
		return;
	thread->has_begun = true;
	thread->has_clock = notice->thread.clock != THREAD_NOT_SAMPLED;
	thread->began_on_tick = notice->thread.clock == THREAD_ON_TICK;
	totals[TOTAL_THREADS_TICK_BOUND] += thread->began_on_tick;
	totals[TOTAL_THREADS_UNSAMPLED] += !thread->has_clock && process->collector->options.sample;
	if (!process->collector->starts_late)
		totals[TOTAL_CPU_START_UP] += excess(notice->thread.cpu_time, is_first ? process->cpu_before_exec : 0);
	if (thread->watch && notice->thread.handle)
		watcher_note_begin(thread, message->header.time, notice->thread.cpu_time);
}

static void name_thread(struct process *process, uint64_t handle, const char *name)
{
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		if (thread->logged.handle == handle && *name) {
			thread->named_by_runtime = true;
			thread_rename(thread, name);
		}
	}
}

static void load_code(struct process *process, const struct notice_message *message, size_t size)
{
	const union notice *notice = &message->notice;
	struct cursor data = cursor_over(message->text, size - sizeof *message);
	struct generated_code generated = {notice->code.start,
	                                   notice->code.size,
	                                   cursor_string(&data),
	                                   notice->code.is_stub,
	                                   notice->code.style % FRAME_STYLE_COUNT,
	                                   notice->code.pushed,
	                                   .source_map_size = notice->code.source_map_size};
	generated.bytes = notice->code.has_bytes ? cursor_take(&data, generated.size).at : NULL;
	generated.source_map = cursor_take(&data, generated.source_map_size).at;
	generated.row_count = notice->code.row_count;
	generated.rows = (const void *)cursor_take(&data, generated.row_count * sizeof *generated.rows).at;
	if (data.overrun)
		return;
	struct tracing *tracing = process->collector->tracing;
	if (tracing && notice->code.method) {
		tracing_claim_made_up_method(tracing, notice->code.method, generated.start);
		tracing_define(tracing, &(struct runtime_event){EVENT_METHOD, .time = message->header.time,
		                                                .method = notice->code.method, .id = generated.start,
		                                                .size = generated.size, .text = generated.name});
		generated.method = notice->code.is_plumbing ? 0 : tracing_id(tracing, ID_METHOD, notice->code.method);
	}
	struct code *code = code_from_generated(&generated);
	process->reports_code = true;
	space_add(&process->space,
	          &(struct code_range){generated.start, generated.start + generated.size, generated.start, code});
	code_release(code);
}

static void move_code(struct process *process, uint64_t from, uint64_t to)
{
	const struct code_range *found = space_find(&process->space, from);
	if (!found || found->start != from || found->code->image)
		return;
	struct code_range moved = {to, to + (found->end - from), to, code_retain(found->code)};
	space_remove(&process->space, LAYER_GENERATED, from, found->end);
	space_add(&process->space, &moved);
	code_release(moved.code);
}

// Each is entered as one byte of code, so that the unwinder only has to look its address up.
static void name_methods(struct process *process, const struct notice_message *message, size_t size)
{
	struct cursor data = cursor_over(message->text, size - sizeof *message);
	const char *prefix = cursor_string(&data);
	for (struct cursor entries = cursor_take(&data, message->notice.code.size); entries.left;) {
		uint64_t address = cursor_fixed(&entries, sizeof address);
		char *name = must_format("%s%s", prefix, cursor_string(&entries));
		struct code *code = code_from_generated(&(struct generated_code){address, 1, name});
		space_add(&process->space, &(struct code_range){address, address + 1, address, code});
		code_release(code);
		free(name);
	}
}

static void note_fork(struct process *process, const struct notice_message *message)
{
	struct collector *collector = process->collector;
	struct fork_snapshot snapshot = {message->notice.fork.token, message->header.time,
	                                 .agent_start = process->agent_start, .agent_end = process->agent_end};
	if (collector->snapshots.count == MOST_FORKS_AWAITED)
		return;
	jit_read(process);
	space_copy(&snapshot.space, &process->space);
	array_push(&collector->snapshots, snapshot);
}

static void note_exec(struct process *process, const struct notice_message *message)
{
	const union notice *notice = &message->notice;
	bool failed = message->header.type == NOTICE_EXEC_FAILED;
	// A pid of 0 is the process itself, and any other a child that shares its memory or was spawned by it.
	int pid = notice->exec.pid ? (int)notice->exec.pid : process->pid;
	if (!notice->exec.pid) {
		process->is_executing = !failed;
		process->cpu_before_exec = notice->exec.cpu_time;
	} else if (process->has_other_pids || pid < 0) {
		return;
	}
	if (failed)
		unsampled_cancel(process->collector, pid);
	else
		unsampled_expect(process->collector, pid, min_u64(notice->exec.time, message->header.time),
		                 message->text, notice->exec.keeps_agent);
}

static void define(struct tracing *tracing, const struct notice_message *message, size_t size)
{
	struct cursor data = cursor_over(message->text, size - sizeof *message);
	struct runtime_event definition = message->notice.definition;
	definition.time = message->header.time;
	definition.text = cursor_string(&data);
	definition.detail = cursor_string(&data);
	if (tracing && definition.type <= LAST_DEFINITION)
		tracing_define(tracing, &definition);
}

// The runtime's events from before need the thread or the code that is about to go.
static void catch_up_with_events(struct tracing *tracing, const struct message *message)
{
	bool unloads = message->type == NOTICE_MODULE_UNLOADED || message->type == NOTICE_CODE_UNLOADED ||
	               message->type == NOTICE_CODE_MOVED;
	if (unloads || message->type == NOTICE_THREAD_ENDED)
		tracing_drain(tracing, message->time);
	if (unloads)
		quick_table_clear();
}

static void take_notice(struct process *process, const struct notice_message *message, size_t size)
{
	struct collector *collector = process->collector;
	const union notice *notice = &message->notice;
	if (collector->tracing)
		catch_up_with_events(collector->tracing, &message->header);
	switch (message->header.type) {
	case NOTICE_DEFINITION: define(collector->tracing, message, size); break;
	case NOTICE_THREAD_BEGAN: begin_thread(process, message); break;
	case NOTICE_THREAD_ENDED:
		if (map_get(&process->threads, message->header.tid, 0))
			thread_end(named_thread(process, &message->header, message->text), message->header.time,
			           notice->thread.cpu_time);
		break;
	case NOTICE_THREAD_NAMED: name_thread(process, notice->thread.handle, message->text); break;
	case NOTICE_MODULE_LOADED:
		files_map_module(&collector->files, &process->space, process->pid, notice, message->text);
		if (text_ends_with(message->text, LINK_AGENT_FILE)) {
			process->agent_start = notice->module.start;
			process->agent_end = notice->module.end;
		}
		break;
	case NOTICE_MODULE_UNLOADED:
		samples_retry(process, UINT64_MAX);
		space_remove(&process->space, LAYER_MODULES, notice->module.start, notice->module.end);
		space_remove(&process->space, LAYER_GENERATED, notice->module.start, notice->module.end);
		break;
	case NOTICE_CODE_LOADED: load_code(process, message, size); break;
	case NOTICE_METHODS_NAMED: name_methods(process, message, size); break;
	case NOTICE_CODE_UNLOADED:
		space_remove(&process->space, LAYER_GENERATED, notice->code.start,
		             notice->code.start + notice->code.size);
		break;
	case NOTICE_JIT_FILE_EXPECTED: jit_expect(process, notice->jit_format % JIT_FORMAT_COUNT); break;
	case NOTICE_FORKING: note_fork(process, message); break;
	case NOTICE_EXECUTING:
	case NOTICE_EXEC_FAILED: note_exec(process, message); break;
	case NOTICE_NOTE: take_note(process, message->text); break;
	case NOTICE_CODE_MOVED: move_code(process, notice->move.from, notice->move.to); break;
	case NOTICE_OWN_SAMPLE: take_own_sample(process, message, size); break;
	case NOTICE_COUNTER: take_counter(process, message, size); break;
	default: break;
	}
}

// Says whether the message is to be heeded.
static bool check_header(struct process *process, struct message *header)
{
	if (header->time > process->drained_at)
		header->time = min_u64(header->time, clock_now());
	header->time = max_u64(header->time, excess(process->began, SECOND));
	// What was lost may have been the unloading of some code. No name is better than a wrong one.
	if ((int32_t)(header->notices_lost - process->lost_before_message) > 0) {
		process->lost_before_message = header->notices_lost;
		space_clear(&process->space);
	}
	return process->threads.count < 2 * (size_t)MOST_THREADS || map_get(&process->threads, header->tid, 0);
}

// The program can change a message while it is being read, so all but a sample's stack is copied first.
static void take_message(void *context, const struct message *message, size_t size)
{
	struct process *process = context;
	uint32_t type = message->type;
	if (type == MESSAGE_SAMPLE && size >= sizeof(struct sample_message)) {
		struct sample_message sample;
		memcpy(&sample, message, sizeof sample);
		if (check_header(process, &sample.header))
			take_sample(process, &sample,
			            cursor_over((const uint8_t *)message + sizeof sample, size - sizeof sample));
	} else if (type != MESSAGE_SAMPLE && type != MESSAGE_PADDING) {
		bytes_t *copy = &process->collector->notice;
		copy->count = 0;
		bytes_append(copy, message, size);
		bytes_byte(copy, 0);
		struct notice_message *notice = (struct notice_message *)copy->items;
		if (check_header(process, &notice->header))
			take_notice(process, notice, size);
	}
}

static void add_to_total(struct process *process, enum log_total total, uint64_t now, uint64_t *seen)
{
	process->collector->totals[total] += now - *seen;
	*seen = now;
}

static void explain_tick(const struct process *process)
{
	struct log *log = process->collector->log;
	int failure = process->channel->perf_failure;
	if (process->channel->has_spared_threads)
		log_note(log,
		         "threads were moved to the tick while they switched so often that perf_event's clock would "
		         "have slowed them; SONDE_CLOCK=perf-sigio keeps the full rate");
	if (failure == ENOMEM)
		log_note(log, "threads were left to the tick for lack of locked memory; raise ulimit -l");
	else if (failure == EMFILE)
		log_note(log, "threads were left to the tick for lack of a free descriptor; raise ulimit -n");
	else if (failure)
		log_note(log, "threads were left to the tick, since perf_event was refused to their process after it "
		              "dropped privileges or entered a sandbox");
}

uint32_t process_drain(struct process *process, bool is_gone)
{
	_Static_assert(sizeof(struct notice_message) < RING_CELL, "the fixed part of a notice fits in one cell");
	struct channel *channel = process->channel;
	if (!channel)
		return 0;
	process->drained_at = clock_now();
	struct drained drained = channel_drain(channel, is_gone, take_message, process);
	process->is_held_up = drained.is_held_up;
	process->collector->totals[TOTAL_DROPPED_UNFINISHED] += drained.unfinished;
	add_to_total(process, TOTAL_DROPPED_BY_LIMIT, channel->dropped_by_limit, &process->dropped_by_limit);
	add_to_total(process, TOTAL_DROPPED_RING_FULL, channel->dropped_ring_full, &process->dropped_ring_full);
	add_to_total(process, TOTAL_CPU_PAUSED, channel->cpu_time_paused, &process->cpu_paused);
	if (channel->time_on_tick != process->time_on_tick)
		explain_tick(process);
	add_to_total(process, TOTAL_CPU_ON_TICK, channel->time_on_tick, &process->time_on_tick);
	add_to_total(process, TOTAL_NOTICES_LOST, channel->notices_lost, &process->notices_lost);
	add_to_total(process, TOTAL_THREADS_TICK_BOUND, channel->threads_moved_to_tick,
	             &process->threads_moved_to_tick);
	return drained.bytes;
}
