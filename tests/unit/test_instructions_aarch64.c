#include "tests/unit/unit.h"
#include "unwind/arch/instructions.h"

#define CODE(...) \
	(const uint8_t *)(const uint32_t[]){__VA_ARGS__}, sizeof(const uint32_t[]) \
	{ \
		__VA_ARGS__ \
	}
#define CALL 0x94000010
#define RETURN 0xd65f03c0

static void expect_rule(struct frame_shape shape, enum rule_kind kind, int cfa_offset, int return_offset)
{
	struct rule rule = rule_from_shape(shape);
	assert_int_equal(rule.kind, kind);
	assert_int_equal(rule.cfa_offset, cfa_offset);
	assert_int_equal(rule.return_offset, return_offset);
	assert_int_equal(rule.fp_offset, return_offset ? return_offset - WORD : 0);
}

TEST(mono_frame_at_each_instruction)
{
	// stp x29,x30,[sp,#-48]!; mov x29,sp; bl; mov sp,x29; ldp x29,x30,[sp],#48; ret
#define METHOD CODE(0xa9bd7bfd, 0x910003fd, CALL, 0x910003bf, 0xa8c37bfd, RETURN)
	expect_rule(shape_from_prologue(METHOD, 0, false, 0), RULE_FROM_SP, 0, 0);
	expect_rule(shape_from_prologue(METHOD, 4, false, 0), RULE_FROM_SP, 48, -40);
	expect_rule(shape_from_prologue(METHOD, 12, true, 0), RULE_FROM_FP, 48, -40);
	expect_rule(shape_from_prologue(METHOD, 16, false, 0), RULE_FROM_FP, 48, -40);
	expect_rule(shape_from_prologue(METHOD, 20, false, 0), RULE_FROM_SP, 0, 0);
}

TEST(mono_frame_too_large_for_one_instruction)
{
	// mov x16,#0x2340; movk x16,#1,lsl 16; mov x17,sp; sub x17,x17,x16; mov sp,x17; stp x29,x30,[sp]; mov
	// x29,sp; bl
	expect_rule(shape_from_prologue(CODE(0xd2846810, 0xf2a00030, 0x910003f1, 0xcb100231, 0x9100023f, 0xa9007bfd,
	                                     0x910003fd, CALL),
	                                32, true, 0),
	            RULE_FROM_FP, 0x12340, -0x12338);
}

TEST(distance_to_the_frame_pointer)
{
	// cbnz x0,body; ret; body: sub sp,sp,#64; stp x29,x30,[sp,#48]; add x29,sp,#48; bl
	assert_int_equal(
	    shape_from_whole_function(CODE(0xb5000040, RETURN, 0xd10103ff, 0xa9037bfd, 0x9100c3fd, CALL)).sp_to_fp,
	    48);
	// stp x29,x30,[sp,#-16]!; mov x29,sp; sub sp,sp,x0; bl
#define WITH_ALLOCA CODE(0xa9bf7bfd, 0x910003fd, 0xcb2063ff, CALL)
	assert_int_equal(shape_from_whole_function(WITH_ALLOCA).sp_to_fp, UNKNOWN_DISTANCE);
	assert_true(has_variable_frame(WITH_ALLOCA));
	assert_false(has_variable_frame(METHOD));
}

TEST(frame_found_from_its_epilogue)
{
	// ldp x29,x30,[sp],#32; autiasp; ret
	expect_rule(shape_from_code_ahead(CODE(0xa8c27bfd, 0xd50323bf, RETURN), 0), RULE_FROM_SP, 32, -24);
	// stp x29,x30,[sp,#-16]!; bl; ldp x29,x30,[sp],#16; ret
	expect_rule(shape_from_code_ahead(CODE(0xa9bf7bfd, CALL, 0xa8c17bfd, RETURN), 0), RULE_FROM_SP, 0, 0);
}

TEST(branches_that_authenticate)
{
	int64_t displacement;
	// ldp x29,x30,[sp],#32; retaa
	expect_rule(shape_from_code_ahead(CODE(0xa8c27bfd, 0xd65f0bff), 0), RULE_FROM_SP, 32, -24);
	// blraa x1,x2
	assert_int_equal(call_ending_at(CODE(0xd73f0822), &displacement), CALL_INDIRECT);
	// braa x1,x2
	assert_true(exits_of_function(CODE(0xd71f0822)).may_jump_away);
}

TEST(exits_of_a_function)
{
	// nop; bl; bl; b to the start; ret
	struct exits exits = exits_of_function(CODE(0xd503201f, CALL, CALL, 0x17fffffd, RETURN));
	assert_int_equal(exits.first_call_end, 8);
	assert_false(exits.may_jump_away);
	assert_int_equal(exits_of_function(CODE(RETURN)).first_call_end, 0);
	// Each before a ret: b past the end, cbz to before the start, and br x16
	assert_true(exits_of_function(CODE(0x14000002, RETURN)).may_jump_away);
	assert_true(exits_of_function(CODE(0xb4ffffe0, RETURN)).may_jump_away);
	assert_true(exits_of_function(CODE(0xd61f0200, RETURN)).may_jump_away);
	// stp x29,x30,[sp,#-16]!; br x0; and then ldp x29,x30,[sp],#16; br x0
	assert_false(exits_of_function(CODE(0xa9bf7bfd, 0xd61f0000)).may_jump_away);
	assert_true(exits_of_function(CODE(0xa9bf7bfd, 0xd61f0000, 0xa8c17bfd, 0xd61f0000)).may_jump_away);
}

TEST(plt_entries)
{
	// adrp x16,+0x1f000; ldr x17,[x16,#24]; add x16,x16,#24; br x17
#define ENTRY CODE(0xf00000f0, 0xf9400e11, 0x91006210, 0xd61f0220)
	assert_int_equal(plt_entry_slot(ENTRY, 0x1640), 0x20018);
	expect_rule(shape_from_code_ahead(ENTRY, 4), RULE_FROM_SP, 0, 0);
}

RUN_TESTS(T(mono_frame_at_each_instruction), T(mono_frame_too_large_for_one_instruction),
          T(distance_to_the_frame_pointer), T(frame_found_from_its_epilogue), T(branches_that_authenticate),
          T(exits_of_a_function), T(plt_entries))
