// A whole snapshot of a damaged core file.
#include <sys/mman.h>
#include <unistd.h>

#include "sampler/snapshot/snapshot.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[48];
	struct error error;
	int file = memfd_create("core", 0);
	if (write(file, data, size) < 0)
		abort();
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	struct core *core = core_open(path, &error);
	close(file);
	if (!core)
		return 0;
	int log = memfd_create("log", 0);
	struct snapshot snapshot = {output_to_descriptor(log, &error)};
	snapshot_of_core(&snapshot, core);
	snapshot_free(&snapshot);
	core_close(core);
	close(log);
	return 0;
}
