#include "base/alloc.h"
#include "runtime-hooks/mono/coverage/filter.h"
#include "sampler/options/options.h"
#include "tests/fuzz/fuzz.h"
#include "writer/output/output_name.h"

static void ignore(UNUSED const char *line)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = must_strndup(size ? (const char *)data : "", size);
	struct options options = options_parse(text, ignore);
	if (!options.max_frames || !options_period(&options))
		abort();
	free(output_name_resolve(options.output ? options.output : "", 1, 0));
	options_free(&options);
	struct filter filter = {0};
	struct error error;
	if (filter_add_text(&filter, data, size, &error) && filter_covers(&filter, "A", "B") &&
	    !filter_may_cover(&filter, "A"))
		abort();
	filter_free(&filter);
	free(text);
	return 0;
}
