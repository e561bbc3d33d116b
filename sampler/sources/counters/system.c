// The counters that the kernel has for any program.
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "sampler/collector_state.h"

static void read_numbers(const char *text, uint64_t *numbers, size_t count)
{
	for (char *end = (char *)text; count--;)
		*numbers++ = strtoull(end, &end, 10);
}

static void report_ticks(struct counter_sink *sink, const char *category, const char *name, uint64_t ticks,
                         long processors)
{
	counter_report(sink, category, name, COUNTER_TIME_SHARE, UNIT_PERCENTAGE,
	               (double)ticks * SECOND / (double)(sysconf(_SC_CLK_TCK) * processors));
}

struct process_sums {
	uint64_t threads, virtual_bytes, resident_pages, private_pages;
};

static void add_process(struct counters *counters, struct process *process, struct process_sums *sums)
{
	// Counted from the field after the state.
	enum { USER = 10, SYSTEM, THREADS = 16, VIRTUAL = 19, FIELDS };
	char text[1024];
	uint64_t fields[FIELDS], pages[3];
	const char *after_name =
	    read_small_file(text, sizeof text, "/proc/%d/stat", process->pid) ? strrchr(text, ')') : NULL;
	if (!after_name || strlen(after_name) < strlen(") R "))
		return;
	read_numbers(after_name + strlen(") R "), fields, FIELDS);
	for (int i = 0; i < 2; i++) {
		counters->cpu_ticks[i] += excess(fields[USER + i], process->counted_ticks[i]);
		process->counted_ticks[i] = fields[USER + i];
	}
	read_small_file(text, sizeof text, "/proc/%d/statm", process->pid);
	read_numbers(text, pages, COUNT_OF(pages));
	sums->threads += excess(fields[THREADS], process->collector->in_process);
	sums->virtual_bytes += fields[VIRTUAL];
	sums->resident_pages += pages[1];
	sums->private_pages += excess(pages[1], pages[2]);
}

static void read_processes(struct counters *counters)
{
	struct counter_sink *sink = &counters->sink;
	struct process_sums sums = {0};
	double page = (double)sysconf(_SC_PAGESIZE);
	array_each (process, &counters->collector->processes)
		add_process(counters, *process, &sums);
	if (!sums.virtual_bytes)
		return;
	report_ticks(sink, "Process", "% User Time", counters->cpu_ticks[0], 1);
	report_ticks(sink, "Process", "% Privileged Time", counters->cpu_ticks[1], 1);
	report_ticks(sink, "Process", "% Processor Time", counters->cpu_ticks[0] + counters->cpu_ticks[1], 1);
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
	report_ticks(sink, "Processor", "% User Time", user, processors);
	report_ticks(sink, "Processor", "% Privileged Time", kernel, processors);
	report_ticks(sink, "Processor", "% Interrupt Time", ticks[INTERRUPT], processors);
	report_ticks(sink, "Processor", "% DPC Time", ticks[SOFT_INTERRUPT], processors);
	report_ticks(sink, "Processor", "% Processor Time", user + kernel, processors);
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
	read_network(&counters->sink, counters->collector->root_pid);
}
