// Sums up each run by names that outlast a rebuild.
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "report/diff/diff.h"

#define HEX_DIGITS "0123456789abcdef"

// How much of the text there differs from one build to the next.
static size_t length_of_noise(const char *at)
{
	static const char *const clones[] = {".constprop", ".isra", ".part",      ".cold",
	                                     ".lto_priv",  ".llvm", ".localalias"};
	enum { RUST_HASH = 16 };
	for (size_t i = 0; i < COUNT_OF(clones); i++) {
		size_t length = strlen(clones[i]);
		if (strncmp(at, clones[i], length) == 0 && (!at[length] || at[length] == '.'))
			return length + (at[length] && isdigit((unsigned char)at[length + 1])
			                     ? 1 + strspn(at + length + 1, "0123456789")
			                     : 0);
	}
	if (text_starts_with(at, " [clone ") && strchr(at, ']'))
		return strcspn(at, "]") + 1;
	if (text_starts_with(at, "::h") && strspn(at + 3, HEX_DIGITS) == RUST_HASH && !at[3 + RUST_HASH])
		return 3 + RUST_HASH;
	// The address in the name of a class that the JVM has generated.
	if (text_starts_with(at, "/0x") || text_starts_with(at, ".0x"))
		return 3 + strspn(at + 3, HEX_DIGITS);
	// The line and column of a script's function, or of a lambda.
	size_t digits = *at == ':' ? strspn(at + 1, "0123456789") : 0;
	return digits && strchr(":)}", at[1 + digits]) ? 1 + digits : 0;
}

static bool is_program(const struct profile *profile, const char *module)
{
	enum { LONGEST_PROCESS_NAME = 15 };
	array_each (process, &profile->processes)
		if (*process->name && strncmp(text_file_name(module), process->name, LONGEST_PROCESS_NAME) == 0)
			return true;
	return false;
}

// The module is left out, since two builds of a program often differ in name. The caller frees the result.
static char *lasting_name(const struct profile *profile, uint32_t index)
{
	const struct function *function = &profile->functions.items[index];
	if (function_lacks_symbol(function))
		return must_format("[no symbol in %s]", is_program(profile, function->module)
		                                            ? "the program"
		                                            : text_file_name(function->module));
	char *name = must_strdup(function->name), *to = name;
	for (const char *at = function->name; *at;) {
		size_t noise = at == function->name ? 0 : length_of_noise(at);
		if (!noise)
			*to++ = *at++;
		at += noise;
	}
	*to = 0;
	return name;
}

static uint32_t position_of(struct diff *diff, const char *name, bool is_region)
{
	struct text_key key = map_key_of_text(name, is_region);
	return array_intern_index(&diff->items, &diff->index, key.key, key.subkey, {must_strdup(name), is_region}) +
	       1;
}

static void add(struct compared *item, enum side side, size_t run, const struct profile *profile,
                const struct row *row)
{
	while (item->weights[side].count <= run)
		array_push(&item->weights[side], 0);
	item->weights[side].items[run] += (double)row->weight;
	// One record of a wait stands for many polls.
	item->samples[side] +=
	    row->state == STATE_RUNNING ? (double)row->records : (double)row->weight / (double)profile->period;
}

void diff_add(struct diff *diff, enum side side, const struct profile *profile)
{
	const struct filter filter = {.leaves_out_sleepers = profile_has_worker(profile)};
	uint32_t *of_function = must_calloc(profile->functions.count, sizeof *of_function);
	struct map runs = {0};
	// No machine's drift changes bytes, and a run without any is a result too.
	if (profile_weighs_heap(profile)) {
		diff->is_of_heap = true;
		diff->is_absolute = !diff->is_relative;
		array_each (process, &profile->processes)
			if (process->pid && !map_get(&runs, process->run, 0))
				map_put(&runs, process->run, 0, ++diff->runs[side]);
	}
	array_each (row, &profile->rows) {
		if (!filter_accepts(&filter, profile, row))
			continue;
		uint32_t function = profile->nodes.items[row->node].function;
		uint32_t run_in_log = profile->processes.items[profile->threads.items[row->thread].process].run;
		if (!map_get(&runs, run_in_log, 0))
			map_put(&runs, run_in_log, 0, ++diff->runs[side]);
		size_t run = map_get(&runs, run_in_log, 0) - 1;
		if (!of_function[function]) {
			char *name = lasting_name(profile, function);
			of_function[function] = position_of(diff, name, false);
			free(name);
		}
		uint32_t region = row->region ? position_of(diff, profile->regions.items[row->region].path, true) : 0;
		add(&diff->total, side, run, profile, row);
		add(&diff->items.items[of_function[function] - 1], side, run, profile, row);
		if (region)
			add(&diff->items.items[region - 1], side, run, profile, row);
	}
	map_free(&runs);
	free(of_function);
}

const struct compared *diff_find(const struct diff *diff, const struct profile *profile, uint32_t function)
{
	char *name = lasting_name(profile, function);
	struct text_key key = map_key_of_text(name, false);
	uint64_t position = map_get(&diff->index, key.key, key.subkey);
	free(name);
	return position ? &diff->items.items[position - 1] : NULL;
}

static void release(struct compared *item)
{
	free(item->name);
	for (int side = 0; side < SIDES; side++)
		array_free(&item->weights[side]);
}

void diff_free(struct diff *diff)
{
	array_each (item, &diff->items)
		release(item);
	release(&diff->total);
	array_free(&diff->items);
	map_free(&diff->index);
}
