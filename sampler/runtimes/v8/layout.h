// Where V8 keeps things. Offsets count from an object's first byte.
#pragma once

#include "unwind/elf/image.h"

// These come from the v8dbg_ symbols that V8 exports for debuggers.
#define EACH_EXPORTED_MEMBER(X) \
	X(pointer_size, "TaggedSize") \
	X(frame_closure, "off_fp_function") \
	X(frame_bytecode, "off_fp_bytecode_array") \
	X(map_type, "class_Map__instance_type__uint16_t") \
	X(closure_function, "class_JSFunction__shared__SharedFunctionInfo") \
	X(function_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE") \
	X(script_type, "type_Script__SCRIPT_TYPE") \
	X(scope_type, "type_ScopeInfo__SCOPE_INFO_TYPE") \
	X(bytecode_type, "type_BytecodeArray__BYTECODE_ARRAY_TYPE") \
	X(code_type, "type_Code__CODE_TYPE") \
	X(first_other_than_string, "FirstNonstringType") \
	X(string_length, "class_String__length__int32_t") \
	X(string_encoding_mask, "StringEncodingMask") \
	X(narrow_string, "OneByteStringTag") \
	X(string_form_mask, "StringRepresentationMask") \
	X(flat_string, "SeqStringTag") \
	X(joined_string, "ConsStringTag") \
	X(sliced_string, "SlicedStringTag") \
	X(external_string, "ExternalStringTag")

#define DECLARE_MEMBER(member, ...) int64_t member;

struct v8_layout {
	EACH_EXPORTED_MEMBER(DECLARE_MEMBER)

	// Some or all versions have no symbols for the rest, which versions.c lists.
	int64_t major, minor;
	int64_t function_data, function_scope, function_script;
	int64_t script_id, script_name, script_source, script_first_line, script_first_column, script_functions;
	int64_t list_length, list_items;
	int64_t scope_flags, scope_of_function, scope_variable_count, scope_variables;
	int64_t scope_table_from; // with this many variables, one table replaces their names
	int64_t scope_start;      // 0 if the position follows the names
	// A stream is the object that holds instructions. Where `stream_code` is 0, it is the Code itself.
	int64_t stream_type, stream_start, stream_code;
	int64_t code_stream, code_size, code_flags, code_data, baseline_kind, regexp_kind;
	int64_t deopt_function;
	int64_t wrapper_function; // 0 unless `deopt_function` leads to a wrapper
};

// Ends with a `major` of 0.
extern const struct v8_layout v8_versions[];

enum v8_match { NOT_V8, V8_UNKNOWN, V8_KNOWN };

// For an unknown V8, it sets only the version.
enum v8_match v8_layout_read(struct v8_layout *layout, struct image *image);
