// Writes logs with known contents, and reads them back whole, cut and damaged.
#include "base/containers/bytes.h"
#include "base/random.h"
#include "report/model/merge.h"
#include "tests/read_bytes.h"
#include "tests/unit/unit.h"
#include "writer/log.h"
#include "writer/sonde/format.h"

enum { FLUSHES = 6, SAMPLES_EACH = 20, FUNCTIONS = 5, START = 1000 };

struct written_log {
	bytes_t bytes;
	size_t flush_ends[FLUSHES];
	uint64_t in_leaf[FUNCTIONS];
};

static const uint64_t no_totals[TOTAL_COUNT];
static const struct log_thread thread = {1, 1, 77, 0, 0, START, "worker"};

static struct log *begin(int file, enum log_dialect dialect)
{
	struct error error;
	struct log *log =
	    log_open(output_to_descriptor(file, &error), dialect,
	             &(struct log_info){MODE_WALL, MILLISECOND, 64, START, 0, 77, "command", "engine", "sonde:"});
	log_process(log, &(struct log_process){1, 77, "process", ""});
	log_thread(log, &thread);
	return log;
}

static uint32_t call(struct log *log, uint32_t caller, unsigned function)
{
	uint32_t module = log_module(log, "/lib/module.so", ""), frame = log_find_frame(log, function);
	if (!frame) {
		frame = log_add_frame(log, function, module, function);
		log_name_frame(log, frame,
		               log_function(log, module, function % 2 ? FUNCTION_MANAGED : FUNCTION_NATIVE,
		                            (char[]){(char)('a' + function), 0}, 10));
	}
	return log_stack(log, caller, frame);
}

static bytes_t contents(int file)
{
	bytes_t bytes = {0};
	size_t size = (size_t)lseek(file, 0, SEEK_END);
	array_reserve(&bytes, size);
	bytes.count = (size_t)pread(file, bytes.items, size, 0);
	return bytes;
}

static struct written_log write_log(enum log_dialect dialect, bool forgets)
{
	struct written_log written = {0};
	int file = memfd_create("log", 0);
	struct log *log = begin(file, dialect);
	uint64_t seed = 3, time = START;
	for (int flush = 0; flush < FLUSHES; flush++) {
		for (int i = 0; i < SAMPLES_EACH; i++) {
			uint32_t stack = 0;
			unsigned function = 0;
			for (uint64_t depth = 1 + random_below(&seed, 4); depth; depth--)
				stack = call(log, stack, function = (unsigned)random_below(&seed, FUNCTIONS));
			log_sample(log, &(struct log_sample){&thread, stack, STATE_RUNNING, 0, time += MILLISECOND,
			                                     2 * MILLISECOND});
			written.in_leaf[function] += 2 * MILLISECOND;
		}
		assert_int_equal((flush == FLUSHES - 1 ? log_close : log_flush)(log, time, no_totals), 0);
		written.flush_ends[flush] = (size_t)lseek(file, 0, SEEK_END);
		if (forgets && flush == 2)
			log_forget(log);
	}
	written.bytes = contents(file);
	close(file);
	return written;
}

// In flushes' worth of samples. Every function must have kept its name.
static uint64_t flushes_in(const struct profile *profile)
{
	uint64_t time = 0;
	array_each (row, &profile->rows)
		time += row->weight;
	array_each (function, &profile->functions)
		assert_true(strlen(function->name) <= 1);
	assert_int_equal(time % (2 * MILLISECOND * SAMPLES_EACH), 0);
	return time / (2 * MILLISECOND * SAMPLES_EACH);
}

TEST(both_dialects_come_back_as_written)
{
	for (int variant = 0; variant < 4; variant++) {
		struct written_log written = write_log(variant % 2 ? DIALECT_MLPD : DIALECT_SONDE, variant / 2);
		struct profile *profile = read_bytes(written.bytes.items, written.bytes.count);
		char loss[256];
		assert_false(profile_describe_loss(profile, loss, sizeof loss));
		assert_int_equal(profile->functions.count, 1 + FUNCTIONS);
		uint64_t in_leaf[FUNCTIONS] = {0};
		array_each (row, &profile->rows) {
			in_leaf[profile->functions.items[profile->nodes.items[row->node].function].name[0] - 'a'] +=
			    row->weight;
			assert_string_equal(profile->threads.items[row->thread].name, "worker");
		}
		assert_memory_equal(in_leaf, written.in_leaf, sizeof in_leaf);
		profile_free(profile);
		array_free(&written.bytes);
	}
}

