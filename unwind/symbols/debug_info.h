// What a file's debug information says about an address, wherever that information is kept: in the file, in
// another one by build id or debug link, in MiniDebugInfo, or on a debuginfod server.
//
// It shares nothing with the file's image, so it can be used on another thread.
#pragma once

#include "unwind/elf/image.h"
#include "unwind/jit/source_map.h"

struct debug_info;

// Reads nothing yet. Gives NULL if the image's file cannot be read.
struct debug_info *debug_info_open(struct image *image, bool may_download);
void debug_info_free(struct debug_info *info);

struct debug_answer {
	char *symbol;            // demangled; NULL if there is none, or none was asked for
	uint64_t sizeless_start; // not 0 if the symbol has no size, and so may end before the address
	source_places_t places;  // they own their strings
	bytes_t source_map;
};

struct debug_answer debug_info_find(struct debug_info *info, uint64_t address, bool wants_symbol);
// The source map of one function's code, with offsets from `start`. The places then list its files.
struct debug_answer debug_info_map(struct debug_info *info, uint64_t start, size_t size);
// The symbol that covers an address, with the distance from its start, as in "main+0x1c". The caller frees it.
// NULL if there is none.
char *debug_info_label(struct debug_info *info, uint64_t address);
void debug_answer_free(struct debug_answer *answer);
// Whether a lookup has shown that there is nothing beyond the image's own symbols. Any thread may ask.
bool debug_info_is_bare(const struct debug_info *info);
// Whether it is a system library's large debug file, which takes tens of milliseconds to unpack. The first call
// has to come before any lookup, and so does the second function.
bool debug_info_is_costly(struct debug_info *info);
void debug_info_keep_to_symbols(struct debug_info *info);
