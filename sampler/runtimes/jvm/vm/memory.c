// Bounded reads of a JVM's memory.
#include "sampler/runtimes/jvm/vm/jvm.h"
#include "sampler/target/target.h"

enum { LARGEST_READ = 16 << 20 };

uint64_t jvm_field(const struct jvm *jvm, uint64_t base, uint64_t offset, size_t size)
{
	uint64_t value = 0;
	bool is_read = base && base != ABSENT && offset != ABSENT &&
	               target_read_memory(jvm->process->pid, base + offset, &value, size) == size;
	return is_read ? value : 0;
}

uint64_t jvm_static(const struct jvm *jvm, uint64_t address, size_t size)
{
	return jvm_field(jvm, address, 0, size);
}

bytes_t jvm_bytes(const struct jvm *jvm, uint64_t address, uint64_t size)
{
	bytes_t bytes = {0};
	if (size && size <= LARGEST_READ &&
	    target_read_memory(jvm->process->pid, address, array_reserve(&bytes, size), size) == size)
		bytes.count = size;
	return bytes;
}

bool jvm_read_record(const struct jvm *jvm, struct jvm_record *record, uint64_t address, uint64_t size)
{
	record->address = address;
	record->size =
	    address ? target_read_memory(jvm->process->pid, address, record->bytes, min_u64(size, LARGEST_RECORD))
	            : 0;
	return record->size != 0;
}

uint64_t jvm_record_field(const struct jvm_record *record, uint64_t offset, size_t size)
{
	return jvm_field_in(cursor_over(record->bytes, record->size), offset, size);
}

uint64_t jvm_field_in(struct cursor bytes, uint64_t offset, size_t size)
{
	cursor_take(&bytes, offset);
	return cursor_fixed(&bytes, size);
}

// Up to five digits of base 64, of which a byte below 192 is the last. From JDK 20 on, no byte is 0.
uint32_t jvm_packed_number(const struct jvm *jvm, struct cursor *stream)
{
	enum { MOST_DIGITS = 5, DIGIT_BITS = 6, FIRST_THAT_GOES_ON = 192 };
	uint32_t number = 0, byte = FIRST_THAT_GOES_ON, lowest = jvm->version >= 20;
	for (unsigned i = 0; i < MOST_DIGITS && byte >= FIRST_THAT_GOES_ON; i++) {
		byte = cursor_byte(stream);
		number += (byte - lowest) << DIGIT_BITS * i;
	}
	return number;
}
