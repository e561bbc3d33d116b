#include "sampler/names/names.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/source_stamp.h"
#include "base/system/threads.h"
#include "sampler/target/target.h"
#include "sampler/target/task_state.h"
#include "unwind/flow/flow.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/kernel_symbols.h"

struct question {
	uint32_t frame, module;
	struct code *code; // retained, and touched only by the collector's thread
	uint64_t offset;
	uint32_t function; // by the symbol table
	bool wants_symbol;
	uint64_t era;
	struct debug_info *debug_info;
	struct debug_answer answer;
};

typedef ARRAY(struct question) questions_t;

struct names {
	struct log *log;
	bool in_process;
	struct kernel_symbols kernel;
	questions_t unnamed;
	struct map source_stamps; // by path
	uint64_t era;             // counts the times that the log has forgotten
	bool has_reader;
	pthread_t reader;
	_Atomic int reader_tid;

	pthread_mutex_t lock; // for all below
	pthread_cond_t changed;
	questions_t asked, answered;
	const char *reading; // the path, while the reader is at a question
	bool is_over;
};

struct names *names_create(struct log *log, bool in_process)
{
	struct names *names = must_new(struct names);
	*names = (struct names){.log = log,
	                        .in_process = in_process,
	                        .lock = PTHREAD_MUTEX_INITIALIZER,
	                        .changed = PTHREAD_COND_INITIALIZER};
	return names;
}

void names_ask(struct names *names, uint32_t frame, uint32_t module, struct code *code, uint64_t offset)
{
	array_push(&names->unnamed, {frame, module, code ? code_retain(code) : NULL, offset, .era = names->era});
}

static void answer(struct question *question)
{
	question->answer = debug_info_find(question->debug_info, question->offset, question->wants_symbol);
}

static void *read_debug_info(void *context)
{
	struct names *names = context;
	names->reader_tid = gettid();
	pthread_mutex_lock(&names->lock);
	while (!names->is_over) {
		if (!names->asked.count) {
			pthread_cond_wait(&names->changed, &names->lock);
			continue;
		}
		struct question question = names->asked.items[--names->asked.count];
		names->reading = question.code->image->path;
		pthread_mutex_unlock(&names->lock);
		answer(&question);
		pthread_mutex_lock(&names->lock);
		names->reading = NULL;
		array_push(&names->answered, question);
		if (!names->asked.count)
			pthread_cond_broadcast(&names->changed);
	}
	pthread_mutex_unlock(&names->lock);
	return NULL;
}

static bool has_reader(struct names *names)
{
	if (!names->has_reader && !names->in_process)
		names->has_reader = thread_start(&names->reader, read_debug_info, names) == 0;
	return names->has_reader;
}

static uint32_t log_source_file(struct names *names, const char *path)
{
	enum { NO_FILE = 2 };
	struct stat status;
	struct text_key key = map_key_of_text(path, 0);
	uint64_t stamp = map_get(&names->source_stamps, key.key, key.subkey);
	char text[32] = "";
	if (!stamp)
		map_put(&names->source_stamps, key.key, key.subkey,
		        stamp = stat(path, &status) ? NO_FILE : source_stamp_of(&status));
	if (stamp != NO_FILE)
		snprintf(text, sizeof text, SOURCE_STAMP_PREFIX "%" PRIx64, stamp);
	return log_module(names->log, path, text);
}

static void log_places(struct names *names, const struct question *question, enum function_kind kind,
                       const source_places_t *places)
{
	ARRAY(struct log_place) logged = {0};
	for (size_t i = places->count; i > 0; i--) {
		const struct source_place *place = &places->items[i - 1];
		array_push(&logged,
		           {i == places->count ? question->function
		                               : log_function(names->log, question->module, kind, place->function, 0),
		            *place->file ? log_source_file(names, place->file) : 0, place->line});
	}
	log_place_frame(names->log, question->frame, logged.items, logged.count);
	array_free(&logged);
}

void names_give(struct names *names, uint32_t frame, uint32_t module, const struct source_place *place)
{
	uint32_t function = log_function(names->log, module, FUNCTION_MANAGED, place->function, 0);
	log_name_frame(names->log, frame, function);
	if (place->line)
		log_place_frame(
		    names->log, frame,
		    &(struct log_place){function, *place->file ? log_source_file(names, place->file) : 0, place->line},
		    1);
}

static void drop(struct question *question)
{
	debug_answer_free(&question->answer);
	code_release(question->code);
}

static void log_answer(struct names *names, struct question *question)
{
	const struct debug_answer *answer = &question->answer;
	bool has_symbol = answer->symbol && (!answer->sizeless_start ||
	                                     flow_end_of_function(question->code->image, answer->sizeless_start,
	                                                          question->offset + 1) > question->offset);
	if (question->era == names->era && has_symbol) {
		question->function = log_function(names->log, question->module, FUNCTION_NATIVE, answer->symbol, 0);
		log_name_frame(names->log, question->frame, question->function);
	}
	if (question->era == names->era && answer->places.count)
		log_places(names, question, FUNCTION_NATIVE, &answer->places);
	drop(question);
}

