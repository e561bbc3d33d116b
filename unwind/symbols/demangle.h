#pragma once

// The source form of a C++ or Rust symbol, or a copy of any other. The caller frees it.
char *demangle(const char *symbol);
