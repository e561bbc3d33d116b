// Mono's coverage format, version 0.3.
#include <inttypes.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/debug-helpers.h>
#include <mono/metadata/mono-debug.h>
#include <mono/metadata/tokentype.h>
#include <stdio.h>

#include "base/xml.h"
#include "runtime-hooks/mono/coverage/coverage.h"
#include "runtime-hooks/mono/unlisted.h"

struct listed_class {
	MonoClass *class;
	char *name, *short_name;
	bool is_instance;
};

struct totals {
	unsigned full, partial;
};

struct writer {
	const struct coverage *coverage;
	bytes_t head, methods;
	// Of the assembly being written.
	MonoImage *image;
	ARRAY(struct listed_class) classes;
	struct map class_index;
	struct statements *by_row; // summed over the instances of each method
	struct totals *of_instances;
};

static void put(bytes_t *out, const char *markup)
{
	bytes_append(out, markup, strlen(markup));
}

static void put_text(bytes_t *out, const char *before, const char *text)
{
	char *escaped = xml_escape(text ? text : "");
	put(out, before);
	put(out, escaped);
	free(escaped);
}

// There are several for each statement, and printf would be most of the time that writing takes.
static void put_number(bytes_t *out, const char *before, uint64_t number)
{
	char digits[20], *first = digits + sizeof digits;
	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	put(out, before);
	bytes_append(out, first, (size_t)(digits + sizeof digits - first));
}

// Each outermost <...> becomes a backquote and a count, exactly as Mono has it, odd cases included.
static char *shorten(const char *name)
{
	bytes_t text = {0};
	unsigned depth = 0, count = 1;
	for (const char *at = name; *at; at++) {
		if (*at == '<' && !depth && at[1] == '>') {
			bytes_append(&text, at++, 2);
			count = 0;
		} else if (*at == '<' || (depth && *at != '>')) {
			depth += *at == '<';
			count += *at == ',';
		} else if (!depth) {
			bytes_byte(&text, (uint8_t)*at);
		} else if (!--depth) {
			put_number(&text, "`", count);
			count = 0;
		}
	}
	bytes_byte(&text, 0);
	return (char *)text.items;
}

static void list_class(struct writer *writer, MonoClass *class)
{
	if (map_get(&writer->class_index, (uintptr_t) class, 0))
		return;
	char *name = mono_type_get_name(mono_class_get_type(class));
	if (filter_covers(&writer->coverage->filter, mono_image_get_name(writer->image), name))
		array_intern(&writer->classes, &writer->class_index, (uintptr_t) class, 0,
		             {class, must_strdup(name), shorten(name), mono_class_get_context(class) != NULL});
	mono_free(name);
}

static void list_classes(struct writer *writer)
{
	int rows = mono_image_get_table_rows(writer->image, MONO_TABLE_TYPEDEF), failures = 0;
	for (int row = 1; row <= rows; row++) {
		MonoError error;
		mono_error_init(&error);
		MonoClass *class = mono_class_get_checked(writer->image, MONO_TOKEN_TYPE_DEF | (uint32_t)row, &error);
		mono_error_cleanup(&error);
		if (class)
			list_class(writer, class);
		failures += !class;
	}
	if (failures)
		say("%d classes of %s could not be loaded, and are missing from the coverage; make the assemblies that "
		    "they need available",
		    failures, mono_image_get_name(writer->image));
	array_each (entry, &writer->coverage->methods)
		if (mono_class_get_image(mono_method_get_class(entry->method)) == writer->image)
			list_class(writer, mono_method_get_class(entry->method));
}

static void count_method(struct totals *totals, const struct statements *statements)
{
	size_t run = 0;
	array_each (statement, &statements->list)
		run += statement->count > 0;
	totals->full += run && run == statements->list.count;
	totals->partial += run && run < statements->list.count;
}

static struct statements *sums_of(const struct writer *writer, MonoMethod *method)
{
	uint32_t row = mono_metadata_token_index(mono_method_get_token(method));
	return &writer->by_row[(int)row <= mono_image_get_table_rows(writer->image, MONO_TABLE_METHOD) ? row : 0];
}

