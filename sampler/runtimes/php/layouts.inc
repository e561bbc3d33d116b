// Written by scripts/php-layouts.
// 8.0.14
{"API20200930,NTS", 0, .top_frame = 488, .previous = 48, .function = 24, .instruction = 0, .call_flags = 40, .entry_flag = 131072, .internal_type = 1, .flags = 4, .closure_flag = 4194304, .name = 8, .scope = 16, .instructions = 72, .instruction_count = 68, .file = 144, .last_line = 156, .instruction_size = 32, .line = 24, .class_name = 8, .text_type = 4, .string_type = 6, .text_length = 16, .text = 24},
// 8.1.13
{"API20210902,NTS", 1, .top_frame = 488, .previous = 48, .function = 24, .instruction = 0, .call_flags = 40, .entry_flag = 131072, .internal_type = 1, .flags = 4, .closure_flag = 4194304, .name = 8, .scope = 16, .instructions = 72, .instruction_count = 68, .file = 144, .last_line = 156, .instruction_size = 32, .line = 24, .class_name = 8, .text_type = 4, .string_type = 6, .text_length = 16, .text = 24},
// 8.2.37
{"API20220829,NTS", 2, .top_frame = 488, .previous = 48, .function = 24, .instruction = 0, .call_flags = 40, .entry_flag = 131072, .internal_type = 1, .flags = 4, .closure_flag = 4194304, .name = 8, .scope = 16, .instructions = 88, .instruction_count = 80, .file = 152, .last_line = 164, .instruction_size = 32, .line = 24, .class_name = 8, .text_type = 4, .string_type = 6, .text_length = 16, .text = 24},
// 8.4.27
{"API20240924,NTS", 4, .top_frame = 488, .previous = 48, .function = 24, .instruction = 0, .call_flags = 40, .entry_flag = 131072, .internal_type = 1, .flags = 4, .closure_flag = 4194304, .name = 8, .scope = 16, .instructions = 104, .instruction_count = 96, .file = 168, .last_line = 180, .instruction_size = 32, .line = 24, .class_name = 8, .text_type = 4, .string_type = 6, .text_length = 16, .text = 24},
// 8.5.9
{"API20250925,NTS", 5, .top_frame = 512, .previous = 48, .function = 24, .instruction = 0, .call_flags = 40, .entry_flag = 131072, .internal_type = 1, .flags = 4, .closure_flag = 4194304, .name = 8, .scope = 16, .instructions = 104, .instruction_count = 96, .file = 168, .last_line = 180, .instruction_size = 32, .line = 24, .class_name = 8, .text_type = 4, .string_type = 6, .text_length = 16, .text = 24},
