// The usual names of logs, and the forms of `output=` in the options of Mono's profilers.
#pragma once

#include "writer/output/output.h"

#define DEFAULT_LOG "profile.sonde"
#define MONO_DEFAULT_LOG "output.mlpd"

// Resolves +FILE, %p and %t. The caller frees the result.
char *output_name_resolve(const char *typed, int pid, uint64_t date);
// Opens such a name: FILE, #DESCRIPTOR or |COMMAND.
struct output *output_name_open(const char *name, struct error *error);
