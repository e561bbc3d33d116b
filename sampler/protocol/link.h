// How an agent finds `sonde record`: a variable in the environment names a socket, to which it sends
// descriptors. It never waits for an answer, and keeps no connection.
#pragma once

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "pmu/task_clock.h"
#include "sampler/protocol/channel.h"

#define LINK_VARIABLE "SONDE_AGENT"
#define LINK_AGENT_FILE "libsonde-agent.so"
#define LINK_MUSL_AGENT_FILE "sonde-for-musl.so"
_Static_assert(sizeof LINK_AGENT_FILE == sizeof LINK_MUSL_AGENT_FILE, "LD_PRELOAD is edited in place");
// Before the name of either, for the agent that has the heap hooks too.
#define LINK_HEAP_PREFIX "heap-"
#define MONO_MODULE_FILE "libmono-profiler-sonde.so"
#define JVM_HOOK_FILE "libsonde-jvm.so"
#define DOTNET_DUMP "DOTNET_PerfMapEnabled"
#define DOTNET_DUMP_BY_SONDE "02"
#define DOTNET_STUBS "DOTNET_PerfMapStubGranularity"

// The variable's value: these numbers in hexadecimal, with a comma after each. If events are sampled, the
// words of their group follow in the same way.
enum link_field {
	LINK_CLOCK,
	LINK_AVOIDS_PERF, // set by an agent whose process installs a seccomp filter that makes perf_event_open
	                  // fatal
	LINK_IS_HIDDEN,   // set by an agent that has put the variables back; the next one takes them out again
	LINK_IS_STALLED,  // set by an agent while the collector reads nothing
	LINK_HAS_RING,
	LINK_AVOIDS_VM_CALLS, // a seccomp filter around the collector makes process_vm_readv fatal
	LINK_PERIOD,
	LINK_SWITCH_COST,
	LINK_MAX_FRAMES,
	LINK_MAX_SAMPLES,
	LINK_LEAVES_RUNTIMES,
	LINK_IS_WALL_CLOCK,
	LINK_HEAP_INTERVAL,
	LINK_COLLECTOR_PID,
	LINK_COLLECTOR_UID,
	LINK_SOCKET,
	LINK_SECRET, // anyone can connect to an abstract socket, but only the same user can read an environment
	LINK_FIELDS
};

// What those numbers stand for.
struct agent_settings {
	enum clock_source clock;
	int signal;
	uint64_t period;      // 0 for notices only
	uint64_t switch_cost; // see struct clock_choice
	uint64_t max_frames, max_samples;
	int collector_pid;         // 0 if it cannot be told from here
	struct event_group events; // if it has any, they trigger the samples, and the clock says only how to signal
	bool leaves_runtimes;      // it makes none of them name its code
	bool has_ring;             // the collector can sample what no agent reaches
	bool is_wall_clock;
	uint64_t heap_interval; // the mean of the bytes between heap samples, or 0 for none
};

enum { LINK_MOST_DESCRIPTORS = 16 };

union link_events {
	struct event_group group;
	uint64_t words[sizeof(struct event_group) / sizeof(uint64_t)];
};

enum {
	LINK_LONGEST_VALUE =
	    (LINK_FIELDS + sizeof(union link_events) / sizeof(uint64_t)) * sizeof "0123456789abcdef,"
};

enum link_kind {
	LINK_HELLO,          // with the channel's memfd, unless `failure` says why there is none
	LINK_FILES,          // with the files of newly loaded modules, or none to wake the collector
	LINK_LEAVES_NETWORK, // the abstract socket is about to be out of reach, so the one in /tmp is needed
};

struct link_packet {
	uint64_t secret;
	uint64_t time;
	uint64_t fork_token; // of the parent's NOTICE_FORKING, or 0 after exec
	uint64_t cpu_time;   // of the thread as the agent started after exec, or 0
	uint32_t kind;
	uint32_t pid; // as the process itself sees it
	char name[THREAD_NAME_SIZE];
	char failure[96];
};

// An abstract socket is reached from any root, and one in the file system from any network namespace.
static inline socklen_t link_address(uint64_t socket_number, bool is_file, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	char *end = is_file ? stpcpy(address->sun_path, "/tmp/sonde-") : stpcpy(address->sun_path + 1, "sonde-");
	for (int shift = 60; shift >= 0; shift -= 4)
		*end++ = "0123456789abcdef"[socket_number >> shift & 15];
	return (socklen_t)(end - (char *)address);
}
