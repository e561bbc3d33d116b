#include "report/model/overloads.h"

#include "base/text.h"

const char *parameters_of(const char *name)
{
	if (!text_ends_with(name, ")"))
		return NULL;
	int depth = 0;
	for (const char *at = name + strlen(name) - 1; at > name; at--)
		if (!(depth += (*at == ')') - (*at == '(')))
			return at;
	return NULL;
}

// .NET puts the result's type in front of the class and method, and Mono a space behind them.
static struct text_key key_of_method(const char *name, const char *parameters)
{
	const char *end = parameters - (parameters[-1] == ' '), *space = memrchr(name, ' ', (size_t)(end - name));
	const char *start = space ? space + 1 : name;
	return map_key_of_bytes(start, (size_t)(end - start), 0);
}

void number_overloads(struct function *functions, size_t count)
{
	struct map latest = {0};
	for (struct function *function = functions; function < functions + count; function++) {
		const char *parameters = function->kind == FUNCTION_MANAGED ? parameters_of(function->name) : NULL;
		function->overload = 0;
		if (!parameters)
			continue;
		struct text_key key = key_of_method(function->name, parameters);
		struct function *before = map_get_pointer(&latest, key.key, key.subkey);
		if (before) {
			before->overload += !before->overload;
			function->overload = before->overload + 1;
		}
		map_put_pointer(&latest, key.key, key.subkey, function);
	}
	map_free(&latest);
}
