#include "tests/unit/unit.h"
#include "unwind/arch/instructions.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static void expect_rule(struct frame_shape shape, enum rule_kind kind, int cfa_offset, int fp_offset)
{
	struct rule rule = rule_from_shape(shape);
	assert_int_equal(rule.kind, kind);
	assert_int_equal(rule.cfa_offset, cfa_offset);
	assert_int_equal(rule.fp_offset, fp_offset);
}

TEST(mono_frame_on_sp)
{
	// sub rsp,0x18; mov [rsp+8],rbp; call; add rsp,0x18; ret
#define METHOD CODE("\x48\x83\xec\x18\x48\x89\x6c\x24\x08\xe8\0\0\0\0\x48\x83\xc4\x18\xc3")
	expect_rule(shape_from_prologue(METHOD, 0, false, 0), RULE_FROM_SP, 8, 0);
	expect_rule(shape_from_prologue(METHOD, 4, false, 0), RULE_FROM_SP, 32, 0);
	expect_rule(shape_from_prologue(METHOD, 14, true, 0), RULE_FROM_SP, 32, -24);
	expect_rule(shape_from_prologue(METHOD, 18, false, 0), RULE_FROM_SP, 8, 0);
}

TEST(mono_frame_that_probes_in_a_loop)
{
	// mov eax,20; again: sub rsp,0x1000; test [rsp],rsp; sub rax,1; cmp rax,0; je on; jmp again; on: sub rsp,8;
	// call
#define HUGE \
	CODE("\xb8\x14\0\0\0\x48\x81\xec\0\x10\0\0\x48\x85\x24\x24\x48\x83\xe8\x01\x48\x83\xf8\0\x74\x02\xeb\xe9" \
	     "\x48\x83\xec\x08\xe8\0\0\0\0")
	expect_rule(shape_from_prologue(HUGE, 37, true, 0), RULE_FROM_SP, 20 * 4096 + 16, 0);
	assert_int_equal(rule_from_shape(shape_from_prologue(HUGE, 16, false, 0)).kind, RULE_NONE);
}

TEST(distance_to_the_frame_pointer)
{
	// test edi,edi; jne body; ret; body: push rbp; mov rbp,rsp; push rbx; sub rsp,0x28; push rax; call
	assert_int_equal(shape_from_whole_function(
	                     CODE("\x85\xff\x75\x01\xc3\x55\x48\x89\xe5\x53\x48\x83\xec\x28\x50\xe8\0\0\0\0"))
	                     .sp_to_fp,
	                 0x38);
	// push rbp; mov rbp,rsp; sub rsp,rax; call
	assert_int_equal(shape_from_whole_function(CODE("\x55\x48\x89\xe5\x48\x29\xc4\xe8\0\0\0\0")).sp_to_fp,
	                 UNKNOWN_DISTANCE);
}

TEST(alloca_is_found_wherever_it_lies)
{
	// push rbp; mov rbp,rsp; call; ret; sub rsp,rax
	assert_true(has_variable_frame(CODE("\x55\x48\x89\xe5\xe8\0\0\0\0\xc3\x48\x29\xc4")));
	// sub rsp,8
	assert_false(has_variable_frame(CODE("\x48\x83\xec\x08")));
}

TEST(frame_found_from_its_epilogue)
{
	// add rsp,0x10; pop rbp; pop rbx; ret
	expect_rule(shape_from_code_ahead(CODE("\x48\x83\xc4\x10\x5d\x5b\xc3"), 0), RULE_FROM_SP, 40, -24);
}

RUN_TESTS(T(mono_frame_on_sp), T(mono_frame_that_probes_in_a_loop), T(distance_to_the_frame_pointer),
          T(frame_found_from_its_epilogue), T(alloca_is_found_wherever_it_lies))
