// Preloaded into sonde, it damages what is read of another process's memory, as $DAMAGE_SEED decides. That
// process is left as it is. The file `damaged` appears once many words have been changed.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/common.h"

// An address keeps its damage for a spell, since some readers take only what two readings agree on.
enum { READS_IN_SPELL = 64, KEPT_POINTERS = 1024, MANY_WORDS = 100 };

static _Thread_local uint64_t reads, damaged, pointers[KEPT_POINTERS];

ssize_t damaging_read(pid_t pid, const struct iovec *local, unsigned long local_count,
                      const struct iovec *remote, unsigned long remote_count,
                      unsigned long flags) __asm__("process_vm_readv");

static uint64_t mix(uint64_t value)
{
	value = hash_bits(value ^ value >> 31, 64);
	return hash_bits(value ^ value >> 29, 64) >> 8;
}

static uint64_t damage(uint64_t word, uint64_t address, uint64_t choice)
{
	uint64_t number = mix(choice);
	switch (choice % 10) {
	case 0: return 0;
	case 1: return number % 300;
	case 2: return -(number % 3);
	case 3: return number >> number % 56;
	case 4: return word ^ 1ULL << number % 64;
	case 5: return word ^ (number >> 8 & 0xff) << number % 8 * 8;
	case 6: return word | (uint64_t)INT32_MAX << number % 2 * 32;
	// A cycle, and an object of another kind.
	case 7: return address - number % 12 * 8;
	default: return pointers[number % KEPT_POINTERS];
	}
}

static void damage_words(uint8_t *bytes, size_t size, uint64_t address)
{
	const char *seed = getenv("DAMAGE_SEED");
	uint64_t spell = mix((seed ? strtoull(seed, NULL, 10) : 0) << 32 | reads++ / READS_IN_SPELL);
	// Rare damage lets a reader get deep.
	uint64_t one_in = 8ULL << spell % 10;
	for (uint64_t at = 0, word; at + sizeof word <= size; at += sizeof word) {
		memcpy(&word, bytes + at, sizeof word);
		if (word >> 32 && !(word >> 47))
			pointers[mix(word) % KEPT_POINTERS] = word;
		uint64_t choice = mix(spell ^ (address + at));
		if (choice % one_in)
			continue;
		word = damage(word, address + at, choice / one_in);
		memcpy(bytes + at, &word, sizeof word);
		if (++damaged == MANY_WORDS)
			close(creat("damaged", 0600));
	}
}

ssize_t damaging_read(pid_t pid, const struct iovec *local, unsigned long local_count,
                      const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
	ssize_t size = syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
	if (size > 0 && local_count == 1)
		damage_words(local->iov_base, (size_t)size, (uintptr_t)remote->iov_base);
	return size;
}
