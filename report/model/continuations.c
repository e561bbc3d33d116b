#include "report/model/continuations.h"

enum { MOST_FRAMES_BETWEEN = 10 };

// The name of a precompiled method may have '_' for all punctuation.
size_t frames_of_ended_method(const struct profile *profile, uint32_t caller, uint32_t function)
{
	const struct function *functions = profile->functions.items;
	if (functions[function].kind != FUNCTION_MANAGED ||
	    !strstr(functions[function].name, "FinishContinuations"))
		return 0;
	bool is_in_builder = false;
	for (size_t count = 1; caller && count <= MOST_FRAMES_BETWEEN; count++) {
		const struct node *node = &profile->nodes.items[caller];
		const char *name = functions[node->function].name;
		if (is_in_builder && strstr(name, "MoveNext"))
			return count;
		is_in_builder =
		    strstr(name, "MethodBuilder") && (strstr(name, "SetResult") || strstr(name, "SetException"));
		if (node->is_inlined || (!is_in_builder && !strstr(name, "Tasks")))
			return 0;
		caller = node->caller;
	}
	return 0;
}
