// hostile MANNER [PID]: abuses the channel and the socket that its agent has to the collector, and then works.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "runtime-hooks/agent/handler/channel_write.c" // NOLINT(bugprone-suspicious-include)
#include "sampler/protocol/link.h"
#include "work.h"

static struct channel *channel;

static void find_channel(void)
{
	char line[512];
	FILE *maps = fopen("/proc/self/maps", "r");
	while (maps && fgets(line, sizeof line, maps))
		if (strstr(line, "memfd:sonde"))
			channel = (struct channel *)strtoull(line, NULL, 16);
	CHECK(channel && fclose(maps) == 0);
}

static void *reserve(size_t size, struct message header)
{
	struct message *message;
	while (!(message = channel_reserve(channel, size, CHANNEL_SIZE / 2)))
		nap(0.001);
	memset(message + 1, 0, size - sizeof *message);
	message->type = header.type;
	message->tid = header.tid;
	message->time = header.time;
	return message;
}

static void post(struct message header, union notice notice, const char *text)
{
	struct notice_message *message = reserve(sizeof *message + strlen(text) + 1, header);
	message->notice = notice;
	memcpy(message->text, text, strlen(text));
	channel_commit(&message->header);
}

// A sample in unknown code is held until its thread ends.
static void send_samples_from_the_future(void)
{
	for (uint32_t tid = 1 << 30; tid < (1 << 30) + 50; tid++) {
		struct sample_message *sample =
		    reserve(sizeof *sample, (struct message){0, MESSAGE_SAMPLE, tid, 0, UINT64_MAX});
		sample->registers[REGISTER_PC] = sample->registers[REGISTER_SP] = 0x1000;
		channel_commit(&sample->header);
		post((struct message){0, NOTICE_THREAD_ENDED, tid}, (union notice){0}, "gone");
	}
}

// Its library is a FIFO that nobody writes to.
static void name_fifos(void)
{
	CHECK(mkfifo("fifo.so", 0600) == 0);
	for (uint64_t start = 0x1000; start < 0x9000; start += 0x1000)
		post((struct message){0, NOTICE_MODULE_LOADED}, (union notice){.module = {start, start + 0x1000}},
		     "fifo.so");
	post((struct message){0, NOTICE_EXECUTING}, (union notice){.exec.pid = 1 << 30}, "fifo.so");
	// The path changes between the collector's look at it and its opening.
	CHECK(link("fifo.so", "fifo") == 0 && close(creat("plain", 0600)) == 0);
	for (int round = 0; round < 30000; round++) {
		renameat2(AT_FDCWD, "plain", AT_FDCWD, "fifo", RENAME_EXCHANGE);
		post((struct message){0, NOTICE_MODULE_LOADED}, (union notice){.module = {0x1000, 0x2000}}, "fifo");
	}
}

static void connect_in_silence(void)
{
	struct sockaddr_un address;
	uint64_t fields[LINK_FIELDS];
	char *at = getenv(LINK_VARIABLE);
	CHECK(at);
	for (int i = 0; i < LINK_FIELDS; i++, at++)
		fields[i] = strtoull(at, &at, 16);
	socklen_t length = link_address(fields[LINK_SOCKET], false, &address);
	for (int i = 0; i < 400; i++)
		CHECK(connect(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), (struct sockaddr *)&address, length) ==
		      0);
	// This one is slow to speak, as an agent is that loses its CPU just then.
	int late = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct link_packet hello = {.secret = fields[LINK_SECRET], .name = "latecomer", .failure = "it was heard"};
	CHECK(connect(late, (struct sockaddr *)&address, length) == 0);
	nap(0.1);
	CHECK(send(late, &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello);
}

static void send_noise(uint64_t seed)
{
	static const uint64_t extremes[] = {0, 1, 0x1000, UINT32_MAX, UINT64_MAX, UINT64_MAX / 2};
	for (int i = 0; i < 20000; i++) {
		size_t words = 32 + random_below(&seed, 200);
		struct message header = {0, (uint32_t)random_below(&seed, 24), (uint32_t)random_below(&seed, 8), 0,
		                         extremes[random_below(&seed, COUNT_OF(extremes))]};
		uint64_t *message = reserve(words * sizeof *message, header);
		for (size_t at = sizeof header / sizeof *message; at < words; at++)
			message[at] = random_below(&seed, 2) ? extremes[random_below(&seed, COUNT_OF(extremes))]
			                                     : random_next(&seed) >> random_below(&seed, 64);
		channel_commit((struct message *)message);
	}
	nap(0.1);
	for (uint64_t *word = (uint64_t *)channel; word < (uint64_t *)&channel->regions[64]; word++)
		*word = random_next(&seed);
	nap(0.1);
}

NOINLINE static void honest_work(void)
{
	burn(0.3);
}

int main(int count, char **arguments)
{
	CHECK(count > 1);
	pid_t child = fork();
	if (!child) {
		find_channel();
		long number = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
		if (strcmp(arguments[1], "future") == 0)
			send_samples_from_the_future();
		else if (strcmp(arguments[1], "exec") == 0)
			post((struct message){0, NOTICE_EXECUTING}, (union notice){.exec.pid = (uint32_t)number},
			     arguments[3]);
		else if (strcmp(arguments[1], "fifo") == 0)
			name_fifos();
		else if (strcmp(arguments[1], "silence") == 0)
			connect_in_silence();
		else
			send_noise((uint64_t)number);
		nap(0.05);
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	honest_work();
	puts("ok");
}
