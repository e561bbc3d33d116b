// Reports libraries as they come and go. The collector cannot find them by itself, since a brief process, or a
// library and even its file, may be gone by then.
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"
#include "unwind/elf/fingerprint.h"

// The collector finds any further modules in /proc.
enum { MOST_MODULES = 4096, BATCH = 16, FILES_REMEMBERED = 8 };

struct module {
	const void *headers;
	uint64_t start, end, fingerprint;
	bool is_present;
};

// Guarded by glibc's lock on its list, and inherited by a forked child along with the modules themselves.
static struct {
	_Atomic bool is_in_use; // musl holds no lock during a callback
	struct module modules[MOST_MODULES];
	size_t count;
	unsigned long long loads, unloads;
	struct {
		struct file_identity file;
		uint64_t time;
	} sent[FILES_REMEMBERED];
} known;

struct scan {
	const struct module_observer *observer;
	bool may_have_swaps; // one library may have taken another's very address
	size_t expected;     // the loader's list keeps its order, so a search starts here
	size_t count, descriptor_count;
	union notice notices[BATCH];
	const char *paths[BATCH];
	int descriptors[BATCH];
};

static struct module describe(const struct dl_phdr_info *info)
{
	struct module module = {info->dlpi_phdr, UINT64_MAX, 0, FINGERPRINT_START, true};
	for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uint64_t start = info->dlpi_addr + segment->p_vaddr;
		module.fingerprint = fingerprint_add(module.fingerprint, segment, sizeof *segment);
		module.fingerprint = fingerprint_add(module.fingerprint, (const void *)start,
		                                     fingerprinted_size(info->dlpi_phdr, info->dlpi_phnum, segment));
		// The gap before its data may hold other things, such as the vDSO.
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			module.start = min_u64(module.start, start);
			module.end = max_u64(module.end, start + segment->p_memsz);
		}
	}
	return module;
}

static struct module *find_known(struct scan *scan, const struct dl_phdr_info *info)
{
	for (size_t i = 0; i < known.count; i++) {
		size_t index = (scan->expected + i) % known.count;
		if (known.modules[index].headers == info->dlpi_phdr) {
			scan->expected = index + 1;
			return &known.modules[index];
		}
	}
	return NULL;
}

static int mark_present(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
	struct scan *scan = context;
	struct module *module = find_known(scan, info);
	if (module)
		module->is_present = !scan->may_have_swaps || describe(info).fingerprint == module->fingerprint;
	return 0;
}

static void post_absent(void)
{
	size_t kept = 0;
	for (const struct module *module = known.modules; module < known.modules + known.count; module++) {
		if (module->is_present)
			known.modules[kept++] = *module;
		else if (module->end)
			agent_post(NOTICE_MODULE_UNLOADED, 0,
			           &(union notice){.module = {.start = module->start, .end = module->end}}, NULL);
	}
	known.count = kept;
}

static void post_batch(struct scan *scan)
{
	if (scan->descriptor_count)
		scan->observer->send_files(scan->descriptors, scan->descriptor_count);
	while (scan->descriptor_count)
		raw_syscall(SYS_close, scan->descriptors[--scan->descriptor_count]);
	for (size_t i = 0; i < scan->count; i++)
		agent_post(NOTICE_MODULE_LOADED, 0, &scan->notices[i], scan->paths[i]);
	scan->count = 0;
}

// The collector keeps a file for a while, so one that is loaded again and again need not be sent each time.
static bool is_due_to_be_sent(const struct file_identity *file)
{
	__auto_type sent = &known.sent[file->inode % FILES_REMEMBERED];
	uint64_t now = agent_now();
	if (file_identity_equal(&sent->file, file) && now - sent->time < SECOND)
		return false;
	sent->file = *file;
	sent->time = now;
	return true;
}

// Asking by the descriptor spares a second walk along the path.
static struct file_identity add_file(struct scan *scan, const char *path)
{
	struct stat status = {0};
	long descriptor =
	    scan->observer ? raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
	                   : -1;
	if (descriptor < 0) {
		raw_syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0);
		return file_identity_of(&status);
	}
	raw_syscall(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH);
	struct file_identity file = file_identity_of(&status);
	if (S_ISREG(status.st_mode) && is_due_to_be_sent(&file))
		scan->descriptors[scan->descriptor_count++] = (int)descriptor;
	else
		raw_syscall(SYS_close, descriptor);
	return file;
}

static int post_if_new(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
	struct scan *scan = context;
	if (known.count == MOST_MODULES || find_known(scan, info))
		return 0;
	struct module module = known.modules[known.count++] = describe(info);
	if (!module.end)
		return 0;
	bool is_vdso = module.start == getauxval(AT_SYSINFO_EHDR);
	// musl names the program as exec was told, which may be a script.
	bool is_program = !*info->dlpi_name || (uintptr_t)info->dlpi_phdr == getauxval(AT_PHDR);
	const char *path = is_vdso ? VDSO_NAME : is_program ? "/proc/self/exe" : info->dlpi_name;
	struct file_identity file = {0};
	if (!is_vdso)
		file = add_file(scan, path);
	if (scan->observer)
		scan->observer->note_module(path, (const void *)module.start);
	scan->paths[scan->count] = path;
	scan->notices[scan->count++] =
	    (union notice){.module = {module.start, module.end, info->dlpi_addr, module.fingerprint, file}};
	if (scan->count == BATCH)
		post_batch(scan);
	return 0;
}

// Does all the work inside the first callback, to hold the loader's recursive lock throughout.
static int compare_lists(struct dl_phdr_info *info, UNUSED size_t size, void *observer)
{
	bool has_loads = known.loads != info->dlpi_adds, has_unloads = known.unloads != info->dlpi_subs;
	// musl counts no load for the modules that the program starts with.
	if ((known.count && !has_loads && !has_unloads) || atomic_exchange(&known.is_in_use, true))
		return 1;
	known.loads = info->dlpi_adds;
	known.unloads = info->dlpi_subs;
	// This runs on behalf of the new library, so a sample must not get ahead of the news.
	uint64_t mask = raw_block_signals();
	struct scan scan = {.observer = observer, .may_have_swaps = has_loads && has_unloads};
	for (size_t i = 0; i < known.count; i++)
		known.modules[i].is_present = false;
	dl_iterate_phdr(mark_present, &scan);
	post_absent();
	dl_iterate_phdr(post_if_new, &scan);
	post_batch(&scan);
	known.is_in_use = false;
	raw_restore_signals(mask);
	return 1;
}

static int start_over(struct dl_phdr_info *info, size_t size, UNUSED void *unused)
{
	known.count = 0;
	return compare_lists(info, size, NULL);
}

void agent_report_modules_afresh(void)
{
	dl_iterate_phdr(start_over, NULL);
}

void agent_report_modules(const struct module_observer *observer)
{
	if (agent_is_running())
		dl_iterate_phdr(compare_lists, (void *)observer);
}
