// What is known of one piece of code that a runtime generated.
#pragma once

#include "base/common.h"

// How its frames are laid out.
enum frame_style {
	FRAMES_UNKNOWN,                // found by decoding its instructions
	FRAMES_OF_MONO,                // SP moves only on entry and exit
	FRAMES_FP_AT_CALLS,            // it has a frame pointer whenever it calls
	FRAMES_FP_ALWAYS,              // other code sets its frame up
	FRAMES_OF_HOTSPOT_INTERPRETER, // as FRAMES_FP_ALWAYS, and the frame holds its method's address
	FRAMES_OF_HOTSPOT,             // its compiled methods and stubs
	FRAMES_OF_HOTSPOT_ADAPTER,     // between compiled code and the interpreter, on x86-64
	FRAMES_OF_RUNTIME,             // the rule of the code's `runtime` applies
	FRAME_STYLE_COUNT
};

// Holds from its offset on. The layout is that of sonde.h's.
struct unwind_row {
	uint32_t offset, is_from_fp;
	int32_t cfa_offset;
	int16_t fp_offset, return_offset;
};

struct generated_code {
	uint64_t start;
	size_t size;
	const char *name;
	bool is_stub;
	enum frame_style style;
	unsigned pushed;           // bytes that lie above its return address on entry
	const uint8_t *bytes;      // NULL if they have to be read from the process
	const uint8_t *source_map; // see source_map.h
	size_t source_map_size;
	uint64_t method;               // its id in events, or 0
	bool is_hidden_wrapper;        // it is left out of the stacks of events
	const struct unwind_row *rows; // by offset; they take the place of the style, and need not be aligned
	size_t row_count;
	const struct runtime_unwinder *runtime; // the one that recognised its name, or NULL
};
