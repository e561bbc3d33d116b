// What needs a PMU to run, as far as it can be checked without one.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmu/core_kinds.h"
#include "pmu/events/event.h"
#include "report/analysis/rates.h"
#include "report/analysis/statistics.h"
#include "tests/unit/unit.h"
#include "unwind/skid.h"

static struct event_code code_of(const char *name)
{
	events_t events = {0};
	struct error error;
	struct event_code code =
	    events_parse(name, &events, &error) ? events.items[0].code : (struct event_code){.type = UINT64_MAX};
	array_free(&events);
	return code;
}

// libpfm4 picks its CPU once, so each model gets a process.
static bool encodes(const char *model, const char *name, uint64_t config)
{
	int status = 1, child = fork();
	if (child == 0) {
		setenv("LIBPFM_FORCE_PMU", model, true);
		struct event_code code = code_of(name);
		_exit(code.type != PERF_TYPE_RAW || code.config != config ||
		      code.excludes_kernel != (strstr(name, ":u") != NULL));
	}
	return waitpid(child, &status, 0) > 0 && status == 0;
}

// The codes are those of Arm's and Intel's manuals, and of AMD's reference for family 19h: unit mask, then
// event.
TEST(native_names_have_the_makers_codes)
{
#ifdef __aarch64__
	assert_true(encodes("arm_ac57", "INST_RETIRED", 0x08));
	assert_true(encodes("arm_ac57", "CPU_CYCLES:u", 0x11));
#else
	assert_true(encodes("skl", "INST_RETIRED:ANY_P", 0x00c0));
	assert_true(encodes("skl", "mem_load_retired.l3_miss:u", 0x20d1));
	assert_true(encodes("skl", "skl::UOPS_ISSUED:ANY:c=2:i=1", 0x0280010e));
	assert_true(encodes("amd64_fam19h_zen3", "RETIRED_INSTRUCTIONS:u", 0x00c0));
	assert_true(encodes("amd64_fam19h_zen3", "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", 0x00c3));
	assert_true(encodes("amd64_fam19h_zen3", "LS_DISPATCH:STORE_DISPATCH", 0x0229));
	assert_false(encodes("skl", "LS_DISPATCH:STORE_DISPATCH", 0x0229));
#endif
}

TEST(generic_raw_and_breakpoint_names)
{
	assert_int_equal(code_of("LLC-load-misses").config, 0x10002);
	assert_int_equal(code_of("r1a8:k").config, 0x1a8);
	assert_true(code_of("r1a8:k").excludes_user);
	assert_int_equal(code_of("{cycles:upp,instructions}:S").precise_level, 2);
	struct event_code watch = code_of("mem:0x404040/8:w");
	assert_true(watch.config1 == 0x404040 && watch.config2 == 8 && watch.breakpoint_type == HW_BREAKPOINT_W);
}

static void put_pmu(const char *folder, const char *name, const char *file, const char *text)
{
	char path[256];
	snprintf(path, sizeof path, "%s/%s", folder, name);
	mkdir(path, 0700);
	snprintf(path, sizeof path, "%s/%s/%s", folder, name, file);
	FILE *out = text ? fopen(path, "we") : NULL;
	if (out) {
		fputs(text, out);
		fclose(out);
	} else {
		unlink(path);
		*strrchr(path, '/') = 0;
		rmdir(path);
	}
}

TEST(each_kind_of_core_gets_its_own_event)
{
	static const char *const files[][3] = {
	    {"uncore", "type", "20\n"},    {"uncore", "cpumask", "0\n"}, {"cpu_core", "type", "4\n"},
	    {"cpu_core", "cpus", "0-7\n"}, {"cpu_atom", "type", "10\n"}, {"cpu_atom", "cpus", "8-15\n"},
	};
	char folder[] = "/tmp/sonde-test-XXXXXX";
	assert_non_null(mkdtemp(folder));
	for (size_t i = 0; i < COUNT_OF(files); i++)
		put_pmu(folder, files[i][0], files[i][1], files[i][2]);
	struct core_kinds kinds = core_kinds_in(folder);
	for (size_t i = 0; i < COUNT_OF(files); i++)
		put_pmu(folder, files[i][0], files[i][1], NULL);
	rmdir(folder);
	assert_int_equal(kinds.count, 2);
	assert_int_equal(kinds.pmu_type[0] + kinds.pmu_type[1], 14);

	struct event_code codes[] = {code_of("page-faults"), code_of("instructions"), {.type = 10}};
	assert_int_equal(core_kinds_for(&codes[0], kinds).count, 1);
	assert_int_equal(core_kinds_for(&codes[1], kinds).count, 2);
	assert_int_equal(core_kinds_for(&codes[2], kinds).pmu_type[0], 10);
	struct perf_event_attr attributes = {0};
	event_code_apply(&codes[1], 10, &attributes);
	assert_int_equal(attributes.config, UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
}

// Each digit stands for a function, innermost first.
static void assert_skid(const char *walked, char exact, const char *expected)
{
	enum { SIZE = 0x100 };
	static const uint8_t bytes[SIZE];
	struct space space = {0};
	struct frame frames[8];
	for (uint64_t start = '1' * SIZE; start <= '9' * SIZE; start += SIZE) {
		struct code *code =
		    code_from_generated(&(struct generated_code){.size = SIZE, .name = "", .bytes = bytes});
		space_add(&space, &(struct code_range){start, start + SIZE, start, code});
		code_release(code);
	}
	struct walk walk = {.frames = frames, .count = strlen(walked)};
	for (size_t i = 0; i < walk.count; i++)
		frames[i].address = (uint64_t)walked[i] * SIZE + 9;
	skid_correct(&walk, &space, (uint64_t)exact * SIZE + 5);
	assert_int_equal(walk.count, strlen(expected));
	for (size_t i = 0; i < walk.count; i++)
		assert_int_equal(frames[i].address, (uint64_t)expected[i] * SIZE + (i ? 9 : 5));
	space_clear(&space);
}

TEST(exact_address_undoes_a_call_or_a_return)
{
	assert_skid("321", '3', "321");
	assert_skid("321", '2', "21");
	assert_skid("321", '4', "4321");
}

TEST(rates_pair_events_of_the_same_levels)
{
	static const char *const events[] = {"cycles",       "instructions",    "branch-misses",
	                                     "LLC-loads",    "LLC-load-misses", "instructions:u",
	                                     "cache-misses", "cache-references"};
	static const int denominators[] = {-1, 0, 1, -1, 3, -1, 7, -1};
	struct rate rate;
	for (size_t i = 0; i < COUNT_OF(events); i++)
		assert_int_equal(rate_of(events, COUNT_OF(events), i, &rate) ? (int)rate.denominator : -1,
		                 denominators[i]);
	rate_of(events, COUNT_OF(events), 1, &rate);
	assert_string_equal(rate_format(&rate, 5, 2).text, "2.50");
	rate_of(events, COUNT_OF(events), 6, &rate);
	assert_string_equal(rate_format(&rate, 1, 8).text, "12.50%");
}

TEST(confidence_interval_follows_the_t_distribution)
{
	static const double values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
	struct statistics statistics = statistics_of(values, COUNT_OF(values));
	assert_float_equal(statistics.deviation, 3.02765, 1e-4);
	assert_float_equal(statistics.margin, 2.16585, 1e-3);
}

RUN_TESTS(T(native_names_have_the_makers_codes), T(generic_raw_and_breakpoint_names),
          T(each_kind_of_core_gets_its_own_event), T(exact_address_undoes_a_call_or_a_return),
          T(rates_pair_events_of_the_same_levels), T(confidence_interval_follows_the_t_distribution))
