// The readers of pprof and folded files. Each `looks_like` is given the file's first bytes.
#pragma once

#include "report/model/builder.h"
#include "writer/input.h"

bool looks_like_pprof(struct cursor start);
bool import_pprof(struct input *input, struct builder *builder, struct error *error);

bool looks_like_text(struct cursor start);
bool import_folded(struct input *input, struct builder *builder, struct error *error);
