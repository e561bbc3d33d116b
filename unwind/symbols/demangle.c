#include "unwind/symbols/demangle.h"

#include <setjmp.h>
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/containers/bytes.h"

// A short symbol can expand exponentially. Past this it is shown mangled.
enum { LONGEST_RESULT = 16 * 1024 };

struct result {
	char text[LONGEST_RESULT];
	size_t length;
	jmp_buf too_long;
};

static void append(const char *piece, size_t length, void *context)
{
	struct result *result = context;
	if (length >= sizeof result->text - result->length)
		longjmp(result->too_long, 1);
	memcpy(result->text + result->length, piece, length);
	result->length += length;
}

bool is_rust_closure(const char *symbol)
{
	return strstr(symbol, "closure$u7d$$u7d$17h") || strstr(symbol, "{{closure}}::h");
}

static bool try_demanglers(const char *symbol, struct result *result)
{
	if (setjmp(result->too_long))
		return false;
	// Rust's older scheme is a subset of C++'s, so it goes first.
	if (rust_demangle_callback(symbol, is_rust_closure(symbol) ? DMGL_VERBOSE : DMGL_NO_OPTS, append, result))
		return true;
	result->length = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, append, result);
}

char *demangle(const char *symbol)
{
	// Drops a version suffix, as in memcpy@@GLIBC_2.14.
	char *bare = must_strndup(symbol, 1 + strcspn(*symbol ? symbol + 1 : symbol, "@"));
	struct result result;
	result.length = 0;
	if (bare[0] != '_' || !try_demanglers(bare, &result))
		return bare;
	free(bare);
	return must_strndup(result.text, result.length);
}
