// How a runtime's hooks tell the profiler what happens. It is the same whether the collector runs in this
// process or in `sonde record`. Private to sonde: both sides come from one build.
#pragma once

#include "sampler/counters/reading.h"
#include "sampler/trace/settings.h"
#include "unwind/generated.h"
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

struct notifier {
	// On the thread itself. Repeats do no harm.
	void (*thread_began)(void);
	void (*thread_named)(uintptr_t pthread, const char *name);
	// Before the code first runs, or soon after. It replaces whatever was at those addresses.
	void (*code_loaded)(const struct generated_code *code);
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
	// Completes the log, if this process writes one. Repeats do no harm.
	void (*finish)(void);
	const struct tracer *tracer; // NULL under `sonde record`
};

// The preloaded agent exports the first, which gives NULL unless `sonde record` is recording this process.
// libsonde.so exports the second, which starts a profile by an option string. It gives NULL if the process
// should instead exit with *exit_status, having printed the help or the reason.
const struct notifier *sonde_private_join(void);
const struct notifier *sonde_private_start(const char *option_text, int *exit_status);
