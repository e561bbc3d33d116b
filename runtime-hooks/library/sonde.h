/* sonde's C API: profiles from inside a program, named regions, counters, and a runtime's notifications.
 *
 * Link with `pkg-config --cflags --libs sonde`, or with CMake's sonde::sonde. Under `sonde record`, these calls
 * join that recording. Any thread may make them, but no signal handler. docs/api.md has more. */
#ifndef SONDE_H
#define SONDE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* ---- Profiles ---- */

/* Zero it, and set `size` to its sizeof. Later releases only add fields, whose defaults are 0. */
struct sonde_options {
	size_t size;
	const char *text;   /* as for sonde_start */
	const char *output; /* in place of the text's output=, and in need of no quotes */
	uint32_t frequency; /* in place of the text's */
	uint32_t paused;    /* start paused */
};

/* Starts a profile by the options of Mono's log profiler, such as "sample-real=1000,output=run.sonde". NULL
 * means "sample=1000,output=profile.sonde". Under `sonde record` it resumes that recording instead. These three
 * return 0, or -1 and leave the reason in sonde_error(). */
int sonde_start(const char *options);
int sonde_start_with(const struct sonde_options *options);
/* Completes the log, as exit() would. Under `sonde record` it pauses that recording instead. */
int sonde_stop(void);
/* Why the calling thread's last call failed. */
const char *sonde_error(void);

/* For all threads, and under `sonde record` for all processes. They do not nest. */
void sonde_pause(void);
void sonde_resume(void);

/* ---- Regions ---- */

struct sonde_region {
	uint64_t key, began;
};

/* The calling thread is in this region, inside those that it was in, until the result is ended. The name is
 * copied, up to 103 bytes. */
struct sonde_region sonde_region_begin(const char *name);
void sonde_region_end(struct sonde_region region);

/* ---- Counters ---- */

enum sonde_counter_type {
	SONDE_INT,      /* int */
	SONDE_UNSIGNED, /* unsigned */
	SONDE_WORD,     /* intptr_t */
	SONDE_LONG,     /* int64_t */
	SONDE_ULONG,    /* uint64_t */
	SONDE_DOUBLE,   /* double */
	SONDE_STRING,   /* const char * */
	SONDE_INTERVAL  /* int64_t, in microseconds */
};

enum sonde_section {
	SONDE_SECTION_JIT = 1 << 8,
	SONDE_SECTION_GC = 1 << 9,
	SONDE_SECTION_METADATA = 1 << 10,
	SONDE_SECTION_GENERICS = 1 << 11,
	SONDE_SECTION_SECURITY = 1 << 12,
	SONDE_SECTION_RUNTIME = 1 << 13,
	SONDE_SECTION_SYSTEM = 1 << 14,
	SONDE_SECTION_USER = 1 << 15,
	SONDE_SECTION_PROFILER = 1 << 16,
	SONDE_ALL_SECTIONS = (1 << 17) - (1 << 8)
};

/* SONDE_TIME counts in 100 ns, as Mono's does. */
enum sonde_unit { SONDE_RAW, SONDE_BYTES, SONDE_TIME, SONDE_COUNT, SONDE_PERCENTAGE };
enum sonde_variance { SONDE_VARIABLE, SONDE_MONOTONIC, SONDE_CONSTANT };

/* Zero it, and set `size` to its sizeof. */
struct sonde_counter {
	size_t size;
	const char *name;
	uint32_t type;            /* a sonde_counter_type */
	uint32_t section;         /* one sonde_section; 0 for SONDE_SECTION_USER */
	const char *section_name; /* of a user's section; NULL for "Program" */
	uint32_t unit, variance;
	/* Either a variable of that type, or a function that stores such a value. It is read until it is
	 * unregistered, even during exit(), so unregister it before destroying it. The function must not call
	 * sonde. It runs on a thread of sonde's, and within sonde_stop and the calls that unregister and dump. */
	const volatile void *address;
	void (*read)(void *context, void *value);
	void *context;
};

/* Returns an id above 0, or -1 and leaves the reason in sonde_error(). */
int sonde_counter_register(const struct sonde_counter *counter);
/* Logs its last value first. */
void sonde_counter_unregister(int id);
/* Only these sections are logged and dumped from now on. At first, all are. */
void sonde_counters_enable(unsigned sections);
/* Works with or without a profile. */
void sonde_counters_dump(unsigned sections, FILE *out);

/* ---- Notifications ---- */

/* Each lists the fields of a sonde_event that it has. Ids are the runtime's own, such as addresses. */
enum sonde_event_type {
	/* From sonde to listeners. On the first, a runtime reports again the code and classes that it has. */
	SONDE_PROFILE_STARTED,
	SONDE_PROFILE_STOPPING,

