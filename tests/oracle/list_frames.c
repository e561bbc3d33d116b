// list_frames LOG MODULE: prints each frame that the log has in that module, as `eu-addr2line -a -i -f` would.
#include <inttypes.h>
#include <stdio.h>

#include "report/import/import.h"

int main(int count, char **arguments)
{
	struct error error;
	struct builder builder;
	struct input input = {0};
	builder_init(&builder);
	if (count != 3 || !input_open(&input, arguments[1], &error) || !import_sonde(&input, &builder, &error))
		return 1;
	const struct module *modules = builder.profile->modules.items;
	array_each (frame, &builder.frames) {
		if (!frame->module || strcmp(modules[frame->module].path, arguments[2]) != 0)
			continue;
		printf("0x%016" PRIx64 "\n", frame->address);
		for (uint32_t i = frame->place_count; i > 0; i--) {
			const struct raw_place *place = &builder.places.items[frame->first_place + i - 1];
			printf("%s\n%s:%u\n", builder.functions.items[place->function].name,
			       place->line.file ? modules[place->line.file].path : "??", place->line.number);
		}
	}
	profile_free(builder_finish(&builder));
	input_close(&input);
	return 0;
}
