#include "sampler/names/names.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/threads.h"
#include "sampler/names/source_files.h"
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
	uint64_t era, built; // source that is newer than that date is not the code's
	struct debug_info *debug_info;
	struct debug_answer answer;
	struct kept_code kept; // if its id is not 0, the question is about that code in place of a frame
};

typedef ARRAY(struct question) questions_t;

struct named_function {
	uint64_t start;
	uint32_t size, id;
	bool wants_symbol;
};

struct names {
	struct log *log;
	bool in_process;
	struct kernel_symbols kernel;
	questions_t unnamed, put_off;
	uint64_t puts_off_until;
	struct source_files sources;
	struct hot_code hot;
	ARRAY(struct named_function) functions;
	struct map function_index;
	uint64_t era; // counts the times that the log has forgotten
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
	                        .sources.log = log,
	                        .hot.log = log,
	                        .lock = PTHREAD_MUTEX_INITIALIZER,
	                        .changed = PTHREAD_COND_INITIALIZER};
	return names;
}

static uint64_t date_of_build(const struct code *code, uint64_t loaded_by)
{
	return code && code->image ? code->image->identity.modified : loaded_by;
}

void names_ask(struct names *names, uint32_t frame, uint32_t module, struct code *code, uint64_t offset,
               uint64_t loaded_by)
{
	array_push(&names->unnamed, {frame, module, code ? code_retain(code) : NULL, offset, .era = names->era,
	                             .built = date_of_build(code, loaded_by)});
	// Code from a file has to wait for its symbols, which say where its function begins.
	if (code && !code->image && (code->bytes || code->source.read))
		hot_code_add_frame(&names->hot, frame, code, 0, code->size);
}

