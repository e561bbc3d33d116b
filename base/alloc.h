// Allocation that never returns NULL. Not for the agent, which allocates nothing.
#pragma once

#include <stdlib.h>

#include "base/common.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

// Replaces the default reaction, a message and exit status 2, on this thread. The handler must not return.
void alloc_on_failure(void (*handler)(void));

NEVER_NULL void *must_calloc(size_t count, size_t size);
NEVER_NULL void *must_realloc(void *block, size_t count, size_t size);
NEVER_NULL void *must_memdup(const void *bytes, size_t size);
NEVER_NULL char *must_strdup(const char *text);
NEVER_NULL char *must_strndup(const char *text, size_t most);
NEVER_NULL PRINTF_LIKE(1) char *must_format(const char *format, ...);

// Frees the string in *slot and stores a copy of text there.
void replace_string(char **slot, const char *text);

#define must_new(type) ((type *)must_calloc(1, sizeof(type)))
