// Awaits are not followed on this CPU.
#include "runtime-hooks/mono/log/waits/waits.h"

bool frame_read_layout(UNUSED struct frame_layout *layout)
{
	return false;
}

void *frame_find_this(UNUSED const struct frame_layout *layout, UNUSED void *const *callback_frame)
{
	return NULL;
}
