#include "sampler/runtimes/v8/layout.h"

#include "unwind/symbols/data_symbols.h"

// A variable that is 0 may have no bytes in the file.
static bool read_variable(struct image *image, const char *name, int64_t *value)
{
	const struct symbol *symbol = data_symbols_named(image, name);
	int32_t number = 0;
	if (symbol)
		image_read(image, symbol->start, &number, sizeof number);
	*value = number;
	return symbol;
}

enum v8_match v8_layout_read(struct v8_layout *layout, struct image *image)
{
	*layout = (struct v8_layout){0};
	if (!read_variable(image, "_ZN2v88internal7Version6major_E", &layout->major) ||
	    !read_variable(image, "_ZN2v88internal7Version6minor_E", &layout->minor))
		return NOT_V8;
	const struct v8_layout *version = v8_versions;
	while (version->major && (version->major != layout->major || version->minor != layout->minor))
		version++;
	if (!version->major)
		return V8_UNKNOWN;
	*layout = *version;
	bool has_all = true;
#define READ_MEMBER(member, name) has_all &= read_variable(image, "v8dbg_" name, &layout->member);
	EACH_EXPORTED_MEMBER(READ_MEMBER)
	// Compressed pointers move every field.
	return has_all && layout->pointer_size == sizeof(uint64_t) ? V8_KNOWN : V8_UNKNOWN;
}
