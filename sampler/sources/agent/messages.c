#include "sampler/sources/agent/messages.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/containers/cursor.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/program_kind.h"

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
static uint64_t bound_weight(struct channel_reader *reader, uint64_t weight)
{
	struct process *process = reader->process;
	const uint64_t periods_per_millisecond = 500, periods_at_start = 100000;
	struct collector *collector = process->collector;
	uint64_t period = max_u64(collector->info.period, 1);
	weight = min_u64(weight, LARGEST_WEIGHT);
	if (collector->setup.in_process || !log_needs_names_first(collector->log))
		return weight;
	uint64_t allowed = periods_at_start + saturating_sub(reader->drained_at, process->began) / MILLISECOND *
	                                          periods_per_millisecond;
	weight = min_u64(weight, (saturating_sub(allowed, reader->periods_claimed) + 1) * period);
	reader->periods_claimed += weight / period;
	return weight;
}

// `sample` is a private copy of the fixed part, and `data` is still in the channel.
static struct observation observation_of(const struct sample_message *sample, struct cursor data)
{
	struct observation raw = {.time = sample->header.time,
	                          .registers.known = ALL_REGISTERS,

	                          .region = (uint32_t)sample->region};
	struct cursor script =
	    cursor_take(&data, min_u64(sample->script_room * sizeof(struct captured_frame), data.left));
	raw.script = (struct script_sample){
	    script.at, min_u64(sample->script_count, script.left / sizeof(struct captured_frame)),
	    sample->script_end <= CAPTURE_BROKEN ? (enum capture_end)sample->script_end : CAPTURE_NONE};
	for (int i = 0; i < 2; i++) {
		struct cursor part = cursor_take(&data, min_u64(sample->parts[i].size, data.left));
		raw.memory.parts[i] = (struct stack_copy){sample->parts[i].address, part.left, part.at};
	}
	memcpy(raw.registers.value, sample->registers, sizeof raw.registers.value);
	return raw;
}

static void take_sample(struct channel_reader *reader, const struct sample_message *sample, struct cursor data)
{
	struct process *process = reader->process;
	struct collector *collector = process->collector;
	if (sample->header.time <= process->sampled_until)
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
	struct observation raw = observation_of(sample, data);
	raw.exact_pc = reading.exact_pc;
	memcpy(raw.counts, reading.counts, sizeof raw.counts);
	raw.counts[0] = bound_weight(reader, raw.counts[0]);
	samples_take(named_thread(process, &sample->header, ""), &raw);
}

static void take_heap_sample(struct process *process, const struct sample_message *sample, struct cursor data)
{
	struct heap_sample told;
	struct cursor bytes = cursor_take(&data, sizeof told);
	if (data.overrun)
		return;
	memcpy(&told, bytes.at, sizeof told);
	told.class_name[sizeof told.class_name - 1] = 0;
	struct observation raw = observation_of(sample, data);
	struct thread *thread = named_thread(process, &sample->header, "");
	sources_call(process->collector, on.take_heap_event, process, raw.time, &told, thread, &raw);
}

static void take_own_sample(struct channel_reader *reader, const struct notice_message *message, size_t size)
{
	struct process *process = reader->process;
	const struct options *options = &process->collector->options;
	const __auto_type given = &message->notice.own_sample;
	uint64_t period = options->mode == MODE_EVENT ? options->events.unit : options_period(options);
	size_t count = min_u64(given->count, saturating_sub(size, sizeof *message + 1) / sizeof(uint64_t));
	struct observation sample = {.time = message->header.time,
	                             .counts = {given->weight ? bound_weight(reader, given->weight) : period},
	                             .listed_frames = (const uint8_t *)message->text + 1,
	                             .listed_frame_count = count,
	                             .region = (uint32_t)given->region};
	if (count)
		samples_take(named_thread(process, &message->header, ""), &sample);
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
	sources_call(process->collector, on.take_counter, process->pid, &reading);
}

static void take_note(struct channel_reader *reader, const char *text)
{
	enum { MOST_KEPT = 8 };
	log_note(reader->process->collector->log, text);
	if (reader->notes.count < MOST_KEPT)
		array_push(&reader->notes, must_strdup(text));
}

static void take_command(struct process *process, const struct notice_message *message, size_t size)
{
	size = min_u64(message->notice.command_size, saturating_sub(size, sizeof *message + 1));
	if (!process->command)
		process_set_command(process, command_from_words(message->text + 1, size));
}

