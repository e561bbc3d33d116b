// Spells a method from Mono's own structures.
#include <stdio.h>

#include "base/containers/cursor.h"
#include "sampler/runtimes/mono/jit/layout.h"
#include "sampler/target/target.h"

enum { LONGEST_NAME = 2048, LONGEST_PART = 512, DEEPEST = 16, MOST_STEPS = 1024 };

// ECMA-335's element types.
enum {
	POINTER = 0x0f,
	VALUE_TYPE = 0x11,
	CLASS,
	TYPE_PARAMETER,
	ARRAY_WITH_RANK,
	GENERIC_INSTANCE,
	VECTOR = 0x1d,
	METHOD_PARAMETER
};

struct speller {
	const struct mono_runtime *mono;
	bytes_t text;
	unsigned depth, steps;
	bool has_failed;
};

uint64_t mono_number(const struct mono_runtime *mono, uint64_t address, size_t size)
{
	uint64_t number = 0;
	return target_read_memory(mono->pid, address, &number, size) == size ? number : 0;
}

static uint64_t word_at(const struct speller *speller, uint64_t address)
{
	return mono_number(speller->mono, address, WORD);
}

static uint64_t bits_at(const struct mono_runtime *mono, uint64_t address, uint32_t first, unsigned count)
{
	return mono_number(mono, address + first / 8, 2) >> first % 8 & ((1U << count) - 1);
}

static void put(struct speller *speller, const char *text)
{
	if (speller->text.count < LONGEST_NAME)
		bytes_append(&speller->text, text, strlen(text));
}

// Follows the pointer at that address. Returns whether there is any text.
static bool put_text(struct speller *speller, uint64_t address)
{
	char text[LONGEST_PART] = "";
	speller->has_failed |=
	    !target_read_memory(speller->mono->pid, word_at(speller, address), text, sizeof text - 1);
	put(speller, text);
	return *text;
}

static void put_class_name(struct speller *speller, uint64_t class)
{
	const struct mono_layout *layout = speller->mono->layout;
	uint64_t classes[DEEPEST] = {class};
	size_t count = 1;
	while (count < DEEPEST && (class = word_at(speller, class + layout->class_outer)))
		classes[count++] = class;
	while (count--) {
		if (put_text(speller, classes[count] + layout->class_namespace))
			put(speller, ".");
		put_text(speller, classes[count] + layout->class_name);
		put(speller, count ? "/" : "");
	}
}

// NOLINTBEGIN(misc-no-recursion): DEEPEST bounds it
static void put_type(struct speller *speller, uint64_t type);

static void put_types(struct speller *speller, uint64_t list, uint64_t count, const char *separator)
{
	for (uint64_t i = 0; i < count && !speller->has_failed; i++) {
		put(speller, i ? separator : "");
		put_type(speller, word_at(speller, list + i * WORD));
	}
}

// An instance begins with its class and its list of arguments, and that with an id and a count.
static void put_instance(struct speller *speller, uint64_t instance)
{
	uint64_t arguments = word_at(speller, instance + WORD);
	put_class_name(speller, word_at(speller, instance));
	put(speller, "<");
	put_types(speller, arguments + WORD, mono_number(speller->mono, arguments + sizeof(uint32_t), 2), ", ");
	put(speller, ">");
}

static void put_composed_type(struct speller *speller, uint64_t kind, uint64_t data)
{
	const struct mono_layout *layout = speller->mono->layout;
	char rank[8];
	switch (kind) {
	case POINTER:
		put_type(speller, data);
		put(speller, "*");
		break;
	case VECTOR:
		put_type(speller, data + layout->class_type);
		put(speller, "[]");
		break;
	case ARRAY_WITH_RANK:
		put_type(speller, word_at(speller, data) + layout->class_type);
		snprintf(rank, sizeof rank, "[%u]", (uint8_t)mono_number(speller->mono, data + WORD, 1));
		put(speller, rank);
		break;
	case VALUE_TYPE:
	case CLASS: put_class_name(speller, data); break;
	case GENERIC_INSTANCE: put_instance(speller, data); break;
	case TYPE_PARAMETER:
	case METHOD_PARAMETER:
		if (word_at(speller, data + layout->parameter_name))
			put_text(speller, data + layout->parameter_name);
		else
			put(speller, "T");
		break;
	default: speller->has_failed = true;
	}
}

static void put_type(struct speller *speller, uint64_t type)
{
	static const char *const simple[] = {NULL,
	                                     "void",
	                                     "bool",
	                                     "char",
	                                     "sbyte",
	                                     "byte",
	                                     "int16",
	                                     "uint16",
	                                     "int",
	                                     "uint",
	                                     "long",
	                                     "ulong",
	                                     "single",
	                                     "double",
	                                     "string",
	                                     [0x16] = "typedbyref",
	                                     [0x18] = "intptr",
	                                     "uintptr",
	                                     [0x1b] = "*()",
	                                     "object"};
	const struct mono_layout *layout = speller->mono->layout;
	uint64_t kind = mono_number(speller->mono, type + layout->type_kind, 1);
	speller->has_failed |= ++speller->depth > DEEPEST || ++speller->steps > MOST_STEPS;
	if (kind < COUNT_OF(simple) && simple[kind])
		put(speller, simple[kind]);
	else if (!speller->has_failed)
		put_composed_type(speller, kind, word_at(speller, type));
	put(speller, bits_at(speller->mono, type, layout->type_is_reference, 1) ? "&" : "");
	speller->depth--;
}
// NOLINTEND(misc-no-recursion)

static void put_wrapper(struct speller *speller, uint64_t kind)
{
	const struct mono_runtime *mono = speller->mono;
	struct cursor kinds = cursor_over(mono->wrapper_kinds, sizeof mono->wrapper_kinds);
	while (kind--)
		cursor_string(&kinds);
	put(speller, "(wrapper ");
	put(speller, cursor_string(&kinds));
	put(speller, ") ");
}

char *mono_method_name(const struct mono_runtime *mono, uint64_t method)
{
	const struct mono_layout *layout = mono->layout;
	struct speller speller = {mono};
	uint64_t wrapper = bits_at(mono, method, layout->method_wrapper, WRAPPER_BITS);
	uint64_t signature = word_at(&speller, method + layout->method_signature);
	if (wrapper)
		put_wrapper(&speller, wrapper);
	put_type(&speller, word_at(&speller, method + layout->method_class) + layout->class_type);
	put(&speller, ":");
	put_text(&speller, method + layout->method_name);
	put(&speller, " (");
	put_types(&speller, signature + layout->signature_parameters,
	          mono_number(mono, signature + layout->signature_count, 2), ",");
	put(&speller, ")");
	bytes_byte(&speller.text, 0);
	if (speller.has_failed)
		array_free(&speller.text);
	return (char *)speller.text.items;
}
