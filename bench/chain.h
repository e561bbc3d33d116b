// A chain of distinct functions with frames of ordinary size. With main and libc's, the stack is 64 frames
// deep.
#pragma once

typedef void chain_end(void);

#define LINK(name, callee) \
	__attribute__((noinline, unused)) static void name(chain_end *end) \
	{ \
		volatile char locals[40]; \
		locals[0] = __COUNTER__; \
		callee; \
		locals[1] = locals[0]; \
	}
#define FOUR(name, callee) \
	LINK(name##3, callee) LINK(name##2, name##3(end)) LINK(name##1, name##2(end)) LINK(name, name##1(end))
#define TWELVE(name, callee) FOUR(name##c, callee) FOUR(name##b, name##c(end)) FOUR(name, name##b(end))

// clang-format off
TWELVE(fifth, end())
TWELVE(fourth, fifth(end))
TWELVE(third, fourth(end))
TWELVE(second, third(end))
FOUR(inner, second(end))
FOUR(outer, inner(end))
LINK(run_chain, outer(end))
LINK(one_more, second(end))
LINK(two_more, one_more(end))
LINK(run_shorter_chain, two_more(end))
// clang-format on