TEST(counts_of_a_group_are_scaled_for_multiplexing)
{
	struct error error;
	int file = memfd_create("log", 0);
	struct log_info info = {
	    MODE_EVENT, 100, 64, START, 0, 77, "command", "engine", "", 2, {"cycles", "instructions"}};
	struct log *log = log_open(output_to_descriptor(file, &error), DIALECT_SONDE, &info);
	log_thread(log, &thread);
	log_sample(log,
	           &(struct log_sample){&thread, call(log, 0, 0), STATE_RUNNING, 0, START, 100, &(uint64_t){250}});
	log_close(log, START,
	          (uint64_t[TOTAL_COUNT]){[TOTAL_PMU_WANTED] = 4 * SECOND, [TOTAL_PMU_GRANTED] = SECOND});
	bytes_t bytes = contents(file);
	struct profile *profile = read_bytes(bytes.items, bytes.count);
	assert_int_equal(profile->events.count, 2);
	assert_string_equal(profile->events.items[1], "instructions");
	assert_int_equal(profile->rows.items[0].weight, 400);
	assert_int_equal(profile->rows.items[0].other_counts[0], 1000);
	profile_free(profile);
	array_free(&bytes);
	close(file);
}

TEST(a_log_cut_at_any_byte_gives_its_whole_chunks_and_a_warning)
{
	for (enum log_dialect dialect = DIALECT_SONDE; dialect <= DIALECT_MLPD; dialect++) {
		struct written_log written = write_log(dialect, false);
		for (size_t size = 1, whole = 0; size < written.bytes.count; size++) {
			whole += size == written.flush_ends[whole];
			struct profile *profile = read_bytes(written.bytes.items, size);
			char loss[256];
			// Part of an .mlpd header is refused.
			if (!profile && dialect == DIALECT_MLPD && size < 70)
				continue;
			assert_non_null(profile);
			assert_true(profile_describe_loss(profile, loss, sizeof loss));
			// One flush of .mlpd is several buffers, with the hits in the middle.
			assert_in_range(flushes_in(profile), whole, whole + (dialect == DIALECT_MLPD));
			profile_free(profile);
		}
		array_free(&written.bytes);
	}
}

static void expect_one_chunk_lost(const bytes_t *bytes, bool had_samples)
{
	struct profile *profile = read_bytes(bytes->items, bytes->count);
	assert_int_equal(profile->loss.damaged_chunks, 1);
	assert_int_equal(flushes_in(profile), FLUSHES - had_samples);
	assert_string_equal(profile->command, "command");
	array_each (row, &profile->rows)
		assert_string_equal(profile->threads.items[row->thread].name, "worker");
	profile_free(profile);
}

TEST(a_damaged_chunk_costs_only_its_own_samples)
{
	struct written_log written = write_log(DIALECT_SONDE, false);
	bytes_t *bytes = &written.bytes;
	const uint8_t *second =
	    memmem(bytes->items + SONDE_FILE_HEADER_SIZE + 1, 200, SONDE_CHUNK_MAGIC, SONDE_CHUNK_MAGIC_SIZE);
	size_t first_with_samples = (size_t)(second - bytes->items);
	for (size_t at = SONDE_FILE_HEADER_SIZE; at < bytes->count; at++) {
		bytes->items[at] ^= (uint8_t)(1 << at % 8);
		expect_one_chunk_lost(bytes, at >= first_with_samples);
		bytes->items[at] ^= (uint8_t)(1 << at % 8);
	}
	size_t hole = written.flush_ends[1] + 30;
	memmove(bytes->items + hole, bytes->items + hole + 10, (bytes->count -= 10) - hole);
	expect_one_chunk_lost(bytes, true);
	array_free(bytes);
}

