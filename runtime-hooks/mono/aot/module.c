// libmono-profiler-sonde_aot.so
#include <mono/metadata/debug-helpers.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/system/clock.h"
#include "base/system/threads.h"
#include "runtime-hooks/command_server/command_server.h"
#include "runtime-hooks/mono/aot/receiver.h"
#include "runtime-hooks/mono/aot/records.h"
#include "runtime-hooks/mono/final_output.h"

static const char usage[] =
    "Usage: mono --profile=sonde_aot[:OPTION[,OPTION]...] program.exe\n"
    "\n"
    "Lists the methods that run, for mono --aot=profile=FILE. It writes once, by default at exit.\n"
    "\n"
    "  output=FILE           write there (default output.aotprofile); also +FILE for FILE.PID,\n"
    "                        #N for a descriptor, and |COMMAND; %p stands for the pid\n"
    "  duration=SECONDS      write after this long\n"
    "  write-at-method=DESC  write when this method is compiled, as in App.Program:Ready\n"
    "  send-to-method=DESC   instead of writing, call this static method, which takes\n"
    "                        (ref byte data, int length, string argument)\n"
    "  send-to-arg=TEXT      its argument\n"
    "  port=N                take 'save' and 'quit' on this port of 127.0.0.1, as from aprofutil\n"
    "  verbose               print each method and its id\n"
    "  help                  print this and exit\n";

static struct {
	MonoProfilerHandle handle;
	uint64_t seconds, port, start;
	bool is_verbose, has_port;
	char *write_at, *send_to, *argument;
	MonoMethodDesc *write_at_method;
	struct command_server *server;
	// The first to set `is_claimed` writes, and holds the lock so that the program's exit waits for it.
	_Atomic bool is_claimed, is_done;
	pthread_mutex_t write_lock;
} aot = {.write_lock = PTHREAD_MUTEX_INITIALIZER};

static void deliver(void)
{
	bytes_t profile = records_snapshot();
	bool is_sent = aot.send_to && receiver_send(aot.send_to, &profile, aot.argument);
	if (!is_sent && final_output_write(&profile))
		say("AOT profiler data written to '%s'", final_output_name());
	array_free(&profile);
}

static void finish(void)
{
	pthread_mutex_lock(&aot.write_lock);
	bool is_first = !atomic_exchange(&aot.is_claimed, true);
	mono_profiler_set_jit_done_callback(aot.handle, NULL);
	if (is_first && !aot.send_to)
		deliver();
	pthread_mutex_unlock(&aot.write_lock);
	if (is_first && aot.send_to)
		final_call_in_runtime(deliver);
	aot.is_done |= is_first;
}

// The sender runs managed code, so it can hold no lock.
static void finish_at_end(void)
{
	enum { MOST_NAPS = 1000 };
	finish();
	for (int naps = 0; !aot.is_done && naps < MOST_NAPS; naps++)
		nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND}, NULL);
}

static void on_compiled(UNUSED MonoProfiler *profiler, MonoMethod *method, UNUSED MonoJitInfo *info)
{
	int32_t id = records_add_method(method);
	if (id != NO_RECORD && aot.is_verbose) {
		char *name = mono_method_full_name(method, true);
		printf("%s %d\n", name, id);
		fflush(stdout);
		mono_free(name);
	}
	if (aot.write_at_method && mono_method_desc_full_match(aot.write_at_method, method))
		finish();
}

static void send_all(int client, const bytes_t *bytes)
{
	enum { PATIENCE_IN_SECONDS = 5 };
	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = PATIENCE_IN_SECONDS},
	           sizeof(struct timeval));
	for (size_t done = 0; done < bytes->count;) {
		ssize_t sent = send(client, bytes->items + done, bytes->count - done, MSG_NOSIGNAL);
		if (sent <= 0)
			return;
		done += (size_t)sent;
	}
}

static bool take_command(const char *command, int client)
{
	if (strcmp(command, "save") == 0) {
		bytes_t profile = records_snapshot();
		send_all(client, &profile);
		array_free(&profile);
	} else if (strcmp(command, "quit") == 0) {
		finish();
	} else {
		return false;
	}
	shutdown(client, SHUT_RDWR);
	return true;
}

static void *wait_for_time_or_command(UNUSED void *unused)
{
	enum { STEP_IN_MILLISECONDS = 50 };
	prctl(PR_SET_NAME, "sonde aot");
	while (!aot.is_claimed) {
		if (aot.seconds && clock_now() - aot.start >= aot.seconds * SECOND)
			finish();
		else if (aot.server)
			command_server_serve(aot.server, STEP_IN_MILLISECONDS);
		else
			nanosleep(&(struct timespec){.tv_nsec = STEP_IN_MILLISECONDS * MILLISECOND}, NULL);
	}
	if (aot.server)
		command_server_close(aot.server);
	return NULL;
}

// It takes none of the program's signals, unless it may have to run managed code, for which Mono needs its own.
static void on_initialized(UNUSED MonoProfiler *profiler)
{
	pthread_t thread;
	if ((aot.send_to ? pthread_create(&thread, NULL, wait_for_time_or_command, NULL)
	                 : thread_start(&thread, wait_for_time_or_command, NULL)) == 0)
		pthread_detach(thread);
	else
		say("there is no thread to spare for duration= or port=, so the AOT profile is written at exit");
}

static bool take_option(const struct option_item *item)
{
	if (option_is(item, "duration"))
		option_number(item, &aot.seconds);
	else if (option_is(item, "port"))
		aot.has_port |= option_port(item, &aot.port);
	else if (option_is(item, "write-at-method"))
		option_text(item, "App.Program:Ready", &aot.write_at);
	else if (option_is(item, "send-to-method"))
		option_text(item, "App.Program:Receive", &aot.send_to);
	else if (option_is(item, "send-to-arg"))
		option_text(item, "TEXT", &aot.argument);
	else if (strcmp(item->text, "verbose") == 0)
		aot.is_verbose = true;
	else
		return false;
	return true;
}

static MonoMethodDesc *parse_description(const char *text)
{
	MonoMethodDesc *description = mono_method_desc_new(text, true);
	if (!description) {
		say("Could not parse method description: %s; give it as Namespace.Class:Method", text);
		exit(1);
	}
	return description;
}

static void open_server(void)
{
	struct error error;
	aot.server = command_server_open((unsigned)aot.port, take_command, "'save' or 'quit'", &error);
	if (!aot.server) {
		say("Could not bind AOT profiler server socket on port %u: %s; choose another with port=",
		    (unsigned)aot.port, error.text);
		exit(1);
	}
	if (!aot.port)
		say("the AOT profiler listens on port %u", command_server_port(aot.server));
}

EXPORT void mono_profiler_init_sonde_aot(const char *options);
void mono_profiler_init_sonde_aot(const char *options)
{
	static const struct final_profiler profiler = {
	    "AOT",       "output.aotprofile",
	    usage,       "output duration write-at-method send-to-method send-to-arg port verbose help",
	    take_option, finish_at_end};
	MonoProfilerHandle handle = final_start(&profiler, options);
	if (!handle)
		return;
	aot.handle = handle;
	aot.start = clock_now();
	aot.write_at_method = aot.write_at ? parse_description(aot.write_at) : NULL;
	if (aot.send_to) {
		mono_method_desc_free(parse_description(aot.send_to));
		final_end_before_shutdown();
	} else {
		final_output_check();
	}
	if (aot.has_port)
		open_server();
	if (aot.has_port || aot.seconds)
		mono_profiler_set_runtime_initialized_callback(handle, on_initialized);
	mono_profiler_set_jit_done_callback(handle, on_compiled);
}
