// The constants of Mono's log format, data version 17, and the conventions by which sonde fits into it.
#pragma once

#include "base/common.h"

enum {
	MLPD_FILE_MAGIC = 0x4d505a01,
	MLPD_BUFFER_MAGIC = 0x4d504c01,
	MLPD_BUFFER_HEADER_SIZE = 48,
	MLPD_PROFILER_MAJOR = 3,
	MLPD_OLDEST_VERSION = 13,
	MLPD_DATA_VERSION = 17,
};

// An event's code byte: the family in the low nibble, the variant in the high one.
enum mlpd_event {
	MLPD_ALLOCATION = 0x00,
	MLPD_ALLOCATION_WITH_STACK = 0x10,
	MLPD_GC_PHASE = 0x11,
	MLPD_HEAP_RESIZE = 0x21,
	MLPD_OBJECT_MOVES = 0x31,
	MLPD_HANDLE_CREATED = 0x41,
	MLPD_HANDLE_DESTROYED = 0x51,
	MLPD_HANDLE_CREATED_WITH_STACK = 0x61,
	MLPD_HANDLE_DESTROYED_WITH_STACK = 0x71,
	MLPD_FINALIZERS_BEGIN = 0x81,
	MLPD_FINALIZERS_END = 0x91,
	MLPD_FINALIZER_BEGIN = 0xa1,
	MLPD_FINALIZER_END = 0xb1,
	MLPD_METADATA_NAME = 0x02,
	MLPD_METADATA_LOAD = 0x22,
	MLPD_METADATA_UNLOAD = 0x42,
	MLPD_METHOD_LEAVE = 0x13,
	MLPD_METHOD_ENTER = 0x23,
	MLPD_METHOD_THROWN_OUT = 0x33,
	MLPD_METHOD_DEFINITION = 0x43,
	MLPD_THROW = 0x04,
	MLPD_CLAUSE = 0x14,
	MLPD_THROW_WITH_STACK = 0x84,
	MLPD_MONITOR = 0x05,
	MLPD_MONITOR_WITH_STACK = 0x85,
	MLPD_HEAPSHOT_BEGIN = 0x06,
	MLPD_HEAPSHOT_END = 0x16,
	MLPD_HEAP_OBJECT = 0x26,
	MLPD_ROOTS = 0x36,
	MLPD_ROOT_RANGE_ADDED = 0x46,
	MLPD_ROOT_RANGE_REMOVED = 0x56,
	MLPD_SAMPLE_HIT = 0x07,
	MLPD_NATIVE_SYMBOL = 0x17,
	MLPD_NATIVE_BINARY = 0x27,
	MLPD_COUNTER_DESCRIPTIONS = 0x37,
	MLPD_COUNTER_SAMPLES = 0x47,
	MLPD_CODE_BUFFER = 0x18,
	MLPD_SYNC_POINT = 0x0a,
	MLPD_AOT_ID = 0x1a,
};

enum mlpd_metadata {
	MLPD_CLASS = 1,
	MLPD_IMAGE,
	MLPD_ASSEMBLY,
	MLPD_DOMAIN,
	MLPD_THREAD,
	MLPD_CONTEXT,
	MLPD_VTABLE,
};

enum mlpd_counter_type {
	MLPD_INT32,
	MLPD_UINT32,
	MLPD_WORD,
	MLPD_INT64,
	MLPD_UINT64,
	MLPD_DOUBLE,
	MLPD_STRING,
	MLPD_INTERVAL,
};

enum {
	MLPD_SECTION_USER = 0x8000,
	MLPD_SECTION_PROFILER = 0x10000,
	MLPD_VARIANCE_MONOTONIC = 1 << 28,
};

// A native function's made-up address is its method id times the second, within a span of the first for its
// module.
enum { MLPD_MODULE_SPAN = 1 << 28, MLPD_SYMBOL_SPAN = 16 };

// The format cannot be extended, and mprof-report crashes on a string counter. So a text travels as the name of
// a counter that is never sampled, behind one of these prefixes.
#define MLPD_SETTINGS_PREFIX "sonde mode, period and frame limit: "
#define MLPD_EVENT_PREFIX "sonde event: "
#define MLPD_ENGINE_PREFIX "sonde engine: "
#define MLPD_COMMAND_PREFIX "sonde command: "
#define MLPD_NOTE_PREFIX "sonde note: "
#define MLPD_FINISHED "sonde: finished"
