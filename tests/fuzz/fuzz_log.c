// Both log readers, and every view of what they read.
#include <zstd.h>

#include "base/bytes.h"
#include "report/views.h"
#include "tests/fuzz/fuzz.h"
#include "tests/read_bytes.h"
#include "writer/sonde_format.h"

static void read_and_show(const uint8_t *data, size_t size)
{
	static FILE *nowhere;
	nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
	struct profile *profile = read_bytes(data, size);
	if (!profile)
		return;
	struct view view = {profile, {ALL_STATES, size % 2}, 10, size % 3 == 0, nowhere};
	view_quality(&view);
	view_functions(&view);
	view_threads(&view);
	view_waits(&view);
	view_sleepers(&view);
	export_folded(&view, true);
	profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_and_show(data, size);

	// No mutation gets past the checksums, so the input is also tried as the records of a sound chunk.
	bytes_t log = {0};
	size_t room = ZSTD_compressBound(size);
	uint8_t *payload = must_calloc(room, 1);
	size_t stored = ZSTD_compress(payload, room, data, size, 1);
	bytes_append(&log, SONDE_FILE_MAGIC, SONDE_FILE_MAGIC_SIZE);
	bytes_fixed(&log, SONDE_FORMAT_VERSION, 4);
	sonde_put_chunk_header(&log, 0, payload, stored, size);
	bytes_append(&log, payload, stored);
	read_and_show(log.items, log.count);
	array_free(&log);
	free(payload);
	return 0;
}
