#include "report/model/code.h"

void profile_code_define(struct profile_code *code, const struct log_code *logged)
{
	if (code->bytes.count)
		return;
	code->machine = logged->machine;
	code->start = logged->start;
	code->address = logged->address;
	code->key = map_key_of_bytes(logged->bytes, logged->size, logged->address ^ hash_bits(logged->start, 63));
	bytes_append(&code->bytes, logged->bytes, logged->size);
}

static void take_if_longer(bytes_t *own, bytes_t *other)
{
	if (other->count <= own->count)
		return;
	array_free(own);
	*own = *other;
	*other = (bytes_t){0};
}

void profile_code_complete(struct profile_code *code, struct profile_code *copy)
{
	if (!code->bytes.count) {
		*code = *copy;
		*copy = (struct profile_code){0};
	}
	take_if_longer(&code->targets, &copy->targets);
	take_if_longer(&code->source_map, &copy->source_map);
}

size_t profile_code_size(const struct profile_code *code)
{
	return code->bytes.capacity + code->targets.capacity + code->source_map.capacity;
}

void profile_code_free(struct profile_code *code)
{
	array_free(&code->bytes);
	array_free(&code->targets);
	array_free(&code->source_map);
}
