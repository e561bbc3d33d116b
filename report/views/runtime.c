// What a runtime's events add up to: the sections of mprof-report, in sonde's own manner.
#include "base/containers/bytes.h"
#include "report/runtime/ranking.h"
#include "report/views/views.h"

// In an overview, beside other tables.
enum { FEW_ROWS = 10, FEW_HEAPSHOTS = 4, FEW_GROWING = 4 };

const char *const section_names[SECTION_COUNT] = {"alloc", "call",     "monitor",  "exception",
                                                  "gc",    "heapshot", "metadata", "counters"};

static size_t rows_shown(const struct view *view, size_t count, size_t few)
{
	return min_u64(count, view->is_overview && view->most_rows != SIZE_MAX ? few : view->most_rows);
}

static void print_allocations(const struct view *view, const struct runtime *runtime)
{
	ranking_t ranking = rank_allocations(runtime, CLASSES_BY_BYTES);
	uint64_t all = 0;
	if (!ranking.count)
		return;
	array_each (rank, &ranking)
		all += rank->weight;
	print_heading(view, view->profile->weight ? "Class" : "Class (--event alloc shows who allocates)",
	              "%17s %13s", "Allocated", "Objects");
	size_t shown = rows_shown(view, ranking.count, FEW_ROWS);
	for (size_t i = 0; i < shown; i++) {
		const struct class *class = &runtime->classes.items[ranking.items[i].index];
		print_fitted(view->out, &view->terminal, class->name,
		             fprintf(view->out, "%7s %9s %13s  ", format_share(class->bytes, all).text,
		                     format_bytes(class->bytes).text, format_count(class->objects).text));
	}
	print_rows_left_out(view, ranking.count - shown, "class");
	array_free(&ranking);
}

static void print_calls(const struct view *view, const struct runtime *runtime)
{
	ranking_t ranking = rank_methods(runtime, view->order == BY_TOTAL ? METHODS_BY_OUTERMOST : METHODS_BY_SELF);
	if (!ranking.count)
		return;
	print_heading(view, "Method, by elapsed time with the cost of logging it", "%9s %9s %13s", "Self", "Total",
	              "Calls");
	size_t shown = rows_shown(view, ranking.count, FEW_ROWS);
	for (size_t i = 0; i < shown; i++) {
		const struct method *method = &runtime->methods.items[ranking.items[i].index];
		print_function(view->out, &view->terminal, &(struct function){method->name, "", FUNCTION_MANAGED},
		               false,
		               fprintf(view->out, "%9s %9s %13s  ", format_time(method->self_time).text,
		                       format_time(method->outermost_time).text, format_count(method->calls).text));
	}
	print_rows_left_out(view, ranking.count - shown, "method");
	array_free(&ranking);
}

static void print_holders(const struct view *view, const struct runtime *runtime, const struct lock *lock,
                          int indent)
{
	enum { MOST_HOLDERS = 3 };
	for (size_t i = 0; i < lock->holder_count && (i < MOST_HOLDERS || view->most_rows == SIZE_MAX); i++) {
		const struct lock_holder *holder = &runtime->lock_holders.items[lock->first_holder + i];
		print_fitted(view->out, &view->terminal, holder->name,
		             fprintf(view->out, "%*s%6s held by ", indent, "",
		                     format_share(holder->time, lock->wait_time).text));
	}
}

static void print_locks(const struct view *view, const struct runtime *runtime)
{
	ranking_t ranking = rank_locks(runtime);
	if (!ranking.count)
		return;
	print_heading(view, view->profile->weight ? "Lock" : "Lock (--event lock shows who waits)", "%9s %9s %13s",
	              "Waited", "Longest", "Contentions");
	size_t shown = rows_shown(view, ranking.count, FEW_ROWS);
	for (size_t i = 0; i < shown; i++) {
		const struct lock *lock = &runtime->locks.items[ranking.items[i].index];
		const char *class = lock_class_name(runtime, lock);
		int used = fprintf(view->out, "%9s %9s %13s  ", format_time(lock->wait_time).text,
		                   format_time(lock->longest_wait).text, format_count(lock->contentions).text);
		char *name = must_format("%s%s%p", class ? class : "", class ? " " : "", as_pointer(lock->object));
		print_fitted(view->out, &view->terminal, name, used);
		free(name);
		print_holders(view, runtime, lock, used);
	}
	print_rows_left_out(view, ranking.count - shown, "lock");
	array_free(&ranking);
}

