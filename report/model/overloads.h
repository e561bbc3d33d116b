// Managed functions whose names differ only in their parameters, which a shortened name might lose.
#pragma once

#include "report/model/profile.h"

// The bracket that opens the parameters at a name's end, or NULL.
const char *parameters_of(const char *name);
// Sets each one's `overload`.
void number_overloads(struct function *functions, size_t count);
