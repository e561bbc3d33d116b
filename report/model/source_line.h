#pragma once

#include <stdint.h>

struct source_line {
	uint32_t file;   // among the modules
	uint32_t number; // 0 if unknown
};
