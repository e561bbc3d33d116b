// Tells the collector what is not a sample: threads, generated code, and the like.
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/uio.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"

enum { LARGEST_CODE = 2 << 20, PATIENCE_IN_MILLISECONDS = 100 };

// For a notice that is not about a thread, which saves asking the kernel.
enum { ANY_THREAD = -1 };

// Waits a little for room, but only once for a collector that has stopped reading.
static struct message *reserve_patiently(size_t size)
{
	struct channel *channel = agent->channel;
	for (int waited = 0;; waited++) {
		struct message *message = channel_reserve(channel, size, CHANNEL_SIZE);
		uint64_t stall = (uint64_t)channel_tail(channel->ends) + 1;
		if (message)
			return message;
		if (waited == PATIENCE_IN_MILLISECONDS || agent->stalled_at == stall) {
			agent->stalled_at = stall;
			channel->notices_lost++;
			return NULL;
		}
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
	}
}

static void post(enum message_type type, int tid, const union notice *notice, const char *text,
                 const struct iovec *parts, size_t count)
{
	if (!agent_is_running())
		return;
	size_t length = text ? strnlen(text, LONGEST_NAME) : 0, size = sizeof(struct notice_message) + length + 1;
	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;
	// The collector cannot read past an unfinished message, so no handler may jump away from this one.
	uint64_t mask = raw_block_signals();
	agent->posting++;
	struct notice_message *message = agent->stopped ? NULL : (struct notice_message *)reserve_patiently(size);
	if (message) {
		message->header.type = type;
		message->header.tid = (uint32_t)(tid ? tid : raw_syscall(SYS_gettid));
		message->header.time = agent_now();
		message->notice = notice ? *notice : (union notice){.module = {0}};
		raw_copy(message->text, text, length);
		message->text[length++] = 0;
		for (size_t i = 0; i < count; length += parts[i++].iov_len)
			raw_copy(message->text + length, parts[i].iov_base, parts[i].iov_len);
		channel_commit(&message->header);
		wake_sleeping_collector();
	}
	agent->posting--;
	raw_restore_signals(mask);
}

void agent_post(enum message_type type, int tid, const union notice *notice, const char *text)
{
	post(type, tid, notice, text, NULL, 0);
}

static bool is_answered(uint32_t answer, uint32_t request)
{
	return (int32_t)(answer - request) >= 0;
}

// When the collector last read a channel of this process or of its ancestors by fork, or else when it began.
static uint64_t last_sign_of_collector;

bool agent_finds_collector_stalled(void)
{
	if (agent_is_running())
		last_sign_of_collector = max_u64(last_sign_of_collector, agent->channel->drained_at);
	return agent_is_running() && saturating_sub(agent_now(), last_sign_of_collector) > SECOND / 2;
}

void agent_assume_collector_runs(void)
{
	last_sign_of_collector = agent_now();
}

void agent_ask_for_ring(enum ring_wish wish, void (*wake_collector)(void))
{
	if (!agent_is_running())
		return;
	struct channel *channel = agent->channel;
	uint32_t number = ++channel->last_request, answer;
	agent_post(NOTICE_RING_WANTED, 0, &(union notice){.request = {number, wish}}, NULL);
	wake_collector();
	struct timespec deadline = ns_to_timespec(agent_now() + 2 * MILLISECOND * PATIENCE_IN_MILLISECONDS);
	for (long result = 0; (!result || result == -EINTR || result == -EAGAIN) &&
	                      !is_answered(answer = channel->last_answer, number) && !channel->closed &&
	                      !agent_finds_collector_stalled();)
		result = raw_syscall(SYS_futex, &channel->last_answer, FUTEX_WAIT_BITSET, answer, &deadline, NULL,
		                     FUTEX_BITSET_MATCH_ANY);
}

static struct iovec whole_text(const char *text)
{
	return (struct iovec){(void *)(text ? text : ""), text ? strlen(text) + 1 : 1};
}

