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
	// A hit belongs to a native symbol that lies less than this below it, whatever its size.
	MLPD_SYMBOL_REACH = 4096,
	// Owns the buffers of definitions and hits.
	MLPD_WRITER_THREAD = 1,
};

// Each module gets MLPD_MODULE_SPAN of made-up addresses. In those, a native function lies at its method id
// times MLPD_SYMBOL_SPAN.
enum { MLPD_MODULE_SPAN = 1 << 28, MLPD_SYMBOL_SPAN = 16 };

// The format cannot be extended, and mprof-report crashes on a string counter. So a text travels as the name of
// a counter that is never sampled, behind one of these prefixes.
#define MLPD_SETTINGS_PREFIX "sonde mode, period and frame limit: "
#define MLPD_EVENT_PREFIX "sonde event: "
#define MLPD_ENGINE_PREFIX "sonde engine: "
#define MLPD_COMMAND_PREFIX "sonde command: "
#define MLPD_NOTE_PREFIX "sonde note: "
#define MLPD_FINISHED "sonde: finished"

// mprof-report shows a native symbol only if it is hit, and these never are. A wait's is that of its made-up
// method, and goes on with the numbers of its kind, WAIT_ON_ bits, object, relation, pid, tid, cycle and
// timeout, the length of the other side's name, that name, and the object's. A thread's has its id plus this
// bit for an address, and its tid for a size.
#define MLPD_WAIT_PREFIX "sonde wait: "
#define MLPD_THREAD_SYMBOL "sonde thread"
#define MLPD_THREAD_SYMBOL_BIT (UINT64_C(1) << 60)
