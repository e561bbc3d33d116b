// How many samples a second one collector takes from a buffer that never runs dry. They are of 128 threads, in
// 256 stacks of 64 frames.
#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "base/random.h"
#include "bench/chain.h"
#include "runtime-hooks/agent/state.h"
#include "sampler/collector.h"

enum { FORKS = 8, STACKS = 1 << FORKS, THREADS = 128, SAMPLES = 2000000 };

static struct {
	struct sample_message *message;
	size_t size;
} stacks[STACKS];
static size_t stack_count;
static struct channel *channel;

__attribute__((noinline)) static void capture(void)
{
	ucontext_t context;
	getcontext(&context);
	uintptr_t sp = context_sp(&context), size = agent_main_stack().top - sp;
	struct sample_message *message = must_calloc(sizeof *message + size, 1);
	*message = (struct sample_message){.weight = MILLISECOND, .parts = {{sp, size}}};
	context_copy_registers(&context, message->registers);
	memcpy(message->data, (const void *)sp, size);
	stacks[stack_count].message = message;
	stacks[stack_count++].size = sizeof *message + size;
}

// Each calls the next from two places.
#define FORK(name, callee) LINK(name, (callee, callee))
// clang-format off
FORK(fork1, end()) FORK(fork2, fork1(end)) FORK(fork3, fork2(end)) FORK(fork4, fork3(end))
FORK(fork5, fork4(end)) FORK(fork6, fork5(end)) FORK(fork7, fork6(end)) FORK(fork8, fork7(end))
    // clang-format on

    static void capture_all(void)
{
	fork8(capture);
}

static void *feed(UNUSED void *unused)
{
	uint64_t seed = 1;
	for (uint32_t i = 0; i < SAMPLES; i++) {
		size_t stack = random_below(&seed, STACKS);
		struct message *message;
		while (!(message = channel_reserve(channel, stacks[stack].size, CHANNEL_SHARE_OF_SAMPLES)))
			sched_yield();
		channel->samples_waiting++;
		raw_copy(message + 1, &stacks[stack].message->header + 1, stacks[stack].size - sizeof *message);
		message->type = MESSAGE_SAMPLE;
		message->tid = 1 + i % THREADS;
		message->time = clock_now();
		channel_commit(message);
	}
	return NULL;
}

int main(void)
{
	struct error error;
	struct options options = options_default();
	pthread_t feeder;
	run_shorter_chain(capture_all);
	channel = raw_map(NULL, sizeof *channel, PROT_READ | PROT_WRITE);
	struct output *output = output_to_file("replay.sonde", &error);
	if (!channel || !output || !agent_start(channel, &(struct agent_settings){0}))
		return 1;
	agent_report_modules(NULL);
	struct collector *collector = collector_create(
	    &(struct collector_setup){&options, output, DIALECT_SONDE, getpid(), "replay", "replay", ""});
	collector_add_process(collector, &(struct process_start){getpid(), "replay", clock_now(), 0, channel,
	                                                         .has_other_pids = true});
	uint64_t start = clock_now();
	pthread_create(&feeder, NULL, feed, NULL);
	while (collector_so_far(collector).samples < SAMPLES)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
		                (struct timespec[]){ns_to_timespec(collector_step(collector))}, NULL);
	printf("rate %.0f\n", (double)SAMPLES * SECOND / (double)(clock_now() - start));
	pthread_join(feeder, NULL);
	agent_stop();
	return collector_finish(collector, 0).failure;
}
