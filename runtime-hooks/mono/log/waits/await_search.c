// Finds the awaits in the IL of MoveNext. Before each, mcs and Roslyn store a new constant in the state field,
// and the next awaiter field that they touch is that await's.
#include <mono/metadata/loader.h>
#include <mono/metadata/metadata.h>
#include <mono/metadata/opcodes.h>
#include <mono/metadata/row-indexes.h>
#include <mono/metadata/tokentype.h>

#include "base/containers/cursor.h"
#include "base/text.h"
#include "runtime-hooks/mono/log/waits/waits.h"

// Moves past it. Gives 0 for a switch's table.
static uint64_t take_operand(struct cursor *code, MonoOpcodeEnum opcode)
{
	switch (mono_opcodes[opcode].argument) {
	case MonoInlineNone: return 0;
	case MonoShortInlineVar:
	case MonoShortInlineBrTarget:
	case MonoShortInlineI: return cursor_fixed(code, 1);
	case MonoInlineVar: return cursor_fixed(code, 2);
	case MonoInlineR:
	case MonoInlineI8: return cursor_fixed(code, 8);
	case MonoInlineSwitch: cursor_take(code, 4 * cursor_fixed(code, 4)); return 0;
	default: return cursor_fixed(code, 4);
	}
}

// By the tables alone, so that nothing is loaded.
static const char *name_of_field(MonoImage *image, uint32_t token)
{
	bool is_own = mono_metadata_token_code(token) == MONO_TOKEN_FIELD_DEF;
	const MonoTableInfo *table =
	    mono_image_get_table_info(image, is_own ? MONO_TABLE_FIELD : MONO_TABLE_MEMBERREF);
	int row = (int)mono_metadata_token_index(token);
	if (!row || row > mono_table_info_get_rows(table))
		return "";
	return mono_metadata_string_heap(
	    image, mono_metadata_decode_row_col(table, row - 1, is_own ? MONO_FIELD_NAME : MONO_MEMBERREF_NAME));
}

// Roslyn also copies the constant to a local. Gives -1 if the value on top is no constant, or is negative.
static int32_t constant_after(MonoOpcodeEnum opcode, uint64_t operand, int32_t before)
{
	if (opcode >= MONO_CEE_LDC_I4_0 && opcode <= MONO_CEE_LDC_I4_8)
		return opcode - MONO_CEE_LDC_I4_0;
	if (opcode == MONO_CEE_LDC_I4_S || opcode == MONO_CEE_LDC_I4)
		return operand <= (opcode == MONO_CEE_LDC_I4 ? INT32_MAX : INT8_MAX) ? (int32_t)operand : -1;
	bool keeps_it = opcode == MONO_CEE_DUP || opcode == MONO_CEE_STLOC_S ||
	                (opcode >= MONO_CEE_STLOC_0 && opcode <= MONO_CEE_STLOC_3);
	return keeps_it ? before : -1;
}

found_awaits_t awaits_search(MonoMethod *move_next, const char *state_field)
{
	found_awaits_t found = {0};
	MonoClass *class = mono_method_get_class(move_next);
	MonoMethodHeader *header = mono_method_get_header(move_next);
	if (!header)
		return found;
	uint32_t size, depth;
	const uint8_t *start = mono_method_header_get_code(header, &size, &depth);
	int32_t constant = -1;
	for (struct cursor code = cursor_over(start, size); code.left && !code.overrun;) {
		uint32_t offset = (uint32_t)(code.at - start);
		// This stops at the opcode's last byte.
		const uint8_t *last = code.at;
		MonoOpcodeEnum opcode = mono_opcode_value(&last, start + size);
		if (opcode < 0 || opcode >= MONO_CEE_LAST)
			break;
		cursor_take(&code, (size_t)(last + 1 - code.at));
		uint64_t operand = take_operand(&code, opcode);
		const char *field = opcode == MONO_CEE_STFLD || opcode == MONO_CEE_LDFLDA
		                        ? name_of_field(mono_class_get_image(class), (uint32_t)operand)
		                        : "";
		if (opcode == MONO_CEE_STFLD && constant >= 0 && strcmp(field, state_field) == 0)
			array_push(&found, {constant, offset});
		else if (found.count && !found.items[found.count - 1].awaiter &&
		         (text_starts_with(field, "$awaiter") || text_starts_with(field, "<>u__")))
			found.items[found.count - 1].awaiter = mono_class_get_field_from_name(class, field);
		constant = constant_after(opcode, operand, constant);
	}
	mono_metadata_free_mh(header);
	return found;
}
