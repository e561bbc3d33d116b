// One process's CoreCLR, as read from outside.
#pragma once

#include "base/containers/bytes.h"
#include "unwind/space.h"

// The offsets that differ between major versions. Those that do not are constants where they are used.
struct dotnet_layout {
	unsigned major;
	unsigned module_name, module_file; // Module's simple name, and its PEAssembly
	unsigned loaded_image;             // in a PEImage
	unsigned dynamic_name;             // in a DynamicMethodDesc
};

struct dotnet_runtime {
	int pid;
	const struct dotnet_layout *layout; // NULL for a version that is not known
	uint64_t globals;                   // g_dacTable, which lists their addresses for debuggers
	uint64_t range_map;                 // 0 until the runtime has filled that table in
	struct map modules;                 // see method_names.c
	size_t size_of_modules;
	struct map stub_pages; // see stubs.c
	uint64_t next_search_for_stubs;
};

// runtime.c
const struct dotnet_layout *dotnet_layout_of(unsigned major);
// `module` is libcoreclr.so.
struct dotnet_runtime dotnet_runtime_of(int pid, const struct code_range *module);
// These give zeros, or fewer bytes, for what cannot be read. The caller frees the bytes and the text.
uint64_t dotnet_number(const struct dotnet_runtime *runtime, uint64_t address, size_t size);
bytes_t dotnet_bytes(const struct dotnet_runtime *runtime, uint64_t address, size_t size);
char *dotnet_text(const struct dotnet_runtime *runtime, uint64_t address);

// code_heaps.c
struct dotnet_code {
	enum { DOTNET_NO_CODE, DOTNET_UNLISTED, DOTNET_PRECOMPILED, DOTNET_STUB, DOTNET_METHOD } kind;
	bool can_be_freed;
	uint64_t start; // of a method's function, or of a precompiled assembly
	// The rest is for a method. Each of its exception handlers is a function of its own.
	uint64_t size;
	bool is_osr;
	uint64_t method; // its MethodDesc
};

// An address is unlisted if it is in none of the runtime's sections of code.
struct dotnet_code dotnet_find_code(struct dotnet_runtime *runtime, uint64_t address);

// stubs.c
// Whether an unlisted address is in the runtime's own code, as its write barriers and thunks of delegates are.
bool dotnet_is_unlisted_stub(struct dotnet_runtime *runtime, uint64_t address);
// For a thread that was in a stub with that SP. Fails unless a return address is near.
bool dotnet_find_stub_row(struct dotnet_runtime *runtime, const struct space *space,
                          const struct stack_memory *memory, uint64_t sp, struct unwind_row *row);

// method_names.c
// Whether it is a DynamicMethod, or a stub that the runtime has written in IL.
bool dotnet_is_dynamic(const struct dotnet_runtime *runtime, uint64_t method);
// NULL if it cannot be read. The caller frees it.
char *dotnet_method_name(struct dotnet_runtime *runtime, uint64_t method);
void dotnet_forget_modules(struct dotnet_runtime *runtime);
