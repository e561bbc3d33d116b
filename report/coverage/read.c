// Reads the XML of Mono's coverage profiler, or of sonde's.
#include <errno.h>
#include <expat.h>
#include <string.h>

#include "base/text.h"
#include "report/coverage/coverage.h"
#include "report/model/profile.h"

enum { LONGEST_TAG = 1 << 20, DEEPEST = 3, MOST_STATEMENTS = 1 << 16 };

struct reader {
	struct coverage *coverage;
	XML_Parser parser;
	const char *path;
	struct error *error;
	bool has_failed;
	unsigned depth;
	struct map assemblies; // of this file, by name, counted from 1
	size_t method;         // the open one, counted from 1
	XML_Index last_tag;
};

static void stop(struct reader *reader)
{
	reader->has_failed = true;
	XML_StopParser(reader->parser, false);
}

#define refuse(reader, ...) \
	((reader)->has_failed ? (void)0 : (fail((reader)->error, __VA_ARGS__), stop(reader)))

static const char *attribute(struct reader *reader, const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (strcmp(*attributes, name) == 0)
			return attributes[1];
	refuse(reader, "an element on line %lu lacks '%s'; record it again",
	       XML_GetCurrentLineNumber(reader->parser), name);
	return "0";
}

// Mono prints its unsigned counters as signed.
static uint64_t number(struct reader *reader, const char **attributes, const char *name)
{
	const char *text = attribute(reader, attributes, name);
	uint64_t value = 0;
	if (!text_to_number(text + (*text == '-'), &value))
		refuse(reader, "'%s' on line %lu is no number; record it again", name,
		       XML_GetCurrentLineNumber(reader->parser));
	return *text == '-' ? (uint32_t)-value : value;
}

static char *printable(struct reader *reader, const char *text)
{
	char *copy = must_strndup(text, LONGEST_NAME);
	text_make_printable(copy);
	reader->coverage->size += strlen(copy);
	return copy;
}

static void take_assembly(struct reader *reader, const char **attributes)
{
	struct coverage *coverage = reader->coverage;
	const char *name = attribute(reader, attributes, "name"), *guid = attribute(reader, attributes, "guid");
	struct text_key key = map_key_of_text(name, map_key_of_text(guid, 0).key),
	                of_name = map_key_of_text(name, 0);
	struct covered_assembly *assembly =
	    array_intern(&coverage->assemblies, &coverage->assembly_index, key.key, key.subkey, {0});
	if (!assembly->name)
		*assembly = (struct covered_assembly){printable(reader, name), printable(reader, guid),
		                                      printable(reader, reader->path)};
	uint64_t position = (uint64_t)(assembly - coverage->assemblies.items) + 1,
	         other = map_get(&reader->assemblies, of_name.key, of_name.subkey);
	if (other && other != position)
		refuse(reader,
		       "it has two builds of %.100s, whose methods cannot be told apart; leave that out with "
		       "covfilter-file=",
		       assembly->name);
	map_put(&reader->assemblies, of_name.key, of_name.subkey, position);
}

static void keep_shortest(struct reader *reader, char **kept, const char *name, size_t length)
{
	if (*kept && (strlen(*kept) != length ? strlen(*kept) < length : strncmp(*kept, name, length) <= 0))
		return;
	free(*kept);
	*kept = printable(reader, name);
	(*kept)[min_u64(length, strlen(*kept))] = 0;
}

// Each instance of a generic method has a name of its own. The classes that a compiler makes for lambdas and
// iterators count as part of the class around them.
static void name_method(struct reader *reader, struct covered_method *method, const char **attributes)
{
	const char *name = attribute(reader, attributes, "name"), *class = attribute(reader, attributes, "class");
	const char *generated = strstr(class, ".`") ? strstr(class, ".`") : strstr(class, ".<");
	keep_shortest(reader, &method->name, name, strlen(name));
	keep_shortest(reader, &method->class, class, generated ? (size_t)(generated - class) : strlen(class));
}

static void take_method(struct reader *reader, const char **attributes)
{
	struct coverage *coverage = reader->coverage;
	struct text_key key = map_key_of_text(attribute(reader, attributes, "assembly"), 0);
	uint64_t assembly = map_get(&reader->assemblies, key.key, key.subkey),
	         token = number(reader, attributes, "token");
	const char *file = attribute(reader, attributes, "filename");
	if (!assembly--) {
		refuse(reader, "the method on line %lu is of an assembly that is not listed; record it again",
		       XML_GetCurrentLineNumber(reader->parser));
		return;
	}
	struct covered_method *method =
	    array_intern(&coverage->methods, &coverage->method_index, assembly, token, {(uint32_t)assembly});
	coverage->size += method->name ? 0 : 2 * sizeof *method;
	name_method(reader, method, attributes);
	if (!method->file || (!*method->file && *file)) {
		free(method->file);
		method->file = printable(reader, file);
	}
	coverage->assemblies.items[assembly].has_source |= *file != 0;
	reader->method = (size_t)(method - coverage->methods.items) + 1;
}

