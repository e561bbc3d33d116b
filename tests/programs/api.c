// Uses sonde.h. Each scenario prints what it expects to find in the log.
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sonde.h>

#include "scenarios.h"

#define SPENDS(name) \
	NOINLINE static void name(double seconds) \
	{ \
		burn(seconds); \
	}
SPENDS(left_out)
SPENDS(kept)
SPENDS(outer_work)
SPENDS(inner_work)

static void start(const char *usual)
{
	if (sonde_start(getenv("OPTIONS") ? getenv("OPTIONS") : usual))
		printf("%s\n", sonde_error()), exit(3);
}

static void starts_pauses_and_stops(void)
{
	left_out(0.1);
	start(NULL);
	kept(0.2);
	sonde_pause();
	left_out(0.1);
	nap(0.2);
	sonde_resume();
	kept(0.2);
	CHECK(sonde_stop() == 0);
	left_out(0.1);
}

static void pauses_often(void)
{
	unsigned seed = 1;
	for (int i = 0; i < 1500; i++) {
		sonde_resume();
		for (double end = cpu_seconds() + 0.0002; cpu_seconds() < end;)
			kept(0);
		sonde_pause();
		// Even rounds would at times fall into step with the samples.
		left_out(rand_r(&seed) % 600 * 1e-6);
	}
}

static void resumes_for_a_child(void)
{
	for (int is_kept = 0; is_kept < 2; is_kept++) {
		if (is_kept)
			sonde_resume();
		pid_t child = fork();
		if (!child)
			(is_kept ? kept : left_out)(0.2), _exit(0);
		CHECK(status_of(child) == 0);
	}
}

static void *work_in_regions(void *name)
{
	for (int i = 0; i < 10; i++) {
		struct sonde_region outer = sonde_region_begin(name);
		outer_work(0.01);
		struct sonde_region inner = sonde_region_begin("inner");
		inner_work(0.02);
		nap(0.01);
		sonde_region_end(inner);
		sonde_region_end(outer);
	}
	return NULL;
}

static void has_regions(void)
{
	pthread_t thread;
	struct sonde_region ignored = sonde_region_begin("set-up");
	sonde_region_end(ignored);
	start("");
	CHECK(pthread_create(&thread, NULL, work_in_regions, "other \x1b<thread>") == 0);
	work_in_regions("main");
	pthread_join(thread, NULL);
	kept(0.1);
	for (int i = 0; i < 100000; i++)
		sonde_region_end(sonde_region_begin("brief"));
}

static void faults_in_a_region(void)
{
	enum { PAGES = 20000 };
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
	double start = cpu_seconds();
	struct sonde_region region = sonde_region_begin("touch");
	for (size_t i = 0; i < PAGES; i++)
		memory[i * page] = 1;
	sonde_region_end(region);
	printf("used %f\n", cpu_seconds() - start);
	kept(0.05);
}

static void has_too_many_regions(void)
{
	struct sonde_region outermost = sonde_region_begin("deep");
	for (int i = 0; i < 100; i++)
		sonde_region_begin("deep");
	// The inner ones are never ended by name, so only a sample brings them into the log.
	inner_work(0.1);
	sonde_region_end(outermost);
	for (int i = 0; i < 5000; i++) {
		char name[300];
		snprintf(name, sizeof name, "%-250d", i);
		sonde_region_end(sonde_region_begin(name));
	}
	kept(0.05);
}

static int entries_of(const char *path)
{
	int count = 0;
	DIR *folder = opendir(path);
	while (folder && readdir(folder))
		count++;
	CHECK(folder && closedir(folder) == 0);
	return count;
}

static int lines_of(const char *path)
{
	int count = 0;
	FILE *file = fopen(path, "r");
	for (int character; file && (character = getc(file)) != EOF;)
		count += character == '\n';
	if (file)
		fclose(file);
	return count;
}

static void *work_until_told(void *is_told)
{
	while (!*(_Atomic int *)is_told)
		inner_work(0.001), nap(0.002);
	return NULL;
}

static void starts_many_times(void)
{
	static _Atomic int is_told;
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, work_until_told, &is_told) == 0);
	for (int round = 0; round <= 60; round++) {
		start(round % 2 ? "sample-real,output=odd.mlpd" : "alloc,output=even.sonde");
		struct sonde_region region = sonde_region_begin(round == 60 ? "last" : "earlier");
		(round == 60 ? kept : left_out)(round == 60 ? 0.2 : 0.003);
		sonde_region_end(region);
		CHECK(sonde_stop() == 0);
		if (round == 20 || round == 60)
			printf("descriptors%d %d\nthreads%d %d\nmappings%d %d\ntimers%d %d\nheap%d %zu\n", round,
			       entries_of("/proc/self/fd"), round, entries_of("/proc/self/task"), round,
			       lines_of("/proc/self/maps"), round, lines_of("/proc/self/timers"), round,
			       mallinfo2().uordblks);
	}
	is_told = 1;
	pthread_join(thread, NULL);
}