static void print_title(const struct view *view, const char *title)
{
	begin_heading(view);
	fprintf(view->out, "%s%s\n", title, terminal_style(&view->terminal, STYLE_PLAIN));
}

static void print_exceptions(const struct view *view, const struct runtime *runtime)
{
	const uint64_t *clauses = runtime->clauses;
	if (!runtime->throws)
		return;
	print_title(view, view->profile->weight ? "Exceptions" : "Exceptions (--event exception shows who throws)");
	fprintf(view->out, "  %s thrown; clauses run: %s catch, %s filter, %s finally, %s fault\n",
	        format_count(runtime->throws).text, format_count(clauses[CLAUSE_CATCH]).text,
	        format_count(clauses[CLAUSE_FILTER]).text, format_count(clauses[CLAUSE_FINALLY]).text,
	        format_count(clauses[CLAUSE_FAULT]).text);
}

static void print_spans(const struct view *view, const struct collections *spans, const char *noun)
{
	if (spans->count)
		fprintf(view->out, "  %s %s%s: %s in all, %s at most\n", format_count(spans->count).text, noun,
		        plural(spans->count), format_time(spans->time).text, format_time(spans->longest).text);
}

static void print_gc(const struct view *view, const struct runtime *runtime)
{
	uint64_t created = 0, destroyed = 0;
	for (size_t i = 0; i < HANDLE_KINDS; i++) {
		created += runtime->handles[i].created;
		destroyed += runtime->handles[i].destroyed;
	}
	if (!runtime->collections[0].count && !runtime->collections[1].count && !runtime->moves && !created &&
	    !runtime->finalized)
		return;
	print_title(view, "Garbage collection");
	print_spans(view, &runtime->pauses, "pause");
	print_spans(view, &runtime->collections[0], "minor collection");
	print_spans(view, &runtime->collections[1], "major collection");
	if (runtime->resizes)
		fprintf(view->out, "  The heap reached %s\n", format_bytes(runtime->largest_heap).text);
	if (runtime->moves)
		fprintf(view->out, "  %s objects moved\n", format_count(runtime->moves).text);
	if (runtime->finalized)
		fprintf(view->out, "  %s objects finalized\n", format_count(runtime->finalized).text);
	if (created)
		fprintf(view->out, "  %s handles created, and %s destroyed\n", format_count(created).text,
		        format_count(destroyed).text);
}

static void print_path(const struct view *view, const struct runtime *runtime, uint32_t path)
{
	enum { INDENT = 27 };
	bytes_t text = {0};
	for (; path; path = runtime->paths.items[path].before) {
		const struct heap_path *step = &runtime->paths.items[path];
		const char *name = step->class ? runtime->classes.items[step->class].name : step->root;
		bytes_append(&text, text.count ? " < " : "held by ", text.count ? 3 : 8);
		bytes_append(&text, name, strlen(name));
	}
	bytes_byte(&text, 0);
	print_wrapped(view->out, &view->terminal, (char *)text.items, fprintf(view->out, "%*s", INDENT, ""));
	array_free(&text);
}

static void print_heapshot(const struct view *view, const struct runtime *runtime, size_t number)
{
	const struct heapshot *shot = &runtime->heapshots.items[number];
	ranking_t ranking = rank_heap_classes(shot, CLASSES_BY_GROWTH);
	begin_heading(view);
	fprintf(view->out, "Heapshot %zu at %s: %s in %s objects", number, format_time(shot->time).text,
	        format_bytes(shot->bytes).text, format_count(shot->objects).text);
	if (number)
		fprintf(view->out, ", %s %s than before",
		        format_bytes(saturating_sub(shot->bytes, shot[-1].bytes) +
		                     saturating_sub(shot[-1].bytes, shot->bytes))
		            .text,
		        shot->bytes < shot[-1].bytes ? "less" : "more");
	fprintf(view->out, "\n%11s %11s", number ? "Grown by" : "Bytes", "Objects");
	end_heading(view, "Class");
	size_t shown = rows_shown(view, ranking.count, FEW_GROWING);
	for (size_t i = 0; i < shown; i++) {
		const struct heap_class *entry = &shot->classes.items[ranking.items[i].index];
		char objects[40];
		snprintf(objects, sizeof objects, "%s%s",
		         entry->more_objects < 0 ? "-"
		         : number                ? "+"
		                                 : "",
		         format_count((uint64_t)llabs(entry->more_objects)).text);
		print_fitted(
		    view->out, &view->terminal, runtime->classes.items[entry->class].name,
		    fprintf(view->out, "%11s %11s  ", format_bytes((uint64_t)entry->more_bytes).text, objects));
		uint32_t holder = heap_holder(runtime, entry);
		if (holder)
			print_path(view, runtime, holder);
	}
	print_rows_left_out(view, ranking.count - shown, "class");
	array_free(&ranking);
}

