// `sonde stack`: takes a snapshot into a log in memory, and reads that as a profile.
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system/proc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/common/child.h"
#include "cli/common/target.h"
#include "cli/stack/listing.h"
#include "pmu/privileges.h"

enum { OPTION_JSON = 256 };

static const char usage[] = "Usage: sonde stack -p PID [OPTIONS]\n"
                            "       sonde stack CORE [OPTIONS]\n"
                            "\n"
                            "Shows every thread's stack, what it waits on and who holds that: of a running\n"
                            "process, which is neither stopped nor signalled, or from a core file. A crash or\n"
                            "a deadlock comes first. Waits are followed into other processes. Threads with\n"
                            "the same stack and wait are shown once.\n"
                            "\n"
                            "  -p, --pid PID   the running process\n"
                            "      --json      print each thread as JSON\n";

struct request {
	int pid;
	const char *core_path;
	bool wants_json;
};

static bool parse(int count, char **values, struct request *request)
{
	static const struct option options[] = {
	    {"pid", required_argument, NULL, 'p'},
	    {"json", no_argument, NULL, OPTION_JSON},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, ":p:h", options, usage};
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;) {
		if (option == ARGUMENT_WRONG || (option == 'p' && !arguments_pid(&request->pid)))
			return false;
		request->wants_json |= option == OPTION_JSON;
	}
	const char *path = request->core_path = optind < count ? values[optind] : NULL;
	if (!path && !request->pid)
		return complain("name a process or a core file, as in 'sonde stack -p PID' or 'sonde stack CORE'");
	if (path && request->pid)
		return complain("both -p and '%s' were given; name either a process or a core file", path);
	if (count - optind > 1)
		return complain("'%s' is one file too many; name only the core, which says where its program is",
		                values[optind + 1]);
	if (path && text_to_number(path, &(uint64_t){0}) && access(path, F_OK))
		return complain("there is no file '%s'; for a running process, use 'sonde stack -p %s'", path, path);
	return true;
}

static bool may_read(int pid)
{
	struct task_status status;
	if (!is_process(pid))
		return false;
	read_task_status(pid, 0, &status);
	if (status.is_kernel_thread)
		return complain("%d is a thread of the kernel's; as root, /proc/%d/stack shows its stack", pid, pid);
	if (status.is_exiting && status.threads <= 1)
		return complain("process %d has ended, and has no stack left; its parent has yet to wait for it", pid);
	const char *obstacle = blocked_stacks_obstacle(living_thread(pid));
	if (obstacle && process_status_number(pid, "\nUid:") != getuid() && !has_capability(CAP_SYS_PTRACE))
		obstacle = "it is another user's; run sonde as that user, or with CAP_SYS_PTRACE, as by sudo";
	return !obstacle || complain("cannot read process %d: %s", pid, obstacle);
}

static volatile sig_atomic_t is_impatient;

static void note_impatience(UNUSED int signal)
{
	is_impatient = true;
}

static bool keeps_waiting(const char *path, uint64_t waited)
{
	static uint64_t next_word = SECOND;
	if (waited >= next_word) {
		sigaction(SIGINT, &(struct sigaction){.sa_handler = note_impatience, .sa_flags = (int)SA_RESETHAND},
		          NULL);
		say("reading the symbols of %s (%.0f s so far); Ctrl-C goes on without them", text_file_name(path),
		    (double)waited / SECOND);
		next_word = 2 * waited + SECOND;
	}
	return !is_impatient;
}

static struct profile *take(struct snapshot *snapshot, int pid, struct core *core)
{
	struct error error;
	char path[48];
	int log = memfd_create("snapshot", MFD_CLOEXEC);
	if (log < 0) {
		say("cannot make a file in memory: %s; check ulimit -n", strerror(errno));
		return NULL;
	}
	// Its default is a minute and a half for each file that a silent server is asked for.
	setenv("DEBUGINFOD_TIMEOUT", "10", false);
	// The thread that reads debug information would grow an arena of its own, a page at a time.
	mallopt(M_ARENA_MAX, 1);
	signal(SIGXFSZ, SIG_IGN);
	raise_descriptor_limit();
	*snapshot = (struct snapshot){output_to_descriptor(log, &error), keeps_waiting};
	if (snapshot->output && core)
		snapshot_of_core(snapshot, core);
	else if (snapshot->output)
		snapshot_of_process(snapshot, pid);
	if (snapshot->has_changed_program)
		fail(&error, "process %d started another program as it was being read; try again", pid);
	else if (snapshot->failure)
		fail(&error, "cannot write a file in memory: %s; check ulimit -f", strerror(snapshot->failure));
	snprintf(path, sizeof path, "/proc/self/fd/%d", log);
	bool is_taken = snapshot->output && !snapshot->failure && !snapshot->has_changed_program;
	struct profile *profile = is_taken ? profile_read(path, &(struct reading){0}, &error) : NULL;
	close(log);
	if (!profile)
		say("%s", error.text);
	return profile;
}

static int show(const struct request *request, const struct core *core, const struct snapshot *snapshot,
                struct profile *profile)
{
	uint32_t pid = core ? core->pid : (uint32_t)request->pid;
	struct listing listing = {profile, pid, listing_process_name(profile, pid),
	                          profile_text(profile, request->core_path),
	                          core && core->signal.number ? &core->signal : NULL};
	listing_fill(&listing, snapshot);
	bool has_threads = listing.threads.count > listing.outside_count;
	if (has_threads)
		(request->wants_json ? print_listing_as_json : print_listing)(&listing, stdout);
	else
		say("process %u ended before it could be read; record it from its start with 'sonde record'",
		    listing.pid);
	listing_free(&listing);
	return has_threads ? result_close(stdout, NULL) : EXIT_ERROR;
}

int command_stack(int count, char **values)
{
	struct request request = {0};
	struct snapshot snapshot = {0};
	struct error error;
	if (!parse(count, values, &request) || (request.pid && !may_read(request.pid)))
		return EXIT_ERROR;
	struct core *core = request.core_path ? core_open(request.core_path, &error) : NULL;
	if (request.core_path && !core) {
		say("cannot read '%s': %s", request.core_path, error.text);
		return EXIT_ERROR;
	}
	struct profile *profile = take(&snapshot, request.pid, core);
	int status = profile ? show(&request, core, &snapshot, profile) : EXIT_ERROR;
	if (profile)
		profile_free(profile);
	snapshot_free(&snapshot);
	if (core)
		core_close(core);
	return status;
}