static void forks_and_starts_again(void)
{
	start("output=parent.sonde");
	pid_t child = fork();
	if (!child) {
		CHECK(!sonde_is_profiling());
		start("output=parent.sonde");
		inner_work(0.2);
		exit(0);
	}
	outer_work(0.2);
	CHECK(status_of(child) == 0);
}

static void refuses_what_is_wrong(void)
{
	struct {
		struct sonde_options known;
		uint64_t newer;
	} options = {{sizeof options, "sample=50", "a,b.sonde", 2000, 1}, 1};
	CHECK(sonde_stop() == -1 && strstr(sonde_error(), "no profile"));
	CHECK(sonde_start("sampel=10") == -1 && strstr(sonde_error(), "'sample'"));
	CHECK(sonde_start("output=/nowhere/x") == -1 && strstr(sonde_error(), "/nowhere/x"));
	CHECK(sonde_start_with(&(struct sonde_options){0}) == -1 && strstr(sonde_error(), "size"));
	CHECK(sonde_start_with(&options.known) == -1 && strstr(sonde_error(), "newer"));
	CHECK(sonde_counter_register(&(struct sonde_counter){sizeof(struct sonde_counter), "x"}) == -1);
	options.newer = 0;
	CHECK(sonde_start_with(&options.known) == 0);
	CHECK(sonde_start(NULL) == -1 && strstr(sonde_error(), "already"));
	left_out(0.1);
	sonde_resume();
	kept(0.1);
	CHECK(sonde_stop() == 0);
	// An older caller's struct ends before the output.
	options.known.size = offsetof(struct sonde_options, output);
	CHECK(sonde_start_with(&options.known) == 0 && sonde_stop() == 0 && access("profile.sonde", F_OK) == 0);
}

static void read_ratio(void *context, void *value)
{
	*(double *)value = *(int *)context / 4.0;
}

static void has_counters(void)
{
	static int requests = -1;
	static uint64_t heap = 5000000000;
	static int64_t waited = 1500;
	static const char *state = "warm";
	const size_t size = sizeof(struct sonde_counter);
	const struct sonde_counter counters[] = {
	    {size, "requests", SONDE_INT, .section_name = "Server", .unit = SONDE_COUNT, .address = &requests},
	    {size, "heap", SONDE_ULONG, SONDE_SECTION_GC, .unit = SONDE_BYTES, .address = &heap},
	    {size, "ratio", SONDE_DOUBLE, .section_name = "Server", .read = read_ratio, .context = &requests},
	    {size, "waited", SONDE_INTERVAL, .address = &waited},
	    {size, "state", SONDE_STRING, .address = &state},
	    {size, "hidden", SONDE_INT, SONDE_SECTION_JIT, .address = &requests},
	};
	sonde_counters_enable(SONDE_ALL_SECTIONS & ~SONDE_SECTION_JIT);
	int first = sonde_counter_register(&counters[0]);
	start("");
	for (size_t i = 1; i < sizeof counters / sizeof *counters; i++)
		CHECK(sonde_counter_register(&counters[i]) > 0);
	for (; requests < 50; requests++)
		nap(0.01);
	sonde_counters_dump(SONDE_ALL_SECTIONS, stdout);
	sonde_counter_unregister(first);
	requests = 100;
	sonde_counters_dump(SONDE_SECTION_GC, stdout);
	CHECK(sonde_stop() == 0);
}

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;

static void read_under_lock(void *context, void *value)
{
	pthread_mutex_lock(&programs_lock);
	*(int *)value = **(int **)context;
	pthread_mutex_unlock(&programs_lock);
}

static int seven = 7, *to_seven = &seven;

static void register_seven(void)
{
	start("");
	CHECK(sonde_counter_register(&(struct sonde_counter){sizeof(struct sonde_counter), "locked",
	                                                     .read = read_under_lock, .context = &to_seven}) > 0);
}

static void forks_and_exits_with_a_lock_held(void)
{
	pthread_mutex_lock(&programs_lock);
	register_seven();
	nap(0.05);
	pid_t child = fork();
	if (!child)
		exit(0);
	CHECK(status_of(child) == 0);
}

