// Written by scripts/probe-v8.
#include "sampler/runtimes/v8/layout.h"

// clang-format off
const struct v8_layout v8_versions[] = {
	// Node 18.20.5
	{.major = 10, .minor = 2, .function_data = 8, .function_script = 32, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 16, .scope_flags = 12,
	 .scope_of_function = 2, .scope_variable_count = 24, .scope_variables = 32, .scope_table_from = 75,
	 .scope_start = 0, .stream_start = 128, .stream_type = 240, .stream_code = 0, .code_stream = 0,
	 .code_size = 40, .code_flags = 48, .regexp_kind = 3, .baseline_kind = 11, .code_data = 16,
	 .deopt_function = 64, .wrapper_function = 0},
	// Node 20.20.2
	{.major = 11, .minor = 3, .function_data = 8, .function_script = 32, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 16, .scope_flags = 12,
	 .scope_of_function = 2, .scope_variable_count = 24, .scope_variables = 32, .scope_table_from = 75,
	 .scope_start = 0, .stream_start = 16, .stream_type = 252, .stream_code = 8, .code_stream = 32,
	 .code_size = 56, .code_flags = 48, .regexp_kind = 3, .baseline_kind = 11, .code_data = 16,
	 .deopt_function = 64, .wrapper_function = 0},
	// Node 22.22.3
	{.major = 12, .minor = 4, .function_data = 8, .function_script = 32, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 16, .scope_flags = 12,
	 .scope_of_function = 2, .scope_variable_count = 24, .scope_variables = 32, .scope_table_from = 75,
	 .scope_start = 0, .stream_start = 32, .stream_type = 210, .stream_code = 8, .code_stream = 32,
	 .code_size = 52, .code_flags = 48, .regexp_kind = 3, .baseline_kind = 10, .code_data = 8,
	 .deopt_function = 64, .wrapper_function = 0},
	// Node 24.16.0
	{.major = 13, .minor = 6, .function_data = 8, .function_script = 40, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 24, .scope_flags = 8, .scope_of_function = 4,
	 .scope_variable_count = 24, .scope_variables = 48, .scope_table_from = 75, .scope_start = 32,
	 .stream_start = 32, .stream_type = 192, .stream_code = 8, .code_stream = 32, .code_size = 56,
	 .code_flags = 52, .regexp_kind = 3, .baseline_kind = 10, .code_data = 8, .deopt_function = 72,
	 .wrapper_function = 8},
	// Node 25.8.2
	{.major = 14, .minor = 1, .function_data = 8, .function_script = 40, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 24, .scope_flags = 8, .scope_of_function = 4,
	 .scope_variable_count = 24, .scope_variables = 48, .scope_table_from = 75, .scope_start = 32,
	 .stream_start = 32, .stream_type = 191, .stream_code = 8, .code_stream = 32, .code_size = 56,
	 .code_flags = 52, .regexp_kind = 3, .baseline_kind = 10, .code_data = 8, .deopt_function = 72,
	 .wrapper_function = 8},
	// Node 26.10.0
	{.major = 14, .minor = 6, .function_data = 8, .function_script = 40, .script_id = 64, .script_name = 16,
	 .script_source = 8, .script_first_line = 24, .script_first_column = 32, .list_items = 16,
	 .script_functions = 88, .list_length = 12, .function_scope = 24, .scope_flags = 8, .scope_of_function = 4,
	 .scope_variable_count = 24, .scope_variables = 48, .scope_table_from = 75, .scope_start = 32,
	 .stream_start = 32, .stream_type = 192, .stream_code = 8, .code_stream = 32, .code_size = 56,
	 .code_flags = 52, .regexp_kind = 4, .baseline_kind = 11, .code_data = 8, .deopt_function = 72,
	 .wrapper_function = 8},
	{0},
};
