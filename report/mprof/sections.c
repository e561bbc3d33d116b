#include <time.h>

#include "report/mprof/mprof.h"

enum { HEAP_CLASSES_SHOWN = 30 };

static const char *or_else(const char *text, const char *otherwise)
{
	return text ? text : otherwise;
}

static void print_traces(const struct mprof *mprof, enum tally_kind kind, uint64_t index, const char *noun)
{
	const struct runtime *runtime = mprof->runtime;
	uint64_t owner = tally_owner(kind, index);
	ARRAY(uint32_t) methods = {0};
	size_t end = array_count_up_to(&runtime->tallies, owner);
	for (size_t i = owner ? array_count_up_to(&runtime->tallies, owner - 1) : 0; i < end; i++) {
		const struct tally *tally = &runtime->tallies.items[i];
		fprintf(mprof->out, "\t%" PRIu64 " %s from:\n", tally->weight, noun);
		for (uint32_t trace = tally->trace; trace; trace = runtime->traces.items[trace].caller)
			array_push(&methods, runtime->traces.items[trace].method);
		while (methods.count)
			fprintf(mprof->out, "\t\t%s\n", runtime->methods.items[methods.items[--methods.count]].name);
	}
	array_free(&methods);
}

static void print_header(const struct mprof *mprof)
{
	const struct mlpd_header *header = &mprof->runtime->header;
	char date[64];
	fprintf(mprof->out,
	        "\nMono log profiler data\n\tProfiler version: %u.%u\n\tData version: %u\n\tArguments: "
	        "%s\n\tArchitecture: %s\n"
	        "\tOperating system: %s\n\tMean timer overhead: %" PRIu64 " nanoseconds\n\tProgram startup: %s",
	        header->major, header->minor, header->version, or_else(header->options, ""),
	        or_else(header->architecture, ""), or_else(header->system, "linux"), header->clock_cost,
	        or_else(ctime_r(&(time_t){(time_t)(header->date / SECOND)}, date), "\n"));
	if (header->pid)
		fprintf(mprof->out, "\tProgram ID: %" PRIu64 "\n", header->pid);
	if (header->port)
		fprintf(mprof->out, "\tServer listening on: %" PRIu64 "\n", header->port);
}

static void print_jit(const struct mprof *mprof)
{
	struct compiled compiled = runtime_compiled(mprof->runtime);
	fprintf(mprof->out,
	        "\nJIT summary\n\tCompiled methods: %" PRIu64 "\n\tGenerated code size: %" PRIu64
	        "\n\tJIT helpers: %" PRIu64 "\n\tJIT helpers code size: %" PRIu64 "\n",
	        compiled.methods, compiled.size, mprof->runtime->helpers, mprof->runtime->helper_size);
}

static void print_gc(const struct mprof *mprof)
{
	static const char *const handle_names[] = {"weak", "weaktrack", "normal"};
	const struct runtime *runtime = mprof->runtime;
	fprintf(mprof->out,
	        "\nGC summary\n\tGC resizes: %" PRIu64 "\n\tMax heap size: %" PRIu64 "\n\tObject moves: %" PRIu64
	        "\n",
	        runtime->resizes, runtime->largest_heap, runtime->moves);
	for (int i = 0; i < GENERATIONS; i++) {
		const struct collections *each = &runtime->collections[i];
		if (each->count)
			fprintf(mprof->out,
			        "\tGen%d collections: %" PRIu64 ", max time: %" PRIu64 "us, total time: %" PRIu64
			        "us, average: %" PRIu64 "us\n",
			        i, each->count, each->longest / MICROSECOND, each->time / MICROSECOND,
			        each->time / each->count / MICROSECOND);
	}
	for (size_t i = 0; i < COUNT_OF(handle_names); i++) {
		const struct handles *each = &runtime->handles[i];
		if (!each->most)
			continue;
		fprintf(mprof->out, "\tGC handles %s: created: %" PRIu64 ", destroyed: %" PRIu64 ", max: %" PRIu64 "\n",
		        handle_names[i], each->created, each->destroyed, each->most);
		print_traces(mprof, TALLY_HANDLE_CREATED, i, "created");
		print_traces(mprof, TALLY_HANDLE_DESTROYED, i, "destroyed");
	}
}

