#include "runtime-hooks/mono/final_output.h"

#include <mono/metadata/appdomain.h>
#include <mono/metadata/threads.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "runtime-hooks/mono/unlisted.h"
#include "writer/output/output_name.h"

static struct {
	const struct final_profiler *profiler;
	char *typed, *name;
	char *path;            // of a file, which is not kept open: the program might close it, or move elsewhere
	struct output *output; // of a descriptor or a command
	bool wants_help;
	_Atomic int pid; // 0 after the end
} final;

static void take_item(UNUSED void *unused, const struct option_item *item)
{
	if (option_is(item, "output"))
		option_text(item, final.profiler->default_output, &final.typed);
	else if (strcmp(item->text, "help") == 0)
		final.wants_help = true;
	else if (!final.profiler->take_option(item))
		option_complain_unknown(item, final.profiler->option_names);
}

void final_call_in_runtime(void (*function)(void))
{
	void *place_on_stack;
	MonoThread *attached = mono_domain_get() ? NULL : mono_thread_attach(mono_get_root_domain());
	void *cookie = mono_threads_enter_gc_unsafe_region(&place_on_stack);
	function();
	mono_threads_exit_gc_unsafe_region(cookie, &place_on_stack);
	if (attached)
		mono_thread_detach(attached);
}

// A forked child has a copy of the counts, and must not write them too.
static bool claim_end(void)
{
	return atomic_compare_exchange_strong(&final.pid, &(int){getpid()}, 0);
}

static void end_in_runtime(void)
{
	if (claim_end())
		final_call_in_runtime(final.profiler->at_end);
}

static void on_initialized(UNUSED MonoProfiler *profiler)
{
	// After an unhandled exception, Mono calls exit without shutting down.
	atexit(end_in_runtime);
}

static void on_shutdown_begin(UNUSED MonoProfiler *profiler)
{
	end_in_runtime();
}

static void on_shutdown_end(UNUSED MonoProfiler *profiler)
{
	if (claim_end())
		final.profiler->at_end();
}

void final_end_before_shutdown(void)
{
	mono_profiler_set_runtime_shutdown_begin_callback(mono_profiler_create(NULL), on_shutdown_begin);
}

MonoProfilerHandle final_start(const struct final_profiler *profiler, const char *options)
{
	// Mono calls a module again if the option is in both MONO_ENV_OPTIONS and the command line.
	if (final.profiler) {
		say("the %s profiler is already running, so --profile=%s has no effect", profiler->noun, options);
		return NULL;
	}
	final.profiler = profiler;
	option_items_each(options, say_line, take_item, NULL);
	if (final.wants_help) {
		fputs(profiler->usage, stdout);
		exit(0);
	}
	if (mono_jit_aot_compiling()) {
		say("the %s profiler cannot run with --aot; give it to the run of the program instead", profiler->noun);
		exit(1);
	}
	final.pid = getpid();
	final.name = output_name_resolve(final.typed ? final.typed : profiler->default_output, final.pid,
	                                 clock_read(CLOCK_REALTIME));
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_runtime_initialized_callback(handle, on_initialized);
	mono_profiler_set_runtime_shutdown_end_callback(handle, on_shutdown_end);
	return mono_profiler_create(NULL);
}

static struct output *open_output(void)
{
	struct error error;
	struct output *output = output_name_open(final.path ? final.path : final.name, &error);
	if (!output)
		say("Could not create %s profiler output file '%s': %s; name another with output=",
		    final.profiler->noun, final.name, error.text);
	return output;
}

void final_output_check(void)
{
	struct stat status;
	final.output = open_output();
	if (!final.output)
		exit(1);
	if (strchr("#|", *final.name) || fstat(output_descriptor(final.output), &status) ||
	    !S_ISREG(status.st_mode))
		return;
	final.path = realpath(final.name, NULL);
	if (final.path) {
		output_close(final.output);
		final.output = NULL;
	}
}

bool final_output_write(const bytes_t *bytes)
{
	struct output *output = final.output ? final.output : open_output();
	final.output = NULL;
	if (!output)
		return false;
	output_write(output, bytes->items, bytes->count);
	int failure = output_close(output);
	if (failure)
		say("'%s' is incomplete: %s; free some space or write elsewhere", final.name, strerror(failure));
	return !failure;
}

const char *final_output_name(void)
{
	return final.name;
}