	SONDE_RUNTIME_STARTED, /* name */
	SONDE_RUNTIME_ENDING,  /* detail: the id of its precompiled code, if any */
	SONDE_THREAD_BEGAN,    /* none; on that thread */
	SONDE_THREAD_NAMED,    /* id: its pthread_t, name */
	SONDE_THREAD_ENDED,    /* none; on that thread */
	SONDE_DOMAIN_LOADED,   /* id */
	SONDE_DOMAIN_NAMED,    /* id, name */
	SONDE_DOMAIN_UNLOADED, /* id */
	SONDE_CONTEXT_LOADED,  /* id, domain */
	SONDE_CONTEXT_UNLOADED,
	SONDE_ASSEMBLY_LOADED, /* id, parent: its module, name */
	SONDE_ASSEMBLY_UNLOADED,
	SONDE_MODULE_LOADED,   /* id, name: its path, detail: its build's id */
	SONDE_MODULE_UNLOADED, /* id */
	SONDE_CLASS_LOADED,    /* id, parent: its module, name */
	SONDE_CLASS_UNLOADED,  /* id */
	SONDE_VTABLE_LOADED,   /* id, parent: its class, domain */
	SONDE_METHOD_NAMED,    /* method, name; for one that has no code */

	SONDE_CODE_LOADED, /* code; before it first runs. It replaces whatever was at those addresses */
	SONDE_CODE_MOVED,  /* id: its old start, object: its new one */
	SONDE_CODE_FREED,  /* id: an address, amount: bytes from there */
	SONDE_CODE_BUFFER, /* kind: Mono's, id: its address, amount: its bytes, name */

	SONDE_METHOD_ENTERED, /* method */
	SONDE_METHOD_LEFT,
	SONDE_METHOD_UNWOUND,
	SONDE_TO_NATIVE, /* method: the one that calls out, or is called back */
	SONDE_TO_MANAGED,
	SONDE_SAMPLE, /* list: addresses in code, innermost first; amount: its weight in ns, or 0 for one period */

	/* The log has a stack for these five. An interpreter gives it as a list of methods, innermost first. */
	SONDE_ALLOCATION,       /* object, id: its vtable or class, amount: its bytes */
	SONDE_THROW,            /* object */
	SONDE_MONITOR,          /* kind: a sonde_monitor, object */
	SONDE_HANDLE_CREATED,   /* kind: Mono's, index, object */
	SONDE_HANDLE_DESTROYED, /* kind, index */

	SONDE_CLAUSE,        /* kind: 0 catch, 1 filter, 2 finally, 4 fault; index, method, object */
	SONDE_GC_PHASE,      /* kind: a sonde_gc_phase, generation */
	SONDE_WORLD_STOPPED, /* none. Between these two, all that other threads reported before comes first */
	SONDE_WORLD_RESUMING,
	SONDE_HEAP_RESIZED,  /* amount: its bytes */
	SONDE_OBJECTS_MOVED, /* list: old and new addresses in turn */
	SONDE_FINALIZERS_BEGAN,
	SONDE_FINALIZERS_ENDED,
	SONDE_FINALIZER_BEGAN, /* object */
	SONDE_FINALIZER_ENDED,
	SONDE_HEAPSHOT_BEGAN,
	SONDE_HEAPSHOT_ENDED,
	SONDE_HEAP_OBJECT,        /* object, id, amount, generation; list: what it refers to; offsets: from where */
	SONDE_ROOTS,              /* list: slot and object in turn */
	SONDE_ROOT_RANGE_ADDED,   /* id: its start, amount: its bytes, kind: Mono's, parent: its owner, name */
	SONDE_ROOT_RANGE_REMOVED, /* id */
	SONDE_EVENT_TYPE_COUNT
};

#define SONDE_EVENT_BIT(type) (UINT64_C(1) << (type))

enum sonde_monitor { SONDE_CONTENDED = 1, SONDE_ACQUIRED, SONDE_NOT_ACQUIRED };

/* A pause lasts from SONDE_GC_STOPPING_WORLD to SONDE_GC_WORLD_STARTED. */
enum sonde_gc_phase {
	SONDE_GC_BEGAN = 0,
	SONDE_GC_ENDED = 5,
	SONDE_GC_STOPPING_WORLD,
	SONDE_GC_WORLD_STOPPED,
	SONDE_GC_STARTING_WORLD,
	SONDE_GC_WORLD_STARTED
};

/* How to find the caller, from this offset in the code until the next row's. The frame's base is the stack
 * pointer as it was before the call. */
struct sonde_unwind_row {
	uint32_t offset;
	uint32_t from_frame_pointer; /* else the base is found from the stack pointer */
	int32_t to_base;             /* the base is that register plus this */
	int16_t saved_frame_pointer; /* the caller's is at the base plus this; 0 if it is still in its register */
	int16_t saved_return;        /* the same for the link register; unused on x86-64 */
};

