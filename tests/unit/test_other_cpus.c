// What sonde decides on CPUs that the tests do not have. The linker puts a mock in place of the kernel.
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "pmu/cpus.h"
#include "pmu/events/counter.h"
#include "sampler/sources/perf_ring/perf_ring.h"
#include "tests/unit/unit.h"

enum { P_CORE = PERF_TYPE_RAW, E_CORE = 10, OFFLINE_CPU = 5 };

static enum { INTEL, HYBRID_INTEL, AMD } maker;
static int cpus_opened; // a bit for each

struct core_kinds mock_core_kinds(const char *folder) __asm__("__wrap_core_kinds_in");
cpus_t mock_cpus(const char *file) __asm__("__wrap_cpus_listed_in");
cpus_t real_cpus(const char *file) __asm__("__real_cpus_listed_in");
int mock_open(const struct event_group *group, const struct perf_event_attr *leader, struct event_target target,
              int *descriptors) __asm__("__wrap_event_group_open");
int mock_ioctl(int event, unsigned long request, uint64_t *argument) __asm__("__wrap_ioctl");

int mock_ioctl(int event, unsigned long request, uint64_t *argument)
{
	if (request == PERF_EVENT_IOC_ID)
		*argument = (uint64_t)event;
	return 0;
}

struct core_kinds mock_core_kinds(UNUSED const char *folder)
{
	return maker == HYBRID_INTEL ? (struct core_kinds){2, {E_CORE, P_CORE}} : (struct core_kinds){1};
}

static cpus_t cpus_of(const char *list)
{
	char path[32];
	int file = memfd_create("present", MFD_CLOEXEC);
	dprintf(file, "%s\n", list);
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	cpus_t cpus = real_cpus(path);
	close(file);
	return cpus;
}

cpus_t mock_cpus(UNUSED const char *file)
{
	return cpus_of("0,3-5");
}

// One kind of core lacks branches and the other stalls. IBS takes only cycles, alone and with the kernel.
static int refusal_of(const struct event_group *group, const struct event_code *code, uint64_t kind)
{
	if (code->type != PERF_TYPE_HARDWARE)
		return 0;
	if ((kind == E_CORE && code->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS) ||
	    (kind == P_CORE && code->config == PERF_COUNT_HW_STALLED_CYCLES_BACKEND) ||
	    code->config == PERF_COUNT_HW_BUS_CYCLES)
		return ENOENT;
	if (maker != AMD || !code->precise_level)
		return 0;
	if (code->precise_level > 2)
		return EOPNOTSUPP;
	return code->config != PERF_COUNT_HW_CPU_CYCLES || code->excludes_kernel || group->count > 1 ? EINVAL : 0;
}

int mock_open(const struct event_group *group, UNUSED const struct perf_event_attr *leader,
              struct event_target target, int *descriptors)
{
	if (target.tid < 0 && target.cpu == OFFLINE_CPU)
		return ENODEV;
	for (size_t i = 0; i < group->count; i++) {
		int refusal = refusal_of(group, &group->codes[i], group->kinds.pmu_type[target.kind]);
		if (refusal)
			return refusal;
	}
	cpus_opened |= target.cpu < 0 ? 0 : 1 << target.cpu;
	for (size_t i = 0; i < group->count; i++)
		descriptors[i] = memfd_create("event", MFD_CLOEXEC);
	return ftruncate(descriptors[0], getpagesize());
}

static struct sampled_events plan;

// Against the plan's description, or its error.
static void assert_plan_ends(const char *names, const char *ending)
{
	events_t events = {0};
	struct error error;
	assert_true(events_parse(names, &events, &error));
	bool works =
	    sampling_plan(events.items, events.count, &(struct sampling_wish){.frequency = 100}, &plan, &error);
	char *text = works ? sampling_describe(&plan) : must_strdup(error.text);
	assert_string_equal(text + saturating_sub(strlen(text), strlen(ending)), ending);
	free(text);
	array_free(&events);
}

