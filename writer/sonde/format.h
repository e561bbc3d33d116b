// The constants of the .sonde format. docs/log-format.md describes it.
#pragma once

#include "base/containers/bytes.h"

#define SONDE_FILE_MAGIC "SONDELOG"
#define SONDE_CHUNK_MAGIC "\xf3SCK"

enum {
	SONDE_FORMAT_VERSION = 2,
	SONDE_FILE_MAGIC_SIZE = 8,
	SONDE_FILE_HEADER_SIZE = 12,
	SONDE_CHUNK_MAGIC_SIZE = 4,
	SONDE_CHUNK_HEADER_SIZE = 24,
	// The header's own check lets a reader search for the next chunk without hashing false payloads.
	SONDE_CHUNK_CHECKED_HEADER_SIZE = 20,
	SONDE_LARGEST_CHUNK = 16 << 20,
};

enum sonde_record_type {
	RECORD_UNKNOWN, // from a later release
	RECORD_INFO,
	RECORD_PROCESS,
	RECORD_THREAD,
	RECORD_THREAD_END,
	RECORD_NOTE,
	RECORD_MODULE,
	RECORD_FUNCTION,
	RECORD_FRAME,
	RECORD_STACK,
	RECORD_SAMPLE,
	RECORD_OPEN_WAIT,
	RECORD_TOTALS,
	RECORD_END,
	RECORD_EVENTS,
	RECORD_REGION,
	RECORD_WAIT,
	RECORD_TITLE,
	RECORD_HEAP_SITE,
	RECORD_HEAP,
	RECORD_CODE_OF_FRAME,
	RECORD_CODE,
	RECORD_CODE_TARGET,
	RECORD_CODE_LINES,
	RECORD_TYPE_COUNT
};

// The low 32 bits of XXH3, for both checks of a chunk.
uint32_t sonde_checksum(const void *data, size_t size);
void sonde_put_chunk_header(bytes_t *out, uint32_t number, const void *payload, size_t size, size_t raw_size);
