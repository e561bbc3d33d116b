// Passes Mono's profiler events on through sonde.h. Each file has a profiler handle of its own, and sets a
// callback only while something needs it.
#pragma once

#include <mono/metadata/profiler.h>

#include "runtime-hooks/library/private_calls.h"
#include "runtime-hooks/mono/unlisted.h"

// libsonde.so is loaded privately, so its functions are reached through these.
extern __typeof__(sonde_notify) *notify;
extern const struct private_calls *library;
// For what is not an event: notes, settings and the end of the log.
extern const struct notifier *notifier;
// The notifier's, so NULL under `sonde record`. Only code.c and waits/ run then.
extern const struct tracer *tracer;

#define EVENT(event_type, ...) \
	(&(struct sonde_event){sizeof(struct sonde_event), (uint16_t)(event_type), __VA_ARGS__})
#define NOTIFY(...) notify(EVENT(__VA_ARGS__))

#define SET_CALLBACK(handle, event, is_on, callback) \
	mono_profiler_set_##event##_callback(handle, (is_on) ? (callback) : NULL)

static inline bool is_traced(unsigned switches)
{
	return tracer->settings->switches & switches;
}

enum tally {
	TALLY_CLASSES,
	TALLY_LOAD_FAILURES,
	TALLY_ASSEMBLIES,
	TALLY_ASSEMBLIES_UNLOADED,
	TALLY_DOMAINS_UNLOADED,
	TALLY_CONTEXTS,
	TALLY_CONTEXTS_UNLOADED,
	TALLY_THREADS,
	TALLY_THREADS_ENDED,
	TALLY_INTEROP_STUBS,
	TALLY_OBJECTS,
	TALLY_BYTES,
	TALLY_FINALIZED,
	TALLY_CONTENTIONS,
	TALLY_COUNT
};

// These are all safe before the runtime has begun to start. The ones that follow the settings are called again
// whenever those change.

// code.c: threads and generated code, which samples need.
void code_install(void);
void code_report_stub(const void *start, size_t size, const char *name, size_t pushed);

// early_stubs*.c. Reports the stubs that Mono generates before it loads profilers, for which it raises no
// event.
void code_report_early_stubs(void);
void early_stubs_search(const char *start, const char *end);

// metadata.c
void metadata_install(void);

// events.c: allocations, exceptions, monitors, handles and finalizers.
void events_install(void);
void events_follow_settings(void);

// calls.c. Without a tracer, it only has the compiler prepare the methods.
void calls_install(const struct trace_settings *settings);
void calls_check_precompiled(MonoMethod *method, const void *code);

// gc.c: collections and heapshots.
void gc_install(void);
void gc_follow_settings(void);
// On a thread that Mono knows.
void gc_take_heapshot(void);
// On any thread.
void gc_ask_for_heapshot(void);

// waits/: what monitors, pauses and awaits are, for wall-clock profiles.
void waits_install(void);
// Logs the class and the holder, ahead of a contention's event.
void waits_report_monitor(MonoObject *lock);

// tallies.c
void tally_add(enum tally tally, uint64_t amount);
void tally_change_waiters(int change);
double tally_sum(enum tally tally);
double tally_most_waiters(void);

// counters.c
void counters_read_all(struct counter_sink *sink);

// internal_calls.c. Mono takes them only once it has started.
void internal_calls_add(void);
