// Written by scripts/probe-mono.
#include "sampler/runtimes/mono/jit/layout.h"

// clang-format off
const struct mono_layout mono_versions[] = {
	{"6.12.0.", .domain_table = 328, .table_count = 8, .table_chunks = 16, .chunk_count = 4, .chunk_end = 8,
	 .chunk_items = 24, .info_start = 16, .info_size = 28, .method_class = 8, .method_signature = 16,
	 .method_name = 24, .method_wrapper = 258, .class_name = 64, .class_namespace = 72, .class_outer = 48,
	 .class_type = 176, .signature_count = 8, .signature_parameters = 16, .type_kind = 10,
	 .type_is_reference = 89, .parameter_name = 32},
	{"6.8.0.", .domain_table = 328, .table_count = 8, .table_chunks = 16, .chunk_count = 4, .chunk_end = 8,
	 .chunk_items = 24, .info_start = 16, .info_size = 28, .method_class = 8, .method_signature = 16,
	 .method_name = 24, .method_wrapper = 258, .class_name = 64, .class_namespace = 72, .class_outer = 48,
	 .class_type = 176, .signature_count = 8, .signature_parameters = 16, .type_kind = 10,
	 .type_is_reference = 89, .parameter_name = 32},
	{0},
};