static void print_heapshots(const struct view *view, const struct runtime *runtime)
{
	size_t first = runtime->heapshots.count - rows_shown(view, runtime->heapshots.count, FEW_HEAPSHOTS);
	if (first)
		fprintf(view->out, "\n%s earlier heapshot%s left out; --all shows them\n", format_count(first).text,
		        first == 1 ? " is" : "s are");
	for (size_t i = first; i < runtime->heapshots.count; i++)
		print_heapshot(view, runtime, i);
}

static void print_metadata(const struct view *view, const struct runtime *runtime)
{
	struct compiled compiled = runtime_compiled(runtime);
	if (view->is_overview || !runtime->assemblies.count)
		return;
	print_title(view, "Loaded");
	fprintf(view->out, "  %s methods, with %s of code\n", format_count(compiled.methods).text,
	        format_bytes(compiled.size).text);
	if (runtime->helpers)
		fprintf(view->out, "  %s helpers, with %s\n", format_count(runtime->helpers).text,
		        format_bytes(runtime->helper_size).text);
	array_each (domain, &runtime->domains)
		print_fitted(view->out, &view->terminal, domain->name ? domain->name : "",
		             fprintf(view->out, "  Domain    "));
	array_each (assembly, &runtime->assemblies)
		print_fitted(view->out, &view->terminal, assembly->name, fprintf(view->out, "  Assembly  "));
}

static struct short_text format_counter(const struct counter *counter, double number)
{
	struct short_text result;
	uint64_t unit = counter->traits & UNIT_MASK;
	bool is_whole = number >= 0 && number < 1e19 && (number >= 100 || number == (double)(uint64_t)number);
	if (is_whole && unit != UNIT_PERCENTAGE)
		return (counter_is_time(counter) ? format_time
		        : unit == UNIT_BYTES     ? format_bytes
		                                 : format_count)((uint64_t)number);
	snprintf(result.text, sizeof result.text, "%.4g", number);
	return result;
}

static void print_counters(const struct view *view, const struct runtime *runtime)
{
	const char *section = NULL;
	size_t left_out = 0;
	for (const struct counter *counter = runtime->counters.items + 1;
	     counter < runtime->counters.items + runtime->counters.count; counter++) {
		if (counter->is_own)
			continue;
		if (view->is_overview && !counter_is_prominent(counter)) {
			left_out++;
			continue;
		}
		if (!section)
			print_heading(view, "Counter", "%13s %13s", "Last", "Highest");
		section = counter->section;
		char *name = must_format("%s: %s%s%s", section, counter->name, counter->last.text ? " = " : "",
		                         counter->last.text ? counter->last.text : "");
		bool is_number = counter->has_value && counter->type != COUNTER_STRING;
		print_fitted(view->out, &view->terminal, name,
		             fprintf(view->out, "%13s %13s  ",
		                     is_number
		                         ? format_counter(counter, counter_number(counter, counter->last.bits)).text
		                     : counter->has_value ? ""
		                                          : "unavailable",
		                     is_number ? format_counter(counter, counter->highest).text : ""));
		free(name);
	}
	if (left_out)
		fprintf(view->out, "%s  ... and %s more counters; --sections counters shows them\n",
		        section ? "" : "\n", format_count(left_out).text);
}

void view_runtime(const struct view *view, unsigned sections)
{
	static void (*const print[SECTION_COUNT])(const struct view *, const struct runtime *) = {
	    print_allocations, print_calls,     print_locks,    print_exceptions,
	    print_gc,          print_heapshots, print_metadata, print_counters};
	for (unsigned i = 0; i < SECTION_COUNT; i++)
		if (sections >> i & 1)
			print[i](view, view->profile->runtime);
}
