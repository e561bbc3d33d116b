// A bit for each word of the address space, in a tree like a page table. Only the pages that a sampled block
// has touched take memory, which is at most a 64th of the heap's.
#include "runtime-hooks/heap/heap.h"

enum { WORD_BITS = 3, LEAF_BITS = 21, NODE_BITS = 12, ADDRESS_BITS = WORD_BITS + LEAF_BITS + 2 * NODE_BITS };

_Atomic uint8_t marks_filter[1 << FILTER_BITS];
static void *_Atomic root[1 << NODE_BITS];

static void *child_at(void *_Atomic *place, size_t size, bool adds)
{
	void *child = *place, *made = child || !adds ? NULL : raw_map(NULL, size, PROT_READ | PROT_WRITE);
	if (!made)
		return child;
	raw_syscall(SYS_madvise, made, size, MADV_NOHUGEPAGE);
	if (atomic_compare_exchange_strong(place, &child, made))
		return made;
	raw_syscall(SYS_munmap, made, size);
	return child;
}

// Any higher bits of an address are a tag.
static _Atomic uint64_t *word_of(const void *block, bool adds)
{
	uint64_t bit = (uintptr_t)block % (UINT64_C(1) << ADDRESS_BITS) >> WORD_BITS;
	void *_Atomic *node = child_at(&root[bit >> (LEAF_BITS + NODE_BITS)], sizeof root, adds);
	_Atomic uint64_t *leaf =
	    node ? child_at(&node[(bit >> LEAF_BITS) % (1 << NODE_BITS)], (1 << LEAF_BITS) / 8, adds) : NULL;
	return leaf ? &leaf[bit % (1 << LEAF_BITS) / 64] : NULL;
}

static uint64_t bit_of(const void *block)
{
	return UINT64_C(1) << ((uintptr_t)block >> WORD_BITS) % 64;
}

// A count that has filled up stays so.
static void count_in_filter(const void *block, int change)
{
	_Atomic uint8_t *entry = filter_entry(block);
	for (uint8_t count = *entry;
	     count != UINT8_MAX && !atomic_compare_exchange_weak(entry, &count, (uint8_t)(count + change));)
		;
}

bool marks_add(const void *block)
{
	_Atomic uint64_t *word = word_of(block, true);
	if (word && !(atomic_fetch_or(word, bit_of(block)) & bit_of(block)))
		count_in_filter(block, 1);
	return word;
}

bool marks_take(const void *block)
{
	_Atomic uint64_t *word = word_of(block, false);
	if (!word || !(*word & bit_of(block)) || !(atomic_fetch_and(word, ~bit_of(block)) & bit_of(block)))
		return false;
	count_in_filter(block, -1);
	return true;
}
