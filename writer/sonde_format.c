#include "writer/sonde_format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t sonde_checksum(const void *data, size_t size)
{
	return (uint32_t)XXH3_64bits(data, size);
}
