#pragma once

#include <stdbool.h>

// The source form of a C++ or Rust symbol, or a copy of any other. The caller frees it.
char *demangle(const char *symbol);
// In Rust's older scheme, only its hash tells it from the others of its function, so it keeps that when
// demangled.
bool is_rust_closure(const char *symbol);
