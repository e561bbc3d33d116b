#include "unwind/kernel_symbols.h"

#include <stdio.h>

static int by_start(const void *left, const void *right)
{
	return compare_u64(((const struct kernel_symbol *)left)->start,
	                   ((const struct kernel_symbol *)right)->start);
}

static void read_all(struct kernel_symbols *symbols)
{
	char line[1024], *rest;
	FILE *file = fopen("/proc/kallsyms", "re");
	// ADDRESS TYPE NAME [MODULE]
	while (file && fgets(line, sizeof line, file)) {
		uint64_t start = strtoull(line, &rest, 16);
		if (!start || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
			continue;
		char *name = rest + 3;
		name[strcspn(name, " \t\n")] = 0;
		array_push(&symbols->sorted, {start, symbols->names.count});
		bytes_string(&symbols->names, name);
	}
	if (file)
		fclose(file);
	array_sort(&symbols->sorted, by_start);
	symbols->is_read = true;
}

const char *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address)
{
	// The list gives no sizes. Code this far from any name was loaded later, or is BPF's.
	enum { LARGEST_FUNCTION = 128 << 10 };
	if (!symbols->is_read)
		read_all(symbols);
	size_t count = array_count_up_to(&symbols->sorted, address);
	if (!count || address - symbols->sorted.items[count - 1].start > LARGEST_FUNCTION)
		return NULL;
	return (const char *)symbols->names.items + symbols->sorted.items[count - 1].name;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	array_free(&symbols->sorted);
	array_free(&symbols->names);
}
