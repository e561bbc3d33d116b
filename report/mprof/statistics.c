// How many bytes each kind of event takes, under the names that mprof-report has for the codes.
#include "report/mprof/mprof.h"
#include "writer/mlpd/format.h"

static const char *const families[] = {"ALLOC", "GC",     "METADATA", "METHOD",   "EXCEPTION", "MONITOR",
                                       "HEAP",  "SAMPLE", "RUNTIME",  "COVERAGE", "META"};

// clang-format off
static const struct {
	uint8_t code;
	const char *name;
} variants[] = {
	{0x00, "ALLOC_NO_BT"}, {0x10, "ALLOC_BT"},
	{0x11, "GC_EVENT"}, {0x21, "GC_RESIZE"}, {0x31, "GC_MOVE"}, {0x41, "GC_HANDLE_CREATED"},
	{0x51, "GC_HANDLE_DESTROYED"}, {0x61, "GC_HANDLE_CREATED_BT"}, {0x71, "GC_HANDLE_DESTROYED_BT"},
	{0x81, "GC_FINALIZE_START"}, {0x91, "GC_FINALIZE_END"},
	{0xa1, "GC_FINALIZE_OBJECT_START"}, {0xb1, "GC_FINALIZE_OBJECT_END"},
	{0x22, "END_LOAD"}, {0x42, "END_UNLOAD"},
	{0x13, "LEAVE"}, {0x23, "ENTER"}, {0x33, "EXC_LEAVE"}, {0x43, "JIT"},
	{0x04, "THROW_NO_BT"}, {0x84, "THROW_BT"}, {0x14, "CLAUSE"},
	{0x05, "MONITOR_NO_BT"}, {0x85, "MONITOR_BT"},
	{0x06, "HEAP_START"}, {0x16, "HEAP_END"}, {0x26, "HEAP_OBJECT"}, {0x36, "HEAP_ROOT"},
	{0x07, "SAMPLE_HIT"}, {0x17, "SAMPLE_USYM"}, {0x27, "SAMPLE_UBIN"},
	{0x37, "SAMPLE_COUNTERS_DESC"}, {0x47, "SAMPLE_COUNTERS"},
	{0x18, "JITHELPER"},
	{0x09, "COVERAGE_ASSEMBLY"}, {0x19, "COVERAGE_METHOD"}, {0x29, "COVERAGE_STATEMENT"}, {0x39, "COVERAGE_CLASS"},
	{0x0a, "SYNC_POINT"},
};
// clang-format on

void mprof_statistics(const struct mprof *mprof)
{
	uint64_t buffers = mprof->runtime->buffers;
	fprintf(mprof->out,
	        "\nMlpd statistics\n\tBuffer count %" PRIu64 "\toverhead %" PRIu64
	        " (%d bytes per header)\n\nEvent details:\n",
	        buffers, buffers * MLPD_BUFFER_HEADER_SIZE, MLPD_BUFFER_HEADER_SIZE);
	for (size_t i = 0; i < COUNT_OF(variants); i++) {
		const struct event_sizes *sizes = &mprof->runtime->sizes[variants[i].code];
		char family[32], variant[48];
		snprintf(family, sizeof family, "TYPE_%s", families[variants[i].code & FAMILY_MASK]);
		snprintf(variant, sizeof variant, "TYPE_%s", variants[i].name);
		if (sizes->count)
			fprintf(mprof->out,
			        "\t%16s\t%26s\tcount %6" PRIu64 "\tmin %3" PRIu64 "\tmax %6" PRIu64 "\tbytes %" PRIu64 "\n",
			        family, variant, sizes->count, sizes->least, sizes->most, sizes->bytes);
	}
}
