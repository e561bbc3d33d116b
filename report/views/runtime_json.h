#pragma once

#include "report/text/json.h"
#include "report/views/views.h"

json_t *json_of_runtime(const struct runtime *runtime, unsigned sections);
