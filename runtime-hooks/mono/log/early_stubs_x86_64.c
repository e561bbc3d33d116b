#include <string.h>

#include "runtime-hooks/mono/log/hooks.h"

// mov [rsp-0x18],r11; pop r11; push rbp
#define ENTRY "\x4c\x89\x5c\x24\xe8\x41\x5b\x55"
// leave; jmp [rsp-0x10]
#define EXIT "\xc9\xff\x64\x24\xf0"
enum { LONGEST_TRAMPOLINE = 1024 };

void early_stubs_search(const char *start, const char *end)
{
	for (const char *at = start; (at = memmem(at, (size_t)(end - at), ENTRY, strlen(ENTRY)));) {
		size_t size = min_u64((size_t)(end - at), LONGEST_TRAMPOLINE);
		const char *next = memmem(at + 1, size - 1, ENTRY, strlen(ENTRY));
		if (next)
			size = (size_t)(next - at);
		const char *exit = memmem(at, size, EXIT, strlen(EXIT));
		if (exit)
			size = (size_t)(exit - at) + strlen(EXIT);
		// The stub that calls it leaves the address of its argument on the stack.
		code_report_stub(at, size, "(trampoline) generic", sizeof(void *));
		at += size;
	}
}
