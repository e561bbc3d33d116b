// How libsonde.so and the JVM's hook tell the profiler what happens. It is the same whether the collector runs
// in this process or in `sonde record`. Private to sonde: both sides come from one build.
#pragma once

#include "base/error.h"
#include "sampler/options/trace_settings.h"
#include "sampler/protocol/counter_reading.h"
#include "unwind/jit/generated.h"
#include "writer/vocabulary.h"

struct sampling {
	bool is_on;
	enum profile_mode mode;
	uint64_t frequency;
};

// What a runtime does when the profiler asks, on a thread that the runtime does not know.
struct runtime_services {
	void (*read_counters)(struct counter_sink *sink);
	void (*ask_for_heapshot)(void);
};

struct heap_object_report {
	uintptr_t object, vtable, size; // the size is 0 if it continues the object before
	unsigned generation;
	size_t count;
	const uintptr_t *offsets, *targets;
};

// For the events besides samples, which only a collector in the same process takes. None of the first six
// takes a lock or allocates, so they are safe while the world is stopped.
struct tracer {
	// Before any event that refers to it.
	void (*define)(const struct runtime_event *definition);
	// Its time is filled in. So is its stack, if it is to have one and has no list; that has the innermost
	// first.
	void (*event)(const struct runtime_event *event);
	void (*enter)(uintptr_t method);
	void (*leave)(uintptr_t method, bool by_exception);
	void (*heap_object)(const struct heap_object_report *report);
	void (*change_world)(bool is_stopped);
	struct trace_settings *settings;
	void (*offer)(const struct runtime_services *services);
	struct sampling (*sampling)(void);
	bool (*change_sampling)(struct sampling sampling);
};

// Its index is 0 if it is not being recorded.
struct open_region {
	uint32_t generation, index;
	uint64_t began;
};

// For a runtime that samples the objects in a heap of its own.
struct object_sampler {
	// Gives the mean of the bytes between samples, or 0. The mappings that the module with this address makes
	// hold those objects, and are then left out.
	uint64_t (*begin)(const void *in_runtime);
	// On the allocating thread. Returns an id for `freed`.
	uint64_t (*allocated)(uint64_t size, const char *class_name);
	void (*freed)(uint64_t id);
};

struct notifier {
	bool (*is_running)(void);
	void (*set_paused)(bool is_paused);
	struct open_region (*begin_region)(const char *name);
	void (*end_region)(struct open_region open);
	void (*counter)(const struct counter_reading *reading);
	// Of the calling thread, innermost first. A weight of 0 is one period.
	void (*own_sample)(const uint64_t *addresses, size_t count, uint64_t weight);
	// On the thread itself. Repeats do no harm.
	void (*thread_began)(void);
	void (*thread_named)(uintptr_t pthread, const char *name);
	// Before the code first runs, or soon after. It replaces whatever was at those addresses.
	void (*code_loaded)(const struct generated_code *code);
	void (*code_moved)(uintptr_t from, uintptr_t to);
	void (*code_unloaded)(const void *start, size_t size);
	// The addresses by which an interpreter's frames tell their methods. Each entry is such an address, in 8
	// bytes, and the part of the method's name after the prefix, with its NUL.
	void (*methods_named)(const char *prefix, const void *entries, size_t size);
	// A library may have been loaded or unloaded. Cheap if none was.
	void (*modules_changed)(void);
	// The runtime handles this signal on an alternate stack that has no room for a sample as well.
	void (*keep_out_of_handler)(int signal);
	// A sentence for the profile's quality summary.
	void (*note)(const char *text);
	// As the profile began.
	bool (*is_wall_clock)(void);
	// A struct mono_state, which has to stay where it is.
	void (*share_mono_state)(const void *state);
	// Completes the log that this process writes. Repeats do no harm. NULL under `sonde record`, as is the
	// tracer.
	bool (*finish)(struct error *error);
	const struct tracer *tracer;
	const struct object_sampler *objects; // NULL unless the heap is recorded
};

struct start_request {
	const char *option_text;
	// Then the defaults are those of Mono's profiler, and a wrong option is only warned of.
	bool is_from_mono;
	bool is_paused;
	const char *output; // in place of the text's, or NULL
	uint64_t frequency; // the same, or 0
	bool wanted_help;   // set if it printed the help instead of starting
	bool is_fatal;      // set if Mono's profiler would have ended the program for this failure
	struct error error;
};

// The preloaded agent exports the first, which gives NULL unless a `sonde record` of that version is recording
// this process. libsonde-collector.so exports the second, which starts a profile or gives NULL.
const struct notifier *sonde_private_join(const char *version);
const struct notifier *sonde_private_start(struct start_request *request);
