// Reports libraries as they come and go. The collector cannot be left to look, since a brief process, or a
// library and even its file, may be gone by then.
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

#include "base/raw_syscall.h"
#include "sampler/agent/state.h"
#include "unwind/fingerprint.h"

// The collector finds any further modules in /proc.
enum { MOST_MODULES = 4096, BATCH = 16 };

struct module {
	uint64_t start, end, fingerprint;
	bool is_present;
};

// Guarded by the loader's lock, and inherited by a forked child along with the modules themselves.
static struct module known[MOST_MODULES];
static size_t known_count;
static unsigned long long known_changes;

struct scan {
	file_sender *send_files;
	size_t expected; // the loader's list keeps its order, so a search starts here
	size_t count, descriptor_count;
	union notice notices[BATCH];
	const char *paths[BATCH];
	int descriptors[BATCH];
};

static struct module describe(const struct dl_phdr_info *info)
{
	struct module module = {UINT64_MAX, 0, FINGERPRINT_START, true};
	for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uint64_t start = info->dlpi_addr + segment->p_vaddr;
		module.fingerprint = fingerprint_add(module.fingerprint, segment, sizeof *segment);
		module.fingerprint = fingerprint_add(module.fingerprint, (const void *)start,
		                                     fingerprinted_size(info->dlpi_phdr, info->dlpi_phnum, segment));
		if (segment->p_type == PT_LOAD) {
			module.start = min_u64(module.start, start);
			module.end = max_u64(module.end, start + segment->p_memsz);
		}
	}
	return module;
}

static bool mark_if_known(struct scan *scan, const struct module *module)
{
	for (size_t i = 0; i < known_count; i++) {
		size_t index = (scan->expected + i) % known_count;
		if (known[index].start == module->start && known[index].fingerprint == module->fingerprint) {
			scan->expected = index + 1;
			return known[index].is_present = true;
		}
	}
	return false;
}

static void post_batch(struct scan *scan)
{
	if (scan->descriptor_count)
		scan->send_files(scan->descriptors, scan->descriptor_count);
	while (scan->descriptor_count)
		raw_syscall(SYS_close, scan->descriptors[--scan->descriptor_count]);
	for (size_t i = 0; i < scan->count; i++)
		agent_post(NOTICE_MODULE_LOADED, 0, &scan->notices[i], scan->paths[i]);
	scan->count = 0;
}

static int mark_present(struct dl_phdr_info *info, UNUSED size_t size, void *scan)
{
	struct module module = describe(info);
	mark_if_known(scan, &module);
	return 0;
}

static int post_if_new(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
	struct scan *scan = context;
	struct module module = describe(info);
	if (known_count == MOST_MODULES || mark_if_known(scan, &module))
		return 0;
	known[known_count++] = module;

	bool is_vdso = module.start == getauxval(AT_SYSINFO_EHDR);
	const char *path = is_vdso ? VDSO_NAME : *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
	struct stat status = {0};
	long descriptor = scan->send_files && !is_vdso
	                      ? raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
	                      : -1;
	if (descriptor >= 0) {
		raw_syscall(SYS_fstat, descriptor, &status);
		scan->descriptors[scan->descriptor_count++] = (int)descriptor;
	} else if (!is_vdso) {
		raw_syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0);
	}
	scan->paths[scan->count] = path;
	scan->notices[scan->count++] = (union notice){
	    .module = {module.start, module.end, info->dlpi_addr, module.fingerprint, file_identity_of(&status)}};
	if (scan->count == BATCH)
		post_batch(scan);
	return 0;
}

static void post_absent(void)
{
	size_t kept = 0;
	for (size_t i = 0; i < known_count; i++) {
		if (known[i].is_present)
			known[kept++] = known[i];
		else
			agent_post(NOTICE_MODULE_UNLOADED, 0,
			           &(union notice){.module = {.start = known[i].start, .end = known[i].end}}, NULL);
	}
	known_count = kept;
}

// Does all the work inside the first callback, to hold the loader's recursive lock throughout.
static int compare_lists(struct dl_phdr_info *info, UNUSED size_t size, void *send_files)
{
	if (known_changes == info->dlpi_adds + info->dlpi_subs)
		return 1;
	known_changes = info->dlpi_adds + info->dlpi_subs;
	struct scan scan = {.send_files = send_files};
	for (size_t i = 0; i < known_count; i++)
		known[i].is_present = false;
	dl_iterate_phdr(mark_present, &scan);
	post_absent();
	dl_iterate_phdr(post_if_new, &scan);
	post_batch(&scan);
	return 1;
}

void agent_report_modules(file_sender *send_files)
{
	if (agent_is_running())
		dl_iterate_phdr(compare_lists, send_files);
}
