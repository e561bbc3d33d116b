#pragma once

#include <jansson.h>

#include "report/views/views.h"

json_t *json_count(uint64_t value);
json_t *json_of_runtime(const struct runtime *runtime, unsigned sections);
