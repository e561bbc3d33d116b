// The counters that the kernel has for any program.
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/sources/counters/counters.h"

static void read_numbers(const char *text, uint64_t *numbers, size_t count)
{
	for (char *end = (char *)text; count--;)
		*numbers++ = strtoull(end, &end, 10);
}

static void report_ticks(struct counter_sink *sink, const char *name, uint64_t ticks, long processors)
{
	counter_report(sink, "Processor", name, COUNTER_TIME_SHARE, UNIT_PERCENTAGE,
	               (double)ticks * SECOND / (double)(sysconf(_SC_CLK_TCK) * processors));
}

struct process_sums {
	uint64_t threads, virtual_bytes, resident_pages, private_pages;
};

static void add_process(struct counters *counters, struct process *process, struct process_sums *sums)
{
	char text[256];
	uint64_t pages[3];
	struct task_status status;
	struct cpu_times *counted = process->of_source[counters->source.slot];
	if (!read_task_status(process->pid, 0, &status))
		return;
	counters->cpu_times.user += saturating_sub(status.user_time, counted->user);
	counters->cpu_times.system += saturating_sub(status.system_time, counted->system);
	*counted = (struct cpu_times){status.user_time, status.system_time};
	read_small_file(text, sizeof text, "/proc/%d/statm", process->pid);
	read_numbers(text, pages, COUNT_OF(pages));
	sums->threads += saturating_sub(status.threads, process->collector->setup.in_process);
	sums->virtual_bytes += status.virtual_bytes;
	sums->resident_pages += pages[1];
	sums->private_pages += saturating_sub(pages[1], pages[2]);
}

static void read_processes(struct counters *counters)
{
	struct counter_sink *sink = &counters->sink;
	struct process_sums sums = {0};
	double page = (double)sysconf(_SC_PAGESIZE);
	array_each (process, &counters->source.collector->processes)
		add_process(counters, *process, &sums);
	if (!sums.virtual_bytes)
		return;
	double user = (double)counters->cpu_times.user, system = (double)counters->cpu_times.system;
	counter_report(sink, "Process", "% User Time", COUNTER_TIME_SHARE, UNIT_PERCENTAGE, user);
	counter_report(sink, "Process", "% Privileged Time", COUNTER_TIME_SHARE, UNIT_PERCENTAGE, system);
	counter_report(sink, "Process", "% Processor Time", COUNTER_TIME_SHARE, UNIT_PERCENTAGE, user + system);
	counter_report(sink, "Process", "Thread Count", COUNTER_PLAIN, UNIT_COUNT, (double)sums.threads);
	counter_report(sink, "Process", "Virtual Bytes", COUNTER_PLAIN, UNIT_BYTES, (double)sums.virtual_bytes);
	counter_report(sink, "Process", "Working Set", COUNTER_PLAIN, UNIT_BYTES,
	               (double)sums.resident_pages * page);
	counter_report(sink, "Process", "Private Bytes", COUNTER_PLAIN, UNIT_BYTES,
	               (double)sums.private_pages * page);
}

static void read_processors(struct counter_sink *sink)
{
	enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, INTERRUPT, SOFT_INTERRUPT, FIELDS };
	char text[256];
	uint64_t ticks[FIELDS];
	long processors = sysconf(_SC_NPROCESSORS_ONLN);
	if (!read_small_file(text, sizeof text, "/proc/stat") || strlen(text) < strlen("cpu"))
		return;
	read_numbers(text + strlen("cpu"), ticks, FIELDS);
	uint64_t user = ticks[USER] + ticks[NICE],
	         kernel = ticks[SYSTEM] + ticks[INTERRUPT] + ticks[SOFT_INTERRUPT];
	report_ticks(sink, "% User Time", user, processors);
	report_ticks(sink, "% Privileged Time", kernel, processors);
	report_ticks(sink, "% Interrupt Time", ticks[INTERRUPT], processors);
	report_ticks(sink, "% DPC Time", ticks[SOFT_INTERRUPT], processors);
	report_ticks(sink, "% Processor Time", user + kernel, processors);
}

static void read_network(struct counter_sink *sink, int pid)
{
	enum { RECEIVED = 0, SENT = 8, FIELDS, MOST_INTERFACES = 32 };
	char line[512];
	snprintf(line, sizeof line, "/proc/%d/net/dev", pid);
	FILE *file = fopen(line, "re");
	for (int count = 0; file && count < MOST_INTERFACES && fgets(line, sizeof line, file);) {
		char *colon = strchr(line, ':'), category[64];
		uint64_t bytes[FIELDS] = {0};
		if (colon)
			read_numbers(colon + 1, bytes, FIELDS);
		if (!bytes[RECEIVED] && !bytes[SENT] && !strstr(line, " lo:"))
			continue;
		count++;
		const char *name = line + strspn(line, " ");
		snprintf(category, sizeof category, "Network Interface (%.*s)", (int)strcspn(name, ":"), name);
		counter_report(sink, category, "Bytes Received/sec", COUNTER_RATE, UNIT_BYTES, (double)bytes[RECEIVED]);
		counter_report(sink, category, "Bytes Sent/sec", COUNTER_RATE, UNIT_BYTES, (double)bytes[SENT]);
		counter_report(sink, category, "Bytes Total/sec", COUNTER_RATE, UNIT_BYTES,
		               (double)(bytes[RECEIVED] + bytes[SENT]));
	}
	if (file)
		fclose(file);
}

void counters_read_system(struct counters *counters)
{
	read_processes(counters);
	read_processors(&counters->sink);
	read_network(&counters->sink, counters->source.collector->setup.pid);
}