static void take_statement(struct reader *reader, const char **attributes)
{
	struct covered_method *method = &reader->coverage->methods.items[reader->method - 1];
	struct covered_statement statement = {number(reader, attributes, "offset"),
	                                      min_u64(number(reader, attributes, "counter"), INT64_MAX),
	                                      (uint32_t)number(reader, attributes, "line")};
	size_t place = array_count_up_to(&method->statements, statement.offset);
	if (place && method->statements.items[place - 1].offset == statement.offset) {
		uint64_t *count = &method->statements.items[place - 1].count;
		*count = min_u64(*count + statement.count, INT64_MAX);
	} else if (method->statements.count == MOST_STATEMENTS) {
		refuse(reader, "a method has over %d statements, which is more than sonde reads", MOST_STATEMENTS);
	} else {
		array_insert(&method->statements, place, statement);
		reader->coverage->size += 2 * sizeof statement;
	}
}

static void begin_element(void *context, const char *name, const char **attributes)
{
	struct reader *reader = context;
	reader->last_tag = XML_GetCurrentByteIndex(reader->parser);
	if (++reader->depth == 1 &&
	    (strcmp(name, "coverage") != 0 || strcmp(attribute(reader, attributes, "version"), "0.3") != 0)) {
		reader->has_failed = false;
		refuse(reader,
		       "it is not Mono's coverage XML, version 0.3; make one with mono --profile=sonde_coverage");
	} else if (reader->depth > DEEPEST) {
		refuse(reader, "its elements nest too deep for Mono's coverage XML");
	} else if (reader->coverage->size > MOST_MEMORY) {
		refuse(reader, "it would take over 4 GB of memory; record with covfilter-file=");
	} else if (reader->depth == 2 && strcmp(name, "assembly") == 0) {
		take_assembly(reader, attributes);
	} else if (reader->depth == 2 && strcmp(name, "method") == 0) {
		take_method(reader, attributes);
	} else if (reader->method && strcmp(name, "statement") == 0) {
		take_statement(reader, attributes);
	}
}

static void end_element(void *context, UNUSED const char *name)
{
	struct reader *reader = context;
	if (--reader->depth == 1)
		reader->method = 0;
}

// Entities could blow a small file up.
static void refuse_doctype(void *context, UNUSED const char *name, UNUSED const char *system,
                           UNUSED const char *public, UNUSED int has_subset)
{
	refuse((struct reader *)context,
	       "it has a DOCTYPE, which Mono's coverage XML has not; make one with mono --profile=sonde_coverage");
}

static bool parse(struct reader *reader, FILE *file)
{
	enum { STEP = 256 << 10 };
	for (XML_Index size = 0;;) {
		void *buffer = XML_GetBuffer(reader->parser, STEP);
		int got = buffer ? (int)fread(buffer, 1, STEP, file) : 0;
		if (ferror(file))
			return fail(reader->error, "%s; name a coverage file", strerror(errno));
		if (!size && !got)
			return fail(reader->error, "it is empty: the program still runs, was killed, or ran under Mono's "
			                           "own profiler and ended in an exception");
		if (XML_ParseBuffer(reader->parser, got, !got) != XML_STATUS_OK)
			return !reader->has_failed &&
			       fail(reader->error,
			            "line %lu is not XML or is cut short (%s); make it with mono --profile=sonde_coverage",
			            XML_GetCurrentLineNumber(reader->parser),
			            XML_ErrorString(XML_GetErrorCode(reader->parser)));
		if (!got)
			return true;
		if ((size += got) - reader->last_tag > LONGEST_TAG + STEP)
			return fail(reader->error, "it has over 1 MB without an element, so it is not Mono's coverage XML");
	}
}

bool coverage_read(struct coverage *coverage, const char *path, struct error *error)
{
	struct error cause;
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	if (!file)
		return fail(error, "cannot read '%s': %s; name a file that mono --profile=sonde_coverage wrote", path,
		            strerror(errno));
	struct reader reader = {coverage, XML_ParserCreate(NULL), path, &cause};
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, begin_element, end_element);
	XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
	bool is_read = parse(&reader, file);
	XML_ParserFree(reader.parser);
	map_free(&reader.assemblies);
	if (file != stdin)
		fclose(file);
	return is_read || fail(error, "cannot read '%s': %s", path, cause.text);
}

void coverage_free(struct coverage *coverage)
{
	array_each (assembly, &coverage->assemblies) {
		free(assembly->name);
		free(assembly->guid);
		free(assembly->first_seen_in);
	}
	array_each (method, &coverage->methods) {
		free(method->class);
		free(method->name);
		free(method->file);
		array_free(&method->statements);
	}
	array_free(&coverage->assemblies);
	array_free(&coverage->methods);
	map_free(&coverage->assembly_index);
	map_free(&coverage->method_index);
}