static void print_allocations(const struct mprof *mprof)
{
	ranking_t ranking = rank_allocations(mprof->runtime, mprof->class_order);
	uint64_t bytes = 0, objects = 0;
	if (!ranking.count)
		return;
	fputs("\nAllocation summary\n     Bytes      Count  Average Type name\n", mprof->out);
	array_each (rank, &ranking) {
		const struct class *class = &mprof->runtime->classes.items[rank->index];
		fprintf(mprof->out, "%10" PRIu64 " %10" PRIu64 " %8" PRIu64 " %s\n", class->bytes, class->objects,
		        class->bytes / class->objects, class->name);
		print_traces(mprof, TALLY_CLASS, rank->index, "bytes");
		bytes += class->bytes;
		objects += class->objects;
	}
	fprintf(mprof->out, "Total memory allocated: %" PRIu64 " bytes in %" PRIu64 " objects\n", bytes, objects);
	array_free(&ranking);
}

static void print_calls(const struct mprof *mprof)
{
	ranking_t ranking = rank_methods(mprof->runtime, mprof->method_order);
	uint64_t calls = 0, shown = 0;
	array_each (rank, &ranking) {
		const struct method *method = &mprof->runtime->methods.items[rank->index];
		uint64_t total = (method->self_time + method->callee_time) / MILLISECOND;
		calls += method->calls;
		if (!total && !mprof->is_verbose)
			continue;
		if (!shown++)
			fputs("\nMethod call summary\nTotal(ms) Self(ms)      Calls Method name\n", mprof->out);
		fprintf(mprof->out, "%8" PRIu64 " %8" PRIu64 " %10" PRIu64 " %s\n", total,
		        method->self_time / MILLISECOND, method->calls, method->name);
		print_traces(mprof, TALLY_METHOD, rank->index, "calls");
	}
	if (calls)
		fprintf(mprof->out, "Total calls: %" PRIu64 "\n", calls);
	array_free(&ranking);
}

static void print_loaded(const struct mprof *mprof, const named_t *list, const char *noun)
{
	fprintf(mprof->out, "\tLoaded %s: %zu\n", noun, list->count);
	for (size_t i = list->count; i > 0 && mprof->is_verbose; i--)
		fprintf(mprof->out, "\t\t%s\n", list->items[i - 1].name);
}

static void print_metadata(const struct mprof *mprof)
{
	fputs("\nMetadata summary\n", mprof->out);
	print_loaded(mprof, &mprof->runtime->images, "images");
	print_loaded(mprof, &mprof->runtime->assemblies, "assemblies");
}

static void print_exceptions(const struct mprof *mprof)
{
	static const char *const names[CLAUSE_KINDS] = {"catch", "filter", "finally", "invalid", "fault"};
	fprintf(mprof->out, "\nException summary\n\tThrows: %" PRIu64 "\n", mprof->runtime->throws);
	print_traces(mprof, TALLY_THROWS, 0, "throws");
	for (size_t i = 0; i < CLAUSE_KINDS; i++)
		if (mprof->runtime->clauses[i])
			fprintf(mprof->out, "\tExecuted %s clauses: %" PRIu64 "\n", names[i], mprof->runtime->clauses[i]);
}

static void print_monitors(const struct mprof *mprof)
{
	const uint64_t *events = mprof->runtime->monitor_events;
	ranking_t ranking = rank_locks(mprof->runtime);
	if (!ranking.count)
		return;
	fputs("\nMonitor lock summary\n", mprof->out);
	array_each (rank, &ranking) {
		const struct lock *lock = &mprof->runtime->locks.items[rank->index];
		double seconds = (double)lock->wait_time / SECOND;
		fprintf(mprof->out,
		        "\tLock object %p: %" PRIu64
		        " contentions\n\t\t%.6f secs total wait time, %.6f max, %.6f average\n",
		        as_pointer(lock->object), lock->contentions, seconds, (double)lock->longest_wait / SECOND,
		        seconds / (double)lock->contentions);
		print_traces(mprof, TALLY_LOCK, rank->index, "contentions");
	}
	fprintf(mprof->out,
	        "\tLock contentions: %" PRIu64 "\n\tLock acquired: %" PRIu64 "\n\tLock failures: %" PRIu64 "\n",
	        events[MONITOR_CONTENDED], events[MONITOR_ACQUIRED], events[MONITOR_FAILED]);
	array_free(&ranking);
}