static uint64_t blocked_time(int file)
{
	bytes_t bytes = contents(file);
	struct profile *profile = read_bytes(bytes.items, bytes.count);
	assert_int_equal(profile->rows.count, 1);
	struct row row = profile->rows.items[0];
	assert_int_equal(row.state, STATE_BLOCKED);
	assert_int_equal(profile->waits.items[row.wait].kind, WAIT_SYSTEM_CALL);
	assert_string_equal(profile->waits.items[row.wait].call, "read");
	assert_int_equal(profile->waits.items[row.wait].objects, WAIT_ON_PIPE);
	array_each (function, &profile->functions)
		assert_null(strstr(function->name, "blocked"));
	profile_free(profile);
	array_free(&bytes);
	return row.weight;
}

TEST(an_open_wait_grows_with_each_flush_and_counts_once)
{
	for (enum log_dialect dialect = DIALECT_SONDE; dialect <= DIALECT_MLPD; dialect++) {
		int file = memfd_create("log", 0);
		struct log *log = begin(file, dialect);
		struct log_sample wait = {
		    &thread,       call(log, 0, 0),
		    STATE_BLOCKED, log_wait(log, &(struct log_wait){WAIT_SYSTEM_CALL, WAIT_ON_PIPE, "read"}),
		    START,         0};
		log_open_wait(log, &wait);
		for (uint64_t seconds = 1; seconds <= 2; seconds++) {
			log_flush(log, START + seconds * SECOND, no_totals);
			assert_int_equal(blocked_time(file), seconds * SECOND);
		}
		wait.weight = 2500 * MILLISECOND;
		log_sample(log, &wait);
		log_close(log, START + 4 * SECOND, no_totals);
		assert_int_equal(blocked_time(file), wait.weight);
		close(file);
	}
}

TEST(a_name_may_come_after_its_frame)
{
	int file = memfd_create("log", 0);
	struct log *log = begin(file, DIALECT_SONDE);
	uint32_t module = log_module(log, "/lib/module.so", ""), frame = log_add_frame(log, 1, module, 0x1234);
	log_sample(log,
	           &(struct log_sample){&thread, log_stack(log, 0, frame), STATE_RUNNING, 0, START, MILLISECOND});
	for (int is_named = 0; is_named < 2; is_named++) {
		if (is_named)
			log_name_frame(log, frame, log_function(log, module, FUNCTION_NATIVE, "late", 0));
		(is_named ? log_close : log_flush)(log, START, no_totals);
		bytes_t bytes = contents(file);
		struct profile *profile = read_bytes(bytes.items, bytes.count);
		assert_string_equal(profile->functions.items[1].name, is_named ? "late" : "module.so+0x1234");
		profile_free(profile);
		array_free(&bytes);
	}
	close(file);
}

static struct profile *close_and_read(struct log *log, int file)
{
	log_close(log, START + SECOND, no_totals);
	bytes_t bytes = contents(file);
	struct profile *profile = read_bytes(bytes.items, bytes.count);
	array_free(&bytes);
	close(file);
	return profile;
}

TEST(each_kind_of_wait_is_shown_as_it_was_logged)
{
	static const struct {
		const char *text;
		struct log_wait wait;
	} waits[] = {{"[blocked]", {WAIT_UNKNOWN}},
	             {"[blocked in wait4]", {WAIT_SYSTEM_CALL, 0, "wait4"}},
	             {"[blocked in system call 999]", {WAIT_SYSTEM_CALL, 0, "system call 999"}},
	             {"[blocked in poll: socket, pipe]", {WAIT_SYSTEM_CALL, WAIT_ON_SOCKET | WAIT_ON_PIPE, "poll"}},
	             {"[blocked in a page fault, or stopped]", {WAIT_PAGE_FAULT_OR_STOP}},
	             {"[blocked in the_longest_name_that_has_room_: socket, pipe, file, device, lock, timer, "
	              "child, signal, event]",
	              {WAIT_SYSTEM_CALL, 2 * WAIT_ON_EVENT - 1, "the_longest_name_that_has_room_"}}};
	for (enum log_dialect dialect = DIALECT_SONDE; dialect <= DIALECT_MLPD; dialect++) {
		int file = memfd_create("log", 0);
		struct log *log = begin(file, dialect);
		for (size_t i = 0; i < COUNT_OF(waits); i++)
			log_sample(log, &(struct log_sample){&thread, call(log, 0, 0), STATE_BLOCKED,
			                                     log_wait(log, &waits[i].wait), START + i * MILLISECOND,
			                                     MILLISECOND});
		struct profile *profile = close_and_read(log, file);
		assert_int_equal(profile->rows.count, COUNT_OF(waits));
		for (size_t i = 0; i < COUNT_OF(waits); i++) {
			const struct log_wait *wait = &profile->waits.items[profile->rows.items[i].wait];
			struct wait_text shown = format_wait(wait);
			assert_int_equal(wait->kind, waits[i].wait.kind);
			assert_int_equal(wait->objects, waits[i].wait.objects);
			assert_string_equal(shown.text, waits[i].text);
		}
		profile_free(profile);
	}
}

