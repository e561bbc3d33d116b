// The row of 32-bit code that has no CFI, from its instructions.
#pragma once

#include "unwind/i386/row.h"

struct i386_row i386_decode_row(struct code *code, uint64_t offset, bool is_return_address);
