// thread_ring SCENARIO [WORD]...: keeps busy until the kernel samples it into a buffer of the collector's, and
// then does what such a buffer cannot serve, or could get wrong. Exits with 77 where sonde has no use for one.
// With -DWORK=name it is a library with that function.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sonde.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

#ifdef WORK
void WORK(void)
{
	burn(0.01);
}
#else
static char **words;

static bool has_cheap_timers(void)
{
	struct perf_event_attr clock = {PERF_TYPE_SOFTWARE,      sizeof clock,  PERF_COUNT_SW_TASK_CLOCK,
	                                .sample_period = 100000, .disabled = 1, .exclude_kernel = 1};
	int event = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0), cheap = 0;
	for (int i = 0; i < 100; i++) {
		double start = wall_seconds();
		ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
		ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
		cheap += wall_seconds() - start < 4e-6;
		spin(100000);
	}
	close(event);
	return cheap > 25;
}

static bool maps_perf_event(int pid)
{
	char line[512];
	bool found = false;
	snprintf(line, sizeof line, "/proc/%d/maps", pid);
	FILE *maps = fopen(line, "r");
	CHECK(maps);
	while (fgets(line, sizeof line, maps))
		found |= strstr(line, "[perf_event]") != NULL;
	fclose(maps);
	return found;
}

static bool has_ring(void)
{
	return maps_perf_event(getppid()) && !maps_perf_event(getpid());
}

NOINLINE static void wait_for_ring(void)
{
	while (!has_ring()) {
		CHECK(cpu_seconds() < 10);
		burn(0.01);
	}
}

NOINLINE static void work(double seconds)
{
	burn(seconds);
}

NOINLINE static void read_zeros(int zeros)
{
	static char block[1 << 20];
	for (double end = cpu_seconds() + 0.0093; cpu_seconds() < end;)
		CHECK(read(zeros, block, sizeof block) == sizeof block);
}

static void enters_kernel(void)
{
	int zeros = open("/dev/zero", O_RDONLY);
	for (int i = 0; i < 100; i++) {
		work(0.0047);
		read_zeros(zeros);
	}
}

NOINLINE static void descend(int pages)
{
	volatile char page[4096];
	page[0] = 0;
	pages ? descend(pages - 1 + page[0]) : work(0.3);
	NO_TAIL_CALL();
}

static void goes_deep(void)
{
	descend(50);
	CHECK(!has_ring());
	wait_for_ring();
}

static void work_in_handler(int signal)
{
	(void)signal;
	work(0.3);
	NO_TAIL_CALL();
}

static void changes_stack(void)
{
	static char stack[128 << 10];
	CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK},
	                NULL) == 0);
	CHECK(raise(SIGUSR1) == 0);
}

static void stops_collector(void)
{
	kill(getppid(), SIGSTOP);
	work(0.4);
	kill(getppid(), SIGCONT);
}

static void call_library(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	CHECK(library);
	((void (*)(void))dlsym(library, name))();
	dlclose(library);
}

NOINLINE static void call_first(void)
{
	call_library(words[0], "first_work");
	NO_TAIL_CALL();
}

NOINLINE static void call_second(void)
{
	call_library(words[1], "other_work");
	NO_TAIL_CALL();
}

static void swaps_libraries(void)
{
	for (int i = 0; i < 20; i++) {
		call_first();
		call_second();
	}
}

static void has_regions(void)
{
	for (int i = 0; i < 2; i++) {
		struct sonde_region region = sonde_region_begin("inside");
		work(0.1);
		sonde_region_end(region);
	}
}

NOINLINE static void left_out(void)
{
	burn(0.2);
}

static void pauses(void)
{
	sonde_pause();
	left_out();
	sonde_resume();
	work(0.2);
}

static void command(const char *line)
{
	FILE *fifo = fopen(words[0], "w");
	CHECK(fifo && fputs(line, fifo) >= 0 && fclose(fifo) == 0);
	nap(0.3);
}

static void is_paused(void)
{
	command("pause\n");
	left_out();
	command("resume\n");
	work(0.2);
}

static void executes(void)
{
	work(0.2);
	execv(words[0], words);
}

static void is_killed(void)
{
	work(0.2);
	kill(getpid(), SIGKILL);
}

int main(int count, char **arguments)
{
#define SCENARIO(name) \
	if (strcmp(arguments[1], #name) == 0) \
	name()
	CHECK(count > 1);
	words = arguments + 2;
	if (strcmp(arguments[1], "probe") == 0)
		return has_cheap_timers() ? 77 : 0;
	wait_for_ring();
	SCENARIO(enters_kernel);
	SCENARIO(goes_deep);
	SCENARIO(changes_stack);
	SCENARIO(stops_collector);
	SCENARIO(swaps_libraries);
	SCENARIO(has_regions);
	SCENARIO(pauses);
	SCENARIO(is_paused);
	SCENARIO(executes);
	SCENARIO(is_killed);
	return 0;
}
#endif
