// Evaluates the DWARF expressions of call frame information, as libdw decodes them.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/arch/machine.h"

enum evaluation {
	EVALUATED,
	EVALUATION_LACKS_REGISTER,
	EVALUATION_LACKS_MEMORY,
	EVALUATION_INVALID,
};

struct expression {
	Dwarf_Op *operations;
	size_t count;
};

struct expression_inputs {
	const struct registers *registers;
	const struct stack_memory *memory;
	uint64_t cfa;
	bool is_i386; // addresses and words have 32 bits
};

enum evaluation expression_value(struct expression expression, const struct expression_inputs *inputs,
                                 uint64_t *value);
// For a register's rule, which says where the value is unless it ends in DW_OP_stack_value.
enum evaluation expression_contents(struct expression expression, const struct expression_inputs *inputs,
                                    uint64_t *value);
