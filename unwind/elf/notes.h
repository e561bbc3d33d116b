// ELF notes, from bytes that need not be a file's, and may be cut short.
#pragma once

#include "base/containers/cursor.h"

struct note {
	uint32_t type;
	struct cursor owner, contents;
};

// Fails at the end, and at a note that is not whole.
static inline bool note_next(struct cursor *notes, struct note *note)
{
	if (!notes->left)
		return false;
	uint64_t owner_size = cursor_fixed(notes, 4), size = cursor_fixed(notes, 4);
	note->type = (uint32_t)cursor_fixed(notes, 4);
	note->owner = cursor_take(notes, owner_size);
	cursor_take(notes, -owner_size % 4);
	note->contents = cursor_take(notes, size);
	cursor_take(notes, min_u64(-size % 4, notes->left));
	return !notes->overrun;
}

static inline bool note_is_of(const struct note *note, const char *owner)
{
	return note->owner.left == strlen(owner) + 1 && memcmp(note->owner.at, owner, note->owner.left) == 0;
}
