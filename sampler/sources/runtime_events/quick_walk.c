#include "sampler/sources/runtime_events/quick_walk.h"

#include <stdatomic.h>

enum { TABLE_BITS = 16, TABLE_SIZE = 1 << TABLE_BITS, MOST_ENTRIES = TABLE_SIZE / 4 * 3 };

struct entry {
	_Atomic uint64_t key; // set last
	struct rule rule;
	uint64_t method;
};

static struct {
	_Atomic uint64_t invalidations, invalidations_handled;
	_Atomic uint64_t clearings; // odd during one
	struct entry entries[TABLE_SIZE];
	// The writer's own, away from what every reader loads.
	uint16_t filled[MOST_ENTRIES];
	size_t count;
} table;

// The entry with this key, or the free one where it belongs.
static inline struct entry *probe(uint64_t key, bool *is_found)
{
	for (size_t at = hash_bits(key, TABLE_BITS);; at = (at + 1) % TABLE_SIZE) {
		uint64_t other = atomic_load_explicit(&table.entries[at].key, memory_order_acquire);
		*is_found = other == key && other;
		if (LIKELY(other == key || !other))
			return &table.entries[at];
	}
}

// No address of code has the top bit.
static uint64_t key_of_end(const struct frame_registers *frame)
{
	return (frame->pc ^ frame->sp * 0xd6e8feb86659fd93) | UINT64_C(1) << 63;
}

static enum quick_end walk(struct frame_registers *start, uint64_t stack_top, uint64_t *methods, size_t most,
                           uint32_t *count)
{
	struct frame_registers frame = *start, caller;
	const struct stack_memory memory = {{{frame.sp, stack_top - frame.sp, (const uint8_t *)frame.sp}}};
	enum quick_end end = QUICK_STUCK;
	uint32_t listed = 0;
	for (bool is_found;; frame = caller) {
		const struct entry *entry = probe(frame.pc, &is_found);
		if (!LIKELY(is_found))
			entry = probe(key_of_end(&frame), &is_found);
		if (!is_found)
			break;
		uint64_t method = entry->method;
		if (entry->rule.kind == RULE_ROOT || (method && listed == most)) {
			end = method ? QUICK_CUT : QUICK_WHOLE;
			break;
		}
		if (rule_step(entry->rule, frame, 0, &memory, &caller) != STEPPED)
			break;
		if (method)
			methods[listed++] = method;
	}
	*start = frame;
	*count = listed;
	return end;
}

enum quick_end quick_walk(struct frame_registers *frame, uint64_t stack_top, uint64_t *methods, size_t most,
                          uint32_t *count)
{
	struct frame_registers start = *frame;
	uint64_t clearings = atomic_load_explicit(&table.clearings, memory_order_acquire);
	if (LIKELY(!(clearings & 1) && table.invalidations == table.invalidations_handled)) {
		enum quick_end end = walk(frame, stack_top, methods, most, count);
		atomic_thread_fence(memory_order_acquire);
		if (LIKELY(clearings == atomic_load_explicit(&table.clearings, memory_order_relaxed)))
			return end;
	}
	*frame = start;
	*count = 0;
	return QUICK_STUCK;
}

void quick_table_invalidate(void)
{
	table.invalidations++;
}

uint64_t quick_table_invalidations(void)
{
	return table.invalidations;
}

void quick_table_revalidate(uint64_t invalidations)
{
	if (table.invalidations_handled != invalidations)
		table.invalidations_handled = invalidations;
}

void quick_table_clear(void)
{
	if (!table.count)
		return;
	table.clearings++;
	while (table.count)
		atomic_store_explicit(&table.entries[table.filled[--table.count]].key, 0, memory_order_relaxed);
	table.clearings++;
}

void quick_table_add(uint64_t pc, struct rule rule, uint64_t method)
{
	bool is_found;
	if (table.count == MOST_ENTRIES)
		quick_table_clear();
	struct entry *entry = probe(pc, &is_found);
	if (is_found || !pc)
		return;
	entry->rule = rule;
	entry->method = method;
	table.filled[table.count++] = (uint16_t)(entry - table.entries);
	atomic_store_explicit(&entry->key, pc, memory_order_release);
}

void quick_table_add_root(const struct frame_registers *frame)
{
	quick_table_add(key_of_end(frame), (struct rule){.kind = RULE_ROOT}, 0);
}
