// Lets a thread list the methods on its own stack without a lock, by a table of rules that the collector fills.
// At a return address that the table lacks, the thread copies the rest of its stack. The collector walks that,
// and adds the rules that it used.
#pragma once

#include "unwind/arch/rule.h"

// Of the function that called the present one, which this gives a frame pointer.
#define QUICK_FRAME_OF_CALLER() \
	((struct frame_registers){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), \
	                          *(const uint64_t *)__builtin_frame_address(0)})

enum quick_end { QUICK_WHOLE, QUICK_CUT, QUICK_STUCK };

// Lists the log's ids of the methods, innermost first. If it gets stuck, `frame` is where.
enum quick_end quick_walk(struct frame_registers *frame, uint64_t stack_top, uint64_t *methods, size_t most,
                          uint32_t *count);
// Any thread calls this after sending a notice that code is gone. Walks get stuck at once until the collector
// has handled that notice.
void quick_table_invalidate(void);

// The collector's side. `method` is 0 for a frame that is left out.
void quick_table_add(uint64_t pc, struct rule rule, uint64_t method);
// For a frame whose rule is too complex, but which has no method beyond it at this very place in a stack.
void quick_table_add_root(const struct frame_registers *frame);
void quick_table_clear(void);
// The collector reads this count before it drains the notices, and then passes it to quick_table_revalidate.
uint64_t quick_table_invalidations(void);
void quick_table_revalidate(uint64_t invalidations);
