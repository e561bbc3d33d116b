#include "unwind/symbols/kernel_symbols.h"

static int by_start(const void *left, const void *right)
{
	return compare_u64(((const struct kernel_symbol *)left)->start,
	                   ((const struct kernel_symbol *)right)->start);
}

// ADDRESS TYPE NAME [MODULE]
static void take_line(struct kernel_symbols *symbols, char *line)
{
	char *rest;
	uint64_t start = strtoull(line, &rest, 16);
	if (!start || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
		return;
	char *name = rest + 3;
	name[strcspn(name, " \t\n")] = 0;
	array_push(&symbols->sorted, {start, symbols->names.count});
	bytes_string(&symbols->names, name);
}

bool kernel_symbols_read(struct kernel_symbols *symbols)
{
	enum { LINES_AT_A_TIME = 1000 };
	char line[1024];
	if (symbols->is_read)
		return true;
	if (!symbols->file)
		symbols->file = fopen("/proc/kallsyms", "re");
	for (int lines = 0; symbols->file && fgets(line, sizeof line, symbols->file);) {
		take_line(symbols, line);
		if (++lines == LINES_AT_A_TIME)
			return false;
	}
	if (symbols->file)
		fclose(symbols->file);
	symbols->file = NULL;
	array_sort(&symbols->sorted, by_start);
	return symbols->is_read = true;
}

const char *kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address)
{
	// The list gives no sizes. Code this far from any name was loaded later, or is BPF's.
	enum { LARGEST_FUNCTION = 128 << 10 };
	size_t count = array_count_up_to(&symbols->sorted, address);
	if (!count || address - symbols->sorted.items[count - 1].start > LARGEST_FUNCTION)
		return NULL;
	return (const char *)symbols->names.items + symbols->sorted.items[count - 1].name;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	if (symbols->file)
		fclose(symbols->file);
	array_free(&symbols->sorted);
	array_free(&symbols->names);
}
