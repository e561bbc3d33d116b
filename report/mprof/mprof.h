// The sections of Mono's mprof-report, in its layouts.
#pragma once

#include <inttypes.h>

#include "report/model/profile.h"
#include "report/runtime/ranking.h"

struct mprof {
	const struct profile *profile;
	const struct runtime *runtime;
	FILE *out;
	bool is_verbose, sorts_counters_by_category;
	enum method_order method_order;
	enum class_order class_order;
};

#define MPROF_DEFAULT_SECTIONS \
	"header,jit,gc,sample,alloc,call,metadata,exception,monitor,thread,domain,context,heapshot,counters"

typedef void mprof_section(const struct mprof *mprof);

// NULL if there is none of that name.
mprof_section *mprof_section_named(const char *name, size_t length);

// Those that have files of their own.
mprof_section mprof_samples, mprof_counters, mprof_statistics;
