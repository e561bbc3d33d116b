// What tells a process from others of its name.
#pragma once

#include "report/analysis/tables.h"

typedef ARRAY(struct profile_title) titles_t;

// The titles of a row of table_of_threads by process, heaviest first. There are none if a filter has left less
// of the process than they add up to. Their weights are scaled to the row, or 0 if too few were read. The
// caller frees the array.
titles_t titles_of(const struct profile *profile, const struct entry *entry);

// The arguments, or the whole command line if that is a title. To fit, it gives up first the words that most
// processes of that name share, and options before operands. The caller frees it.
char *shorten_command(const struct profile *profile, const struct profile_process *process, int columns);