static void begin_thread(struct process *process, const struct notice_message *message)
{
	uint64_t *totals = process->collector->totals;
	const union notice *notice = &message->notice;
	// A sample can get ahead of its thread's notice.
	bool is_first = !process->threads.count || process->start_up.agent_began;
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
	totals[TOTAL_THREADS_ON_TICK] += thread->began_on_tick;
	totals[TOTAL_THREADS_UNSAMPLED] += !thread->has_clock && process->collector->options.sample;
	if (is_first)
		start_up_log(thread);
	if (!process->collector->setup.starts_late)
		totals[TOTAL_CPU_START_UP] +=
		    saturating_sub(notice->thread.cpu_time, is_first ? process->cpu_before_exec : 0);
	if (notice->thread.handle)
		sources_call(process->collector, on.thread_began, thread, message->header.time,
		             notice->thread.cpu_time);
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
	struct runtime_event method = {
	    EVENT_METHOD,          .time = message->header.time, .method = notice->code.method,
	    .id = generated.start, .size = generated.size,       .text = generated.name};
	uint64_t logged_id = 0;
	if (method.method)
		sources_call(process->collector, on.define, &method, &logged_id);
	generated.method = notice->code.is_hidden_wrapper ? 0 : logged_id;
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

// The id in sonde's pid namespace of a child that the process knows by `pid`, or 0 if it has no such child.
static int find_child(const struct process *process, int pid)
{
	if (!process->has_other_pids)
		return pid > 0 && process_descends_from(pid, getpid()) ? pid : 0;
	struct map children = {0};
	int found = 0;
	map_each (entry, &process->threads)
		list_children(process->pid, ((struct thread *)entry->value)->task, &children);
	map_each (child, &children)
		found = own_thread_id((int)child->key, (int)child->key) == pid ? (int)child->key : found;
	map_free(&children);
	return found;
}

static void note_exec(struct process *process, const struct notice_message *message)
{
	const union notice *notice = &message->notice;
	bool failed = message->header.type == NOTICE_EXEC_FAILED;
	// A pid of 0 is the process itself, and any other a child that shares its memory or was spawned by it.
	int pid = notice->exec.pid ? (int)notice->exec.pid : process->pid;
	if (!notice->exec.pid) {
		process->is_executing = !failed && notice->exec.kind != PROGRAM_SANDBOXED;
		process->cpu_before_exec = notice->exec.cpu_time;
	} else if (pid < 0) {
		return;
	}
	const char *cause = program_describe(notice->exec.kind);
	int outer = notice->exec.pid && process->has_other_pids ? find_child(process, pid) : pid;
	if (failed)
		unsampled_cancel(process->collector, outer ? outer : pid);
	else if (outer)
		unsampled_expect(process->collector, outer, min_u64(notice->exec.time, message->header.time),
		                 message->text, cause);
	else if (cause && !(process->collector->setup.ring && program_starts_in_ring(notice->exec.kind)))
		unsampled_missed(process->collector, pid, message->text, cause);
}

// The sender is a thread of the process, or a child that shares its memory.
static void answer_request(struct process *process, const struct notice_message *message)
{
	const struct thread *thread = map_get_pointer(&process->threads, message->header.tid, 0);
	struct follow_request request = {thread ? thread->task : find_child(process, (int)message->header.tid),
	                                 process, message->notice.request.wish};
	// The id is the word of the program, which may have fewer rights than sonde has.
	bool is_own = !thread || own_thread_id(process->pid, thread->task);
	if (request.id && is_own)
		sources_call(process->collector, on.follow, &request);
	process->collector->last_urgent = clock_now();
	process->channel->last_answer = message->notice.request.number;
	syscall(SYS_futex, &process->channel->last_answer, FUTEX_WAKE, INT_MAX);
}

static void define(struct collector *collector, const struct notice_message *message, size_t size)
{
	struct cursor data = cursor_over(message->text, size - sizeof *message);
	struct runtime_event definition = message->notice.definition;
	definition.time = message->header.time;
	definition.text = cursor_string(&data);
	definition.detail = cursor_string(&data);
	if (definition.type <= LAST_DEFINITION)
		sources_call(collector, on.define, &definition, NULL);
}

static void take_notice(struct channel_reader *reader, const struct notice_message *message, size_t size)
{
	struct process *process = reader->process;
	struct collector *collector = process->collector;
	const union notice *notice = &message->notice;
	uint32_t type = message->header.type;
	collector->last_notice = reader->drained_at;
	bool unloads = type == NOTICE_MODULE_UNLOADED || type == NOTICE_CODE_UNLOADED || type == NOTICE_CODE_MOVED;
	if (unloads || type == NOTICE_THREAD_ENDED)
		sources_call(collector, on.drain_before_removal, message->header.time, unloads);
	switch (type) {
	case NOTICE_DEFINITION: define(collector, message, size); break;
	case NOTICE_THREAD_BEGAN: begin_thread(process, message); break;
	case NOTICE_THREAD_ENDED:
		if (map_get(&process->threads, message->header.tid, 0))
			thread_end(named_thread(process, &message->header, message->text), message->header.time,
			           notice->thread.cpu_time);
		break;
	case NOTICE_THREAD_NAMED: name_thread(process, notice->thread.handle, message->text); break;
	case NOTICE_MODULE_LOADED:
		files_map_module(&collector->files, &process->space, process->pid, notice, message->text);
		if (text_ends_with(message->text, LINK_AGENT_FILE) ||
		    text_ends_with(message->text, LINK_MUSL_AGENT_FILE)) {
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
	case NOTICE_COMMAND: take_command(process, message, size); break;
	case NOTICE_RING_WANTED: answer_request(process, message); break;
	case NOTICE_NOTE: take_note(reader, message->text); break;
	case NOTICE_CODE_MOVED: move_code(process, notice->move.from, notice->move.to); break;
	case NOTICE_OWN_SAMPLE: take_own_sample(reader, message, size); break;
	case NOTICE_HEAP_EVENT:
		sources_call(collector, on.take_heap_event, process, message->header.time,
		             &(struct heap_sample){notice->heap}, NULL, NULL);
		break;
	case NOTICE_COUNTER: take_counter(process, message, size); break;
	default: break;
	}
}

// Says whether the message is to be heeded.
static bool check_header(struct channel_reader *reader, struct message *header)
{
	struct process *process = reader->process;
	if (header->time > reader->drained_at)
		header->time = min_u64(header->time, clock_now());
	header->time = max_u64(header->time, saturating_sub(process->began, SECOND));
	sources_call(process->collector, on.channel_read_until, process, header->time);
	// What was lost may have been the unloading of some code. No name is better than a wrong one.
	if ((int32_t)(header->notices_lost - reader->lost_before_message) > 0) {
		reader->lost_before_message = header->notices_lost;
		space_clear(&process->space);
	}
	return process->threads.count < 2 * (size_t)MOST_THREADS || map_get(&process->threads, header->tid, 0);
}

// On an overloaded machine a full channel can take seconds, which must not pass for a stall.
static void keep_heartbeat(struct channel_reader *reader)
{
	enum { MESSAGES_PER_BEAT = 256 };
	_Atomic uint64_t *heartbeat = reader->process->collector->setup.heartbeat;
	if (++reader->messages % MESSAGES_PER_BEAT == 0 && heartbeat)
		*heartbeat = clock_now();
}

// The program can change a message while it is being read, so all but a sample's stack is copied first.
void take_message(void *context, const struct message *message, size_t size)
{
	struct channel_reader *reader = context;
	keep_heartbeat(reader);
	uint32_t type = message->type;
	bool is_sample = type == MESSAGE_SAMPLE || type == MESSAGE_HEAP_SAMPLE;
	if (is_sample && size >= sizeof(struct sample_message)) {
		struct sample_message sample;
		memcpy(&sample, message, sizeof sample);
		struct cursor data = cursor_over((const uint8_t *)message + sizeof sample, size - sizeof sample);
		if (!check_header(reader, &sample.header))
			return;
		if (type == MESSAGE_SAMPLE)
			take_sample(reader, &sample, data);
		else
			take_heap_sample(reader->process, &sample, data);
	} else if (!is_sample && type != MESSAGE_PADDING) {
		bytes_t *copy = reader->notice;
		copy->count = 0;
		bytes_append(copy, message, size);
		bytes_byte(copy, 0);
		struct notice_message *notice = (struct notice_message *)copy->items;
		if (check_header(reader, &notice->header))
			take_notice(reader, notice, size);
	}
}
