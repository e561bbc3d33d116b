// make_code_log FILE MACHINE: writes a log of one function, `given`, whose code is stdin and lies at 0x401000.
// Its first instruction has 3 samples. The one at offset 4 has 1, and is of `inner`, which is inlined from
// there on. 0x402000 is named `far_away`. It also prints the bare records, as a seed for the fuzzer.
#include <stdio.h>

#include "unwind/jit/source_map.h"
#include "writer/log.h"
#include "writer/sonde/decoder.h"

enum { START = 0x401000 };

static void log_lines(struct log *log, uint32_t file)
{
	struct source_map_builder builder = {0};
	source_map_add(&builder, 0, &(struct source_place){"", "/src/given.c", 3}, 1);
	source_map_add(&builder, 4, (struct source_place[]){{"inner", "/src/given.c", 1}, {"", "/src/given.c", 4}},
	               2);
	bytes_t map = source_map_finish(&builder);
	log_code_lines(log, 1, map.items, map.count, &file, 1);
	array_free(&map);
}

static void write_log(struct output *output, uint64_t machine)
{
	static uint8_t bytes[LARGEST_LOGGED_CODE];
	struct log *log =
	    log_open(output, DIALECT_SONDE,
	             &(struct log_info){MODE_CPU, MILLISECOND, 2048, 0, 0, 100, "given", "made up", ""});
	struct log_thread thread = {1, 1, 100, .name = "given"};
	log_process(log, &(struct log_process){1, 100, "given", ""});
	log_thread(log, &thread);
	uint32_t module = log_module(log, "/bin/given", "01"), file = log_module(log, "/src/given.c", "");
	uint32_t function = log_function(log, module, FUNCTION_NATIVE, "given", 0),
	         inner = log_function(log, module, FUNCTION_NATIVE, "inner", 0);
	log_function_start(log, function, file, 2);
	for (uint32_t i = 0; i < 2; i++) {
		uint32_t frame = log_add_frame(log, i + 1, module, START + 4 * i);
		log_set_code_of_frame(log, frame, 1);
		log_name_frame(log, frame, function);
		log_place_frame(log, frame, (struct log_place[]){{function, file, 3 + i}, {inner, file, 1}}, i + 1);
		log_sample(
		    log, &(struct log_sample){&thread, log_stack(log, 0, frame), .weight = (i ? 1 : 3) * MILLISECOND});
	}
	log_code(log, 1, &(struct log_code){machine, START, START, bytes, fread(bytes, 1, sizeof bytes, stdin)});
	log_code_target(log, 1, START + 0x1000, "far_away");
	log_lines(log, file);
	log_close(log, SECOND, (uint64_t[TOTAL_COUNT]){0});
}

static bool print_records(const char *path, struct error *error)
{
	struct input input = {0};
	struct log_loss loss = {0};
	struct sonde_decoder decoder = {&loss};
	if (!input_open(&input, path, error))
		return false;
	bool works = sonde_decode_header(&input, &loss, error);
	while (works && sonde_decode_chunk(&decoder, &input))
		fwrite(decoder.records.at, 1, decoder.records.left, stdout);
	sonde_decoder_free(&decoder);
	input_close(&input);
	return works;
}

int main(int count, char **arguments)
{
	struct error error;
	struct output *output = count > 2 ? output_to_file(arguments[1], &error) : NULL;
	if (!output)
		return 1;
	write_log(output, strtoull(arguments[2], NULL, 10));
	return !print_records(arguments[1], &error);
}
