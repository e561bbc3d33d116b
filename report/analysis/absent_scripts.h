// Finds the time that an interpreter spent on a script whose functions the profile does not show.
#pragma once

#include "report/model/profile.h"

struct absent_script {
	const char *language;
	uint64_t weight;
};

typedef ARRAY(struct absent_script) absent_scripts_t;

// Leaves out the little that a runtime spends in starting. The caller frees the array.
absent_scripts_t absent_scripts_of(const struct profile *profile);