void agent_notify_thread_began(void)
{
	pthread_attr_t attributes;
	void *low;
	size_t size;
	if (!agent_is_running())
		return;
	if (raw_syscall(SYS_gettid) == agent->pid) {
		agent_begin_thread(agent_main_stack(), NULL);
	} else if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
		if (pthread_attr_getstack(&attributes, &low, &size) == 0)
			agent_begin_thread((struct stack_bounds){(uintptr_t)low,
			                                         min_u64((uintptr_t)pthread_self(), (uintptr_t)low + size)},
			                   NULL);
		pthread_attr_destroy(&attributes);
	}
}

void agent_notify_thread_named(uintptr_t pthread, const char *name)
{
	agent_post(NOTICE_THREAD_NAMED, 0, &(union notice){.thread.handle = pthread}, name);
}

void agent_notify_code_loaded(const struct generated_code *code)
{
	union notice notice = {.code = {code->start, min_u64(code->size, LARGEST_CODE), code->method, code->is_stub,
	                                code->pushed, code->style,
	                                code->source_map_size <= LARGEST_CODE ? (uint32_t)code->source_map_size : 0,
	                                code->bytes != NULL, code->is_hidden_wrapper,
	                                (uint32_t)min_u64(code->row_count, LARGEST_CODE / sizeof *code->rows)}};
	post(NOTICE_CODE_LOADED, ANY_THREAD, &notice, code->name,
	     (const struct iovec[]){{(void *)code->bytes, code->bytes ? notice.code.size : 0},
	                            {(void *)code->source_map, notice.code.source_map_size},
	                            {(void *)code->rows, notice.code.row_count * sizeof *code->rows}},
	     3);
}

void agent_notify_code_moved(uintptr_t from, uintptr_t to)
{
	agent_post(NOTICE_CODE_MOVED, ANY_THREAD, &(union notice){.move = {from, to}}, NULL);
}

void agent_notify_own_sample(const uint64_t *addresses, size_t count, uint64_t weight)
{
	if (!agent_is_running() || pause_clock_is_paused(&agent->channel->pause_clock))
		return;
	count = min_u64(count, LARGEST_CODE / sizeof *addresses);
	post(NOTICE_OWN_SAMPLE, 0,
	     &(union notice){.own_sample = {weight, count, own_slot() ? *region_of_slot(own_slot()) : 0}}, NULL,
	     &(struct iovec){(void *)addresses, count * sizeof *addresses}, 1);
}

void agent_notify_counter(const struct counter_reading *reading)
{
	union notice notice = {.counter = {reading->bits, reading->section, reading->type, reading->traits}};
	post(NOTICE_COUNTER, ANY_THREAD, &notice, reading->name,
	     (const struct iovec[]){whole_text(reading->category), whole_text(reading->text)}, 2);
}

void agent_notify_code_unloaded(const void *start, size_t size)
{
	agent_post(NOTICE_CODE_UNLOADED, 0, &(union notice){.code = {(uintptr_t)start, size}}, NULL);
}

void agent_notify_methods_named(const char *prefix, const void *entries, size_t size)
{
	union notice notice = {.code.size = min_u64(size, LARGEST_CODE)};
	post(NOTICE_METHODS_NAMED, 0, &notice, prefix, &(struct iovec){(void *)entries, notice.code.size}, 1);
}

// The kernel has put the words one after the other.
void agent_notify_command(char *const *arguments)
{
	size_t size = 0;
	for (char *const *word = arguments; word && *word && *word == *arguments + size; word++)
		size += strlen(*word) + 1;
	size = min_u64(size, LONGEST_COMMAND_READ);
	if (size)
		post(NOTICE_COMMAND, ANY_THREAD, &(union notice){.command_size = size}, NULL,
		     &(struct iovec){*arguments, size}, 1);
}

bool agent_is_wall_clock(void)
{
	return agent_is_running() && agent->settings.is_wall_clock;
}

void agent_share_mono_state(const void *state)
{
	if (agent_is_running())
		agent->channel->mono_state = (uintptr_t)state;
}

void agent_notify_note(const char *text)
{
	agent_post(NOTICE_NOTE, 0, NULL, text);
}

void agent_notify_definition(const struct runtime_event *definition)
{
	struct iovec detail = whole_text(definition->detail);
	post(NOTICE_DEFINITION, ANY_THREAD, &(union notice){.definition = *definition}, definition->text, &detail,
	     1);
}