static void name_by_symbol(struct names *names, struct question *question)
{
	struct code *code = question->code;
	if (!code) {
		const char *name = kernel_symbols_find(&names->kernel, question->offset);
		question->function =
		    log_function(names->log, question->module, FUNCTION_KERNEL, name ? name : KERNEL_MODULE, 0);
	} else {
		struct code_name name = code_name(code, question->offset);
		enum function_kind kind = name.is_managed ? FUNCTION_MANAGED
		                          : name.is_stub  ? FUNCTION_STUB
		                                          : FUNCTION_NATIVE;
		question->function = log_function(names->log, question->module, kind, name.text, name.size);
		question->wants_symbol = name.lacks_symbol || is_rust_closure(name.text);
		free(name.text);
	}
	log_name_frame(names->log, question->frame, question->function);
}

static void take_up(struct names *names, struct question question)
{
	struct code *code = question.code;
	name_by_symbol(names, &question);
	if (code && !code->image) {
		source_places_t places = {0};
		source_map_find(cursor_over(code->source_map, code->source_map_size), question.offset, &places);
		if (places.count)
			log_places(names, &question, FUNCTION_MANAGED, &places);
		array_free(&places);
	}
	question.debug_info = code ? code_debug_info(code, !names->in_process) : NULL;
	if (!question.debug_info) {
		drop(&question);
	} else if (!has_reader(names)) {
		answer(&question);
		log_answer(names, &question);
	} else {
		pthread_mutex_lock(&names->lock);
		array_push(&names->asked, question);
		pthread_mutex_unlock(&names->lock);
	}
}

// libdw opens the paths that a file names, such as its split DWARF's, and at a FIFO it waits for a writer.
static void free_reader_from_fifo(const struct names *names)
{
	struct task_files files = {getpid(), names->reader_tid, -1, -1};
	struct system_call call = {0};
	struct stat status;
	char path[PATH_MAX] = "";
	if (!task_read_blocked(&files, &(int){0}, &call) || call.number != SYS_openat)
		return;
	target_read_memory(files.tid, call.arguments[1], path, sizeof path - 1);
	int writer = stat(path, &status) == 0 && S_ISFIFO(status.st_mode)
	                 ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)
	                 : -1;
	if (writer >= 0)
		close(writer);
}

bool names_work(struct names *names, uint64_t deadline)
{
	while (names->unnamed.count && clock_now() < deadline)
		if (names->unnamed.items[names->unnamed.count - 1].code || kernel_symbols_read(&names->kernel))
			take_up(names, names->unnamed.items[--names->unnamed.count]);
	pthread_mutex_lock(&names->lock);
	questions_t answered = names->answered;
	names->answered = (questions_t){0};
	if (names->asked.count)
		pthread_cond_broadcast(&names->changed);
	bool may_be_stuck = names->reading && !answered.count;
	pthread_mutex_unlock(&names->lock);
	if (may_be_stuck)
		free_reader_from_fifo(names);
	array_each (question, &answered)
		log_answer(names, question);
	array_free(&answered);
	return names->unnamed.count > 0;
}

const char *names_wait(struct names *names, uint64_t deadline)
{
	struct timespec until = ns_to_timespec(deadline);
	names_work(names, UINT64_MAX);
	pthread_mutex_lock(&names->lock);
	while ((names->reading || names->asked.count) &&
	       pthread_cond_clockwait(&names->changed, &names->lock, CLOCK_MONOTONIC, &until) == 0)
		;
	const char *path = names->reading ? names->reading : names->asked.count ? "" : NULL;
	pthread_mutex_unlock(&names->lock);
	// An answer that is logged may let go of the path.
	if (!path)
		names_work(names, UINT64_MAX);
	return path;
}

void names_forget(struct names *names)
{
	names->era++;
	map_free(&names->source_stamps);
}

static void drop_all(questions_t *questions)
{
	array_each (question, questions)
		drop(question);
	array_free(questions);
}

void names_free(struct names *names)
{
	map_free(&names->source_stamps);
	pthread_mutex_lock(&names->lock);
	bool is_stuck = names->reading != NULL;
	names->is_over = true;
	pthread_cond_broadcast(&names->changed);
	pthread_mutex_unlock(&names->lock);
	// It cannot be stopped in libdw, so it keeps what it may still use until the process exits.
	if (is_stuck)
		return;
	if (names->has_reader)
		pthread_join(names->reader, NULL);
	drop_all(&names->unnamed);
	drop_all(&names->asked);
	drop_all(&names->answered);
	kernel_symbols_free(&names->kernel);
	free(names);
}