// "outer" calls "a" from 0x100 and 0x200, through the inlined "inner".
static struct profile *profile_with_two_call_sites(const char *build_id)
{
	int file = memfd_create("log", 0);
	struct log *log = begin(file, DIALECT_SONDE);
	uint32_t module = log_module(log, "/bin/program", build_id), source = log_module(log, "/src/a.c", "");
	uint32_t outer = log_function(log, module, FUNCTION_NATIVE, "outer", 0),
	         inner = log_function(log, module, FUNCTION_NATIVE, "inner", 0);
	for (uint32_t site = 1; site <= 2; site++) {
		uint32_t frame = log_add_frame(log, 0x100 * site, module, 0x100 * site);
		log_name_frame(log, frame, outer);
		log_place_frame(log, frame,
		                (struct log_place[]){{outer, source, 10 + site}, {inner, source, 20 + site}}, 2);
		log_sample(log, &(struct log_sample){&thread, call(log, log_stack(log, 0, frame), 0), STATE_RUNNING, 0,
		                                     START, site * MILLISECOND});
	}
	return close_and_read(log, file);
}

static void expect_call_site(const struct profile *profile, size_t index, uint32_t site, const char *build_id,
                             uint64_t weight)
{
	const struct stack_weight *part = &profile->stack_weights.items[index];
	const struct stack *caller = &profile->stacks.items[profile->stacks.items[part->stack].caller];
	const struct profile_frame *inner = &profile->frames.items[caller->frame];
	const struct profile_frame *chain[] = {&profile->frames.items[inner->inlined_into], inner};
	assert_int_equal(profile->rows.count, 1);
	assert_int_equal(part->row, 0);
	assert_int_equal(part->weight, weight);
	assert_int_equal(caller->caller, 0);
	for (uint32_t i = 0; i < COUNT_OF(chain); i++) {
		assert_string_equal(profile->functions.items[chain[i]->function].name, i ? "inner" : "outer");
		assert_int_equal(chain[i]->address, 0x100 * site);
		assert_int_equal(chain[i]->line.number, 10 * (i + 1) + site);
		assert_string_equal(profile->modules.items[chain[i]->line.file].path, "/src/a.c");
		assert_string_equal(profile->modules.items[chain[i]->module].path, "/bin/program");
		assert_string_equal(profile->modules.items[chain[i]->module].build_id, build_id);
	}
}

TEST(every_frame_keeps_its_address_line_and_module)
{
	struct error error;
	struct merger merger = {0};
	struct profile *profile = profile_with_two_call_sites("abcd");
	expect_call_site(profile, 0, 1, "abcd", MILLISECOND);
	expect_call_site(profile, 1, 2, "abcd", 2 * MILLISECOND);
	assert_true(merger_add(&merger, profile, 0, &error));
	assert_true(merger_add(&merger, profile_with_two_call_sites("abcd"), 0, &error));
	assert_true(merger_add(&merger, profile_with_two_call_sites("ef01"), 0, &error));
	profile = merger_finish(&merger);
	assert_int_equal(profile->stack_weights.count, 4);
	expect_call_site(profile, 1, 2, "abcd", 4 * MILLISECOND);
	expect_call_site(profile, 2, 1, "ef01", MILLISECOND);
	profile_free(profile);
}

RUN_TESTS(T(each_kind_of_wait_is_shown_as_it_was_logged), T(every_frame_keeps_its_address_line_and_module),
          T(both_dialects_come_back_as_written), T(counts_of_a_group_are_scaled_for_multiplexing),
          T(a_log_cut_at_any_byte_gives_its_whole_chunks_and_a_warning),
          T(a_damaged_chunk_costs_only_its_own_samples), T(an_open_wait_grows_with_each_flush_and_counts_once),
          T(a_name_may_come_after_its_frame))