static void answer(struct question *question)
{
	struct kept_code *kept = &question->kept;
	question->answer = kept->id
	                       ? debug_info_map(question->debug_info, kept->start, kept->size)
	                       : debug_info_find(question->debug_info, question->offset, question->wants_symbol);
	array_each (target, &kept->unnamed)
		target->name = debug_info_label(question->debug_info, target->address);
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

static void log_places(struct names *names, const struct question *question, enum function_kind kind,
                       const source_places_t *places)
{
	ARRAY(struct log_place) logged = {0};
	uint64_t built = question->built;
	for (size_t i = places->count; i > 0; i--) {
		const struct source_place *place = &places->items[i - 1];
		uint32_t function = i == places->count
		                        ? question->function
		                        : log_function(names->log, question->module, kind, place->function, 0);
		uint32_t file = source_files_log(&names->sources, place->file, built, place->md5);
		log_function_start(names->log, function,
		                   place->start_file
		                       ? source_files_log(&names->sources, place->start_file, built, place->start_md5)
		                       : file,
		                   place->start_line);
		array_push(&logged, {function, file, place->line});
	}
	log_place_frame(names->log, question->frame, logged.items, logged.count);
	array_free(&logged);
}

// `files` may list a file more than once.
static void log_lines(struct names *names, const struct question *question, const uint8_t *map, size_t size,
                      const source_places_t *files)
{
	ARRAY(uint32_t) modules = {0};
	if (!size || size > LARGEST_SOURCE_MAP)
		return;
	array_each (file, files)
		array_push(&modules, source_files_log(&names->sources, file->file, question->built, file->md5));
	log_code_lines(names->log, question->kept.id, map, size, modules.items, modules.count);
	names->hot.logged_size += size;
	array_free(&modules);
}

static void log_generated_lines(struct names *names, const struct question *question)
{
	const struct code *code = question->code;
	struct source_map_reader reader = source_map_read(cursor_over(code->source_map, code->source_map_size));
	source_places_t places = {0}, files = {0};
	struct map seen = {0};
	while (reader.next_offset != UINT64_MAX) {
		source_map_next(&reader, &places);
		array_each (place, &places)
			array_intern(&files, &seen, (uintptr_t)place->file, 0, *place);
	}
	log_lines(names, question, code->source_map, code->source_map_size, &files);
	map_free(&seen);
	array_free(&places);
	array_free(&files);
}

void names_give(struct names *names, uint32_t frame, uint32_t module, const struct source_place *place,
                uint64_t loaded_by)
{
	uint32_t function = log_function(names->log, module, FUNCTION_MANAGED, place->function, 0);
	log_name_frame(names->log, frame, function);
	if (place->line)
		log_place_frame(names->log, frame,
		                &(struct log_place){function,
		                                    source_files_log(&names->sources, place->file, loaded_by, NULL),
		                                    place->line},
		                1);
}

static void drop(struct question *question)
{
	debug_answer_free(&question->answer);
	kept_code_free(&question->kept);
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
	if (question->era == names->era && question->kept.id) {
		log_lines(names, question, answer->source_map.items, answer->source_map.count, &answer->places);
		array_each (target, &question->kept.unnamed)
			if (target->name)
				log_code_target(names->log, question->kept.id, target->address, target->name);
	} else if (question->era == names->era && answer->places.count) {
		log_places(names, question, FUNCTION_NATIVE, &answer->places);
	}
	drop(question);
}

static struct named_function look_up_function(struct names *names, const struct question *question)
{
	struct code_name name = code_name(question->code, question->offset);
	enum function_kind kind = name.is_managed ? FUNCTION_MANAGED
	                          : name.is_stub  ? FUNCTION_STUB
	                                          : FUNCTION_NATIVE;
	struct named_function named = {name.start, name.size,
	                               log_function(names->log, question->module, kind, name.text, name.size),
	                               name.lacks_symbol || is_rust_closure(name.text)};
	free(name.text);
	return named;
}

// A function has many frames, and demangling is slow.
static struct named_function function_of(struct names *names, const struct question *question)
{
	struct name_key key;
	if (question->era != names->era || !code_name_key(question->code, question->offset, &key))
		return look_up_function(names, question);
	return *array_intern(&names->functions, &names->function_index, key.start,
	                     (uint64_t)question->code->serial << 1 | key.has_symbol,
	                     look_up_function(names, question));
}

static void name_by_symbol(struct names *names, struct question *question)
{
	struct code *code = question->code;
	if (!code) {
		const char *name = kernel_symbols_find(&names->kernel, question->offset);
		question->function =
		    log_function(names->log, question->module, FUNCTION_KERNEL, name ? name : KERNEL_MODULE, 0);
	} else {
		struct named_function named = function_of(names, question);
		question->function = named.id;
		question->wants_symbol = named.wants_symbol;
		if (code->image && hot_code_add_frame(&names->hot, question->frame, code, named.start, named.size))
			names_keep_code(names, question->frame, &(struct code_site){code});
	}
	log_name_frame(names->log, question->frame, question->function);
}

static void ask(struct names *names, struct question *question)
{
	if (!has_reader(names)) {
		answer(question);
		log_answer(names, question);
		return;
	}
	pthread_mutex_lock(&names->lock);
	array_push(&names->asked, *question);
	pthread_mutex_unlock(&names->lock);
}

static void take_up(struct names *names, struct question question)
{
	struct code *code = question.code;
	if (!question.kept.id)
		name_by_symbol(names, &question);
	if (code && !code->image && question.kept.id) {
		log_generated_lines(names, &question);
	} else if (code && !code->image) {
		source_places_t places = {0};
		source_map_find(cursor_over(code->source_map, code->source_map_size), question.offset, &places);
		if (places.count)
			log_places(names, &question, FUNCTION_MANAGED, &places);
		array_free(&places);
	}
	question.debug_info = code ? code_debug_info(code, !names->in_process) : NULL;
	if (!question.debug_info || debug_info_is_bare(question.debug_info)) {
		drop(&question);
	} else if (names->puts_off_until && debug_info_is_costly(question.debug_info)) {
		array_push(&names->put_off, question);
	} else {
		ask(names, &question);
	}
}

void names_put_off_costly_files(struct names *names, uint64_t until)
{
	names->puts_off_until = until;
}

static void ask_put_off(struct names *names)
{
	names->puts_off_until = 0;
	array_each (question, &names->put_off)
		ask(names, question);
	array_free(&names->put_off);
}

bool names_skip_costly_files(struct names *names)
{
	names_work(names, UINT64_MAX);
	bool skips = names->put_off.count;
	array_each (question, &names->put_off)
		debug_info_keep_to_symbols(question->debug_info);
	ask_put_off(names);
	return skips;
}

bool names_count_sample(struct names *names, uint32_t frame)
{
	return hot_code_count_sample(&names->hot, frame);
}

void names_keep_code(struct names *names, uint32_t frame, const struct code_site *site)
{
	struct kept_code kept = hot_code_keep(&names->hot, frame, site);
	if (kept.id)
		array_push(&names->unnamed, {.code = code_retain(site->code),
		                             .era = names->era,
		                             .built = date_of_build(site->code, site->loaded_by),
		                             .kept = kept});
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
	if (names->puts_off_until && clock_now() >= names->puts_off_until)
		ask_put_off(names);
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
	array_free(&names->functions);
	map_free(&names->function_index);
	source_files_forget(&names->sources);
	hot_code_forget(&names->hot);
}

static void drop_all(questions_t *questions)
{
	array_each (question, questions)
		drop(question);
	array_free(questions);
}

void names_free(struct names *names)
{
	names_forget(names);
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
