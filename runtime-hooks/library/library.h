// libsonde.so, which programs link. It needs only libc, and passes their calls on to a notifier: that of `sonde
// record`'s agent, or that of libsonde-collector.so, which it loads for the first profile of its own.
#pragma once

#define SONDE_NO_INLINE
#include "runtime-hooks/library/private_calls.h"

// NULL while no profile runs. One that was read earlier is still safe to call.
extern _Atomic(const struct notifier *) notifier;

// profiles.c
// What sonde_error() gives.
extern _Thread_local struct error last_error;
// Copies a struct that begins with its size, and may come from an older or newer sonde.h.
bool copy_sized(void *own, size_t own_size, const void *given, const char *type);

// listeners.c. The events are those that the profile takes.
void listeners_set_profile_events(uint64_t events);

// events.c
void events_follow_profile(void);
void events_log(const struct notifier *to, const struct sonde_event *event);

// counters.c
void counters_begin_logging(void);
void counters_end_logging(bool is_exiting);