/* The source of the code from this offset on. */
struct sonde_line {
	uint32_t offset, line;
	const char *file;
};

/* How frames are laid out, for code without unwind rows. */
enum sonde_frames {
	SONDE_FRAMES_UNKNOWN,    /* sonde follows the instructions */
	SONDE_FRAMES_FIXED,      /* the stack pointer moves only on entry and exit */
	SONDE_FRAMES_FP_AT_CALLS /* it has a frame pointer whenever it calls */
};

enum sonde_code_flag {
	SONDE_CODE_STUB = 1,  /* glue, and no method of the program's */
	SONDE_CODE_HIDDEN = 2 /* left out of the stacks of allocations and the like */
};

/* Zero it, and set `size` to its sizeof. All is copied, the code too. */
struct sonde_code {
	size_t size;
	const void *start;
	size_t length;
	const char *name;
	uint64_t method; /* by which events know it, or 0 */
	uint32_t flags, frames;
	size_t pushed;                       /* bytes that lie above its return address on entry */
	const struct sonde_unwind_row *rows; /* optional, like the lines; both rise by offset */
	size_t row_count;
	const struct sonde_line *lines;
	size_t line_count;
};

/* Begin with sonde_event_of(). */
struct sonde_event {
	uint16_t size, type, kind, generation;
	uint64_t method, object, id, amount, parent, domain, index;
	const char *name, *detail;
	const uint64_t *list, *offsets;
	size_t count; /* of the list */
	const struct sonde_code *code;
};

/* Tells the profile and the listeners, on the calling thread. It takes no lock and nothing from the heap,
 * except for code with lines, so it is safe while the world is stopped. */
void sonde_notify(const struct sonde_event *event);

typedef void sonde_listener(void *context, const struct sonde_event *event);
/* `events` has a SONDE_EVENT_BIT for each type wanted. Returns an id above 0, or -1 if there are 16 already. */
int sonde_listen(uint64_t events, sonde_listener *listener, void *context);
/* A call that has begun on another thread may still be running afterwards. */
void sonde_unlisten(int id);

/* ---- What makes a call cost one branch while nothing is recorded ---- */

extern uint64_t sonde_wanted_events;
extern int sonde_has_profile;

#pragma GCC visibility pop

static inline int sonde_is_profiling(void)
{
	return __builtin_expect(__atomic_load_n(&sonde_has_profile, __ATOMIC_RELAXED), 0) != 0;
}

/* Whether it is worth filling in such an event. */
static inline int sonde_wants(enum sonde_event_type type)
{
	return __builtin_expect((__atomic_load_n(&sonde_wanted_events, __ATOMIC_RELAXED) >> type & 1) != 0, 0) != 0;
}

static inline struct sonde_event sonde_event_of(enum sonde_event_type type)
{
	struct sonde_event event;
	memset(&event, 0, sizeof event);
	event.size = sizeof event;
	event.type = type & 0xffff;
	return event;
}

static inline struct sonde_region sonde_region_begin_inline(const char *name)
{
	struct sonde_region none = {0, 0};
	return sonde_is_profiling() ? sonde_region_begin(name) : none;
}

static inline void sonde_region_end_inline(struct sonde_region region)
{
	if (__builtin_expect(region.key != 0, 0))
		sonde_region_end(region);
}

#ifndef SONDE_NO_INLINE
#define sonde_region_begin(name) sonde_region_begin_inline(name)
#define sonde_region_end(region) sonde_region_end_inline(region)
#define sonde_pause() (sonde_is_profiling() ? sonde_pause() : (void)0)
#define sonde_resume() (sonde_is_profiling() ? sonde_resume() : (void)0)
#endif

#ifdef __cplusplus
}

/* A region that lasts as long as this object. */
class sonde_scope
{
  public:
	explicit sonde_scope(const char *name) : region(sonde_region_begin_inline(name))
	{
	}
	~sonde_scope()
	{
		sonde_region_end_inline(region);
	}
	sonde_scope(const sonde_scope &) = delete;
	sonde_scope &operator=(const sonde_scope &) = delete;

  private:
	sonde_region region;
};
#else
/* As in SONDE_NOTIFY(SONDE_METHOD_ENTERED, .method = id). The fields are evaluated only if someone wants them.
 */
#define SONDE_NOTIFY(event_type, ...) \
	(sonde_wants(event_type) ? sonde_notify(&(struct sonde_event){ \
	                               .size = sizeof(struct sonde_event), .type = (event_type), __VA_ARGS__}) \
	                         : (void)0)
#endif

#endif