static void print_threads(const struct mprof *mprof)
{
	fputs("\nThread summary\n", mprof->out);
	for (size_t i = mprof->runtime->threads.count; i > 0; i--) {
		const struct runtime_thread *thread = &mprof->runtime->threads.items[i - 1];
		if (thread->key)
			fprintf(mprof->out, "\tThread: %p, name: \"%s\"\n", as_pointer(thread->key),
			        or_else(thread->name, ""));
	}
}

static void print_domains(const struct mprof *mprof)
{
	const named_t *domains = &mprof->runtime->domains;
	fputs("\nDomain summary\n", mprof->out);
	for (size_t i = domains->count; i > 0; i--)
		fprintf(mprof->out, "\tDomain: %p, friendly name: \"%s\"\n", as_pointer(domains->items[i - 1].id),
		        or_else(domains->items[i - 1].name, "(null)"));
}

static void print_contexts(const struct mprof *mprof)
{
	const named_t *contexts = &mprof->runtime->contexts;
	fputs("\nContext summary\n", mprof->out);
	for (size_t i = contexts->count; i > 0; i--)
		fprintf(mprof->out, "\tContext: %p, domain: %p\n", as_pointer(contexts->items[i - 1].id),
		        as_pointer(contexts->items[i - 1].parent));
}

static void print_heap_class(const struct mprof *mprof, const struct heapshot *shot,
                             const struct heap_class *entry)
{
	const struct class *classes = mprof->runtime->classes.items;
	fprintf(mprof->out, "\t%10" PRIu64 " %10" PRIu64 " %8" PRIu64 " %s", entry->bytes, entry->objects,
	        entry->bytes / entry->objects, classes[entry->class].name);
	if (entry->was_there)
		fprintf(mprof->out, " (bytes: %+" PRId64 ", count: %+" PRId64 ")", entry->more_bytes,
		        entry->more_objects);
	fputc('\n', mprof->out);
	if (entry->root_references)
		fprintf(mprof->out, "\t\t%" PRIu64 " root references (%" PRIu64 " pinning)\n", entry->root_references,
		        entry->pinning_references);
	size_t end = array_count_up_to(&shot->referrers, entry->class);
	for (size_t i = array_count_up_to(&shot->referrers, entry->class - 1); i < end; i++)
		fprintf(mprof->out, "\t\t%" PRIu64 " references from: %s\n", shot->referrers.items[i].references,
		        classes[shot->referrers.items[i].from].name);
}

static void print_heapshots(const struct mprof *mprof)
{
	if (mprof->runtime->heapshots.count)
		fputs("\nHeap shot summary\n", mprof->out);
	array_each (shot, &mprof->runtime->heapshots) {
		ranking_t ranking = rank_heap_classes(shot, mprof->class_order);
		fprintf(mprof->out,
		        "\n\tHeap shot %td at %.3f secs: size: %" PRIu64 ", object count: %" PRIu64
		        ", class count: %zu, roots: %" PRIu64 "\n\t     Bytes      Count  Average Class name\n",
		        shot - mprof->runtime->heapshots.items, (double)shot->time / SECOND, shot->bytes, shot->objects,
		        ranking.count, shot->roots);
		for (size_t i = 0; i < ranking.count && (i < HEAP_CLASSES_SHOWN || mprof->is_verbose); i++)
			print_heap_class(mprof, shot, &shot->classes.items[ranking.items[i].index]);
		array_free(&ranking);
	}
}

static void print_coverage_notice(const struct mprof *mprof)
{
	fputs("A log has no coverage. Record it with mono --profile=sonde_coverage, and read it with 'sonde "
	      "coverage'.\n",
	      mprof->out);
}

mprof_section *mprof_section_named(const char *name, size_t length)
{
	static const struct {
		const char *name;
		mprof_section *print;
	} sections[] = {
	    {"header", print_header},
	    {"jit", print_jit},
	    {"gc", print_gc},
	    {"sample", mprof_samples},
	    {"alloc", print_allocations},
	    {"call", print_calls},
	    {"metadata", print_metadata},
	    {"monitor", print_monitors},
	    {"thread", print_threads},
	    {"exception", print_exceptions},
	    {"domain", print_domains},
	    {"context", print_contexts},
	    {"heapshot", print_heapshots},
	    {"counters", mprof_counters},
	    {"stats", mprof_statistics},
	    {"coverage", print_coverage_notice},
	};
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		if (strlen(sections[i].name) == length && strncmp(name, sections[i].name, length) == 0)
			return sections[i].print;
	return NULL;
}
