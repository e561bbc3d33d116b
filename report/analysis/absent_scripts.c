#include "report/analysis/absent_scripts.h"

#include <string.h>

enum { LEAST_PERCENT = 5, MOST_NAMES = 3 };

// Functions that run scripts, and have names even in a stripped build.
static const struct {
	const char *language, *functions[MOST_NAMES];
} interpreters[] = {
    {"Python", {"_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx", "PyEval_EvalCode"}},
    {"Ruby", {"rb_vm_exec", "vm_exec_core", "ruby_run_node"}},
    {"PHP", {"execute_ex", "zend_execute"}},
    {"Perl", {"Perl_runops_standard", "Perl_runops_debug"}},
    {"Lua", {"luaV_execute", "lua_pcallk", "lua_pcall"}},
    {"Tcl", {"TclNRRunCallbacks"}},
    {"R", {"Rf_eval"}},
    {"JavaScript", {"Builtins_InterpreterEntryTrampoline"}},
    {"Java", {"Interpreter"}},
};

enum { NO_SCRIPT = 0, HAS_FRAMES = COUNT_OF(interpreters) + 1 };

// An interpreter's index plus one, or one of the above.
static uint8_t classify(const struct function *function)
{
	if (function->kind == FUNCTION_MANAGED && strcmp(function->name, "Interpreter") != 0)
		return HAS_FRAMES;
	for (size_t i = 0; i < COUNT_OF(interpreters); i++)
		for (size_t name = 0; name < MOST_NAMES && interpreters[i].functions[name]; name++)
			if (strcmp(function->name, interpreters[i].functions[name]) == 0)
				return (uint8_t)(i + 1);
	return NO_SCRIPT;
}

absent_scripts_t absent_scripts_of(const struct profile *profile)
{
	uint8_t *of_function = must_calloc(profile->functions.count, 1),
	        *of_node = must_calloc(profile->nodes.count, 1);
	uint64_t weights[HAS_FRAMES + 1] = {0}, all = profile_weight(profile);
	for (size_t i = 1; i < profile->functions.count; i++)
		of_function[i] = classify(&profile->functions.items[i]);
	for (size_t i = 1; i < profile->nodes.count; i++) {
		uint8_t outer = of_node[profile->nodes.items[i].caller],
		        own = of_function[profile->nodes.items[i].function];
		of_node[i] = outer == HAS_FRAMES || !own ? outer : own;
	}
	array_each (row, &profile->rows)
		add_weight(&weights[of_node[row->node]], row->weight);
	absent_scripts_t absent = {0};
	for (size_t i = 0; i < COUNT_OF(interpreters); i++)
		if (weights[i + 1] > all / (100 / LEAST_PERCENT))
			array_push(&absent, {interpreters[i].language, weights[i + 1]});
	free(of_function);
	free(of_node);
	return absent;
}