static void *finish_later(void *unused)
{
	kept(0.1);
	printf("finished");
	return unused;
}

static void ends_with_its_last_thread(void)
{
	pthread_t thread;
	register_seven();
	CHECK(pthread_create(&thread, NULL, finish_later, NULL) == 0);
	pthread_exit(NULL);
}

static void count_event(void *counts, const struct sonde_event *event)
{
	((int *)counts)[event->type]++;
}

static void tells_listeners(void)
{
	int first[SONDE_EVENT_TYPE_COUNT] = {0}, second[SONDE_EVENT_TYPE_COUNT] = {0}, evaluated = 0;
	SONDE_NOTIFY(SONDE_TO_NATIVE, .method = (uint64_t)++evaluated);
	CHECK(!evaluated && !sonde_wanted_events);
	int id = sonde_listen(SONDE_EVENT_BIT(SONDE_TO_NATIVE), count_event, first);
	CHECK(id > 0 && !sonde_wants(SONDE_TO_MANAGED) && sonde_listen(UINT64_MAX, count_event, second) > 0);
	for (int round = 0; round < 2; round++) {
		for (int type = 0; type < SONDE_EVENT_TYPE_COUNT; type++) {
			struct sonde_event event = sonde_event_of(type);
			sonde_notify(&event);
		}
		sonde_unlisten(id);
		// A profile must bear events without their fields, too.
		if (!round)
			start("legacy,alloc,calls,jit");
	}
	for (int type = 0; type < SONDE_EVENT_TYPE_COUNT; type++)
		CHECK(first[type] == (type == SONDE_TO_NATIVE) && second[type] == 2 + (type == SONDE_PROFILE_STARTED));
	sonde_stop();
	CHECK(second[SONDE_PROFILE_STOPPING] == 3);
}

// Its methods have no code, so each gets a byte to stand for it.
static void is_an_interpreter(void)
{
	static const char methods[2];
	static const char *const names[] = {"Script.Main", "Script.Make"};
	const uint64_t stack[] = {(uintptr_t)&methods[1], (uintptr_t)&methods[0]};
	start(NULL);
	SONDE_NOTIFY(SONDE_MODULE_LOADED, .id = 1, .name = "script");
	SONDE_NOTIFY(SONDE_CLASS_LOADED, .id = 2, .parent = 1, .name = "Point");
	for (int i = 0; i < 2; i++)
		SONDE_NOTIFY(SONDE_CODE_LOADED, .code = &(struct sonde_code){sizeof(struct sonde_code), &methods[i], 1,
		                                                             names[i], (uintptr_t)&methods[i]});
	SONDE_NOTIFY(SONDE_METHOD_ENTERED, .method = stack[1]);
	for (uint64_t i = 1; i <= 100; i++) {
		SONDE_NOTIFY(SONDE_METHOD_ENTERED, .method = stack[0]);
		SONDE_NOTIFY(SONDE_ALLOCATION, .object = 32 * i, .id = 2, .amount = 32, .list = stack, .count = 2);
		SONDE_NOTIFY(SONDE_SAMPLE, .list = stack, .count = 2, .amount = 3000000);
		SONDE_NOTIFY(SONDE_METHOD_LEFT, .method = stack[0]);
	}
	static const uint16_t phases[] = {SONDE_GC_STOPPING_WORLD, SONDE_GC_WORLD_STOPPED,  SONDE_GC_BEGAN,
	                                  SONDE_GC_ENDED,          SONDE_GC_STARTING_WORLD, SONDE_GC_WORLD_STARTED};
	for (size_t i = 0; i < sizeof phases / sizeof *phases; i++)
		SONDE_NOTIFY(SONDE_GC_PHASE, .kind = phases[i]);
	SONDE_NOTIFY(SONDE_HEAP_RESIZED, .amount = 1 << 20);
	SONDE_NOTIFY(SONDE_METHOD_LEFT, .method = stack[1]);
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {
	    SCENARIO(starts_pauses_and_stops),
	    SCENARIO(pauses_often),
	    SCENARIO(resumes_for_a_child),
	    SCENARIO(has_regions),
	    SCENARIO(faults_in_a_region),
	    SCENARIO(has_too_many_regions),
	    SCENARIO(starts_many_times),
	    SCENARIO(forks_and_starts_again),
	    SCENARIO(refuses_what_is_wrong),
	    SCENARIO(has_counters),
	    SCENARIO(forks_and_exits_with_a_lock_held),
	    SCENARIO(ends_with_its_last_thread),
	    SCENARIO(tells_listeners),
	    SCENARIO(is_an_interpreter),
	    {0},
	};
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