TEST(amd_gives_up_precision_for_a_group)
{
	maker = AMD;
	assert_plan_ends("cycles", "at precise level 2");
	assert_plan_ends("cycles,instructions", "at precise level 0");
	assert_plan_ends("cycles:pp,instructions", "leave out the :p");
}

TEST(event_counts_on_the_kinds_of_core_that_have_it)
{
	maker = HYBRID_INTEL;
	assert_plan_ends("page-faults,cycles", "on each kind of core");
	assert_plan_ends("cycles,branches,page-faults", "on one kind of core only");
	assert_int_equal(plan.group.kinds.pmu_type[0], P_CORE);
	assert_int_equal(counter_for(&plan.list[0]).group.kinds.count, 2);
	assert_int_equal(counter_for(&plan.list[1]).group.kinds.count, 1);
	assert_plan_ends("stalled-cycles-backend", "on one kind of core only");
	assert_int_equal(plan.group.kinds.pmu_type[0], E_CORE);
	assert_plan_ends("branches,stalled-cycles-backend", "no kind of core has all of these events; name fewer");
	assert_plan_ends("bus-cycles", "the nearest that works is 'cycles'");
}

TEST(ring_is_precise_only_if_asked)
{
	maker = INTEL;
	assert_plan_ends("cycles", "at precise level 3");
	assert_int_equal(sampling_group_for_ring(&plan).codes[0].precise_level, 0);
	assert_plan_ends("cycles:pp", "at precise level 2");
	assert_int_equal(sampling_group_for_ring(&plan).codes[0].precise_level, 2);
}

static size_t stack_kept(uint64_t precise_level, uint16_t mode)
{
	struct {
		struct perf_event_header header;
		uint64_t pc, thread, time, ids[2], chain_length, abi, registers[REGISTER_COUNT], room, stack[4], size;
	} sample = {
	    {PERF_RECORD_SAMPLE, mode, sizeof sample}, .abi = PERF_SAMPLE_REGS_ABI_64, .room = 32, .size = 24};
	struct event_group group = {.count = 1, .period = 7, .codes = {{.precise_level = precise_level}}};
	struct ring_record *record = ring_record_decode((struct ring_position){(uint8_t *)&sample, 4096}, &group);
	size_t size = record->sample.stack_size;
	free(record);
	return size;
}

TEST(early_pc_is_not_unwound_over_a_later_stack)
{
	assert_int_equal(stack_kept(0, PERF_RECORD_MISC_USER), 24);
	assert_int_equal(stack_kept(2, PERF_RECORD_MISC_KERNEL), 24);
	assert_int_equal(stack_kept(1, PERF_RECORD_MISC_USER), ring_precise_pc_is_early ? 0 : 24);
}

TEST(only_cpus_that_are_present_get_a_buffer)
{
	int failure;
	cpus_opened = 0;
	struct buffers *buffers = buffers_open(&nothing_counted, 0, &failure);
	assert_int_equal(cpus_opened, 1 << 0 | 1 << 3 | 1 << 4 | 1 << 5);
	assert_int_equal(buffers_cpu_count(buffers), 6);
	assert_true(buffers_event_of(buffers, 2) < 0 && buffers_event_of(buffers, 3) >= 0);
	buffers_close(buffers);

	cpus_t without_list = cpus_of("");
	assert_int_equal(without_list.count, get_nprocs_conf());
	array_free(&without_list);
}

TEST(offline_cpu_does_not_stop_sampling_the_machine)
{
	struct event_group clock = ring_clock(MILLISECOND, true);
	struct ring *ring = ring_create(&clock, false, 0);
	assert_int_equal(ring_follow_cpus(ring, NULL), 0);
	ring_free(ring);
}

RUN_TESTS(T(amd_gives_up_precision_for_a_group), T(event_counts_on_the_kinds_of_core_that_have_it),
          T(ring_is_precise_only_if_asked), T(early_pc_is_not_unwound_over_a_later_stack),
          T(only_cpus_that_are_present_get_a_buffer), T(offline_cpu_does_not_stop_sampling_the_machine))