static void put_method(struct writer *writer, MonoMethod *method, const struct statements *earlier)
{
	bytes_t *out = &writer->methods;
	size_t position = map_get(&writer->class_index, (uintptr_t)mono_method_get_class(method), 0);
	if (!position)
		return;
	struct statements statements = {0};
	statements_add(&statements, writer->coverage->handle, method);
	if (earlier)
		statements_merge(&statements, earlier);
	statements_merge(sums_of(writer, method), &statements);
	count_method(&writer->of_instances[position - 1], &statements);

	MonoError error;
	mono_error_init(&error);
	MonoMethodSignature *signature = mono_method_signature_checked_slow(method, &error);
	mono_error_cleanup(&error);
	char *parameters = signature ? mono_signature_get_desc(signature, true) : NULL;
	put_text(out, "\t<method assembly=\"", mono_image_get_name(writer->image));
	put_text(out, "\" class=\"", writer->classes.items[position - 1].short_name);
	put_text(out, "\" name=\"", mono_method_get_name(method));
	put_text(out, " (", parameters ? parameters : "?");
	put_text(out, ")\" filename=\"", statements.file);
	put_number(out, "\" token=\"", mono_method_get_token(method));
	put(out, "\">\n");
	array_each (statement, &statements.list) {
		put_number(out, "\t\t<statement offset=\"", statement->offset);
		put_number(out, "\" counter=\"", statement->count);
		put_number(out, "\" line=\"", statement->line);
		put_number(out, "\" column=\"", statement->column);
		put(out, "\"/>\n");
	}
	put(out, "\t</method>\n");
	mono_free(parameters);
	statements_free(&statements);
}

static void put_methods(struct writer *writer)
{
	const struct coverage *coverage = writer->coverage;
	array_each (entry, &coverage->methods)
		put_method(writer, entry->method, &entry->earlier);
	array_each (listed, &writer->classes) {
		void *iterator = NULL;
		for (MonoMethod *method; (method = mono_class_get_methods(listed->class, &iterator));)
			if (!map_get(&coverage->method_index, (uintptr_t)method, 0))
				put_method(writer, method, NULL);
	}
}

static void put_totals(bytes_t *out, int method_count, struct totals totals)
{
	put_number(out, "\" method-count=\"", (uint64_t)method_count);
	put_number(out, "\" full=\"", totals.full);
	put_number(out, "\" partial=\"", totals.partial);
	put(out, "\"/>\n");
}

// A definition has the sums of all its instances.
static void put_class(struct writer *writer, const struct listed_class *listed)
{
	struct totals totals =
	    listed->is_instance ? writer->of_instances[listed - writer->classes.items] : (struct totals){0};
	void *iterator = NULL;
	for (MonoMethod *method;
	     !listed->is_instance && (method = mono_class_get_methods(listed->class, &iterator));)
		count_method(&totals, sums_of(writer, method));
	put_text(&writer->head, "\t<class name=\"", listed->name);
	put_totals(&writer->head, mono_class_num_methods(listed->class), totals);
}

static void put_assembly(struct writer *writer, MonoAssembly *assembly)
{
	writer->image = mono_assembly_get_image(assembly);
	int rows = mono_image_get_table_rows(writer->image, MONO_TABLE_METHOD);
	writer->by_row = must_calloc((size_t)rows + 1, sizeof *writer->by_row);
	if (filter_may_cover(&writer->coverage->filter, mono_image_get_name(writer->image)))
		list_classes(writer);
	writer->of_instances = must_calloc(writer->classes.count + 1, sizeof *writer->of_instances);
	put_methods(writer);

	struct totals totals = {0};
	for (int row = 1; row <= rows; row++)
		count_method(&totals, &writer->by_row[row]);
	put_text(&writer->head, "\t<assembly name=\"", mono_image_get_name(writer->image));
	put_text(&writer->head, "\" guid=\"", mono_image_get_guid(writer->image));
	put_text(&writer->head, "\" filename=\"", mono_image_get_filename(writer->image));
	put_totals(&writer->head, rows, totals);
	array_each (listed, &writer->classes) {
		put_class(writer, listed);
		free(listed->name);
		free(listed->short_name);
	}
	for (int row = 0; row <= rows; row++)
		statements_free(&writer->by_row[row]);
	free(writer->by_row);
	free(writer->of_instances);
	array_free(&writer->classes);
	map_free(&writer->class_index);
}

bytes_t coverage_to_xml(const struct coverage *coverage)
{
	struct writer writer = {coverage};
	put(&writer.head, "<?xml version=\"1.0\"?>\n<coverage version=\"0.3\">\n");
	array_each (assembly, &coverage->assemblies)
		put_assembly(&writer, *assembly);
	bytes_append(&writer.head, writer.methods.items, writer.methods.count);
	put(&writer.head, "</coverage>\n");
	array_free(&writer.methods);
	return writer.head;
}
