#include "writer/sonde/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t sonde_checksum(const void *data, size_t size)
{
	return (uint32_t)XXH3_64bits(data, size);
}

void sonde_put_chunk_header(bytes_t *out, uint32_t number, const void *payload, size_t size, size_t raw_size)
{
	size_t start = out->count;
	bytes_append(out, SONDE_CHUNK_MAGIC, SONDE_CHUNK_MAGIC_SIZE);
	bytes_fixed(out, number, 4);
	bytes_fixed(out, size, 4);
	bytes_fixed(out, raw_size, 4);
	bytes_fixed(out, sonde_checksum(payload, size), 4);
	bytes_fixed(out, sonde_checksum(out->items + start, SONDE_CHUNK_CHECKED_HEADER_SIZE), 4);
}
