// The reader of .NET's code heaps, with the input as the memory of a process. Every address leads somewhere
// into it, so that any word will do as a pointer.
#include "sampler/runtimes/dotnet/metadata.h"
#include "sampler/runtimes/dotnet/runtime.h"
#include "sampler/target/target.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t *memory;
static size_t memory_size;

static size_t read_memory(UNUSED int tid, uint64_t address, void *bytes, size_t size)
{
	size_t offset = address % memory_size, got = min_u64(size, memory_size - offset);
	memcpy(bytes, memory + offset, got);
	return got;
}

// A fuzzer does not find its way from a method to valid metadata, so an assembly's is also read directly.
static void name_methods(const uint8_t *data, size_t size)
{
	enum { MOST_ROWS = 32 };
	const uint8_t *start = memmem(data, size, "BSJB", 4);
	struct metadata metadata = {0};
	if (!start || !metadata_open(&metadata, cursor_over(start, size - (size_t)(start - data))))
		return;
	for (uint32_t row = 0; row <= min_u64(metadata.row_counts[TABLE_METHOD], MOST_ROWS); row++)
		free(metadata_method_name(&metadata, row));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { OLDEST = 8, VERSIONS = 3, ADDRESSES = 4 };
	static const struct target_operations operations = {.read_memory = read_memory};
	if (!size)
		return 0;
	name_methods(data, size);
	memory = data;
	memory_size = size;
	target_set_core(&operations);
	struct dotnet_runtime runtime = {CORE_PID, dotnet_layout_of(OLDEST + data[0] % VERSIONS), WORD};
	for (uint64_t i = 0; i < ADDRESSES; i++) {
		uint64_t address = dotnet_number(&runtime, (2 + i) * WORD, WORD);
		struct dotnet_code code = dotnet_find_code(&runtime, address);
		if (code.kind == DOTNET_METHOD && address - code.start >= code.size)
			abort();
		free(dotnet_method_name(&runtime, code.kind == DOTNET_METHOD ? code.method : address));
	}
	dotnet_forget_modules(&runtime);
	if (runtime.size_of_modules)
		abort();
	target_set_core(NULL);
	return 0;
}
