#pragma once

#include "report/model/builder.h"
#include "writer/input.h"

#define PERF_FILE_MAGIC "PERFILE2"

// Reads what `perf record` wrote to a file or a pipe.
bool import_perf(struct input *input, struct builder *builder, struct error *error);
