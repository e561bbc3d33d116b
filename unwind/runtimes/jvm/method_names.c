#include "unwind/runtimes/jvm/method_names.h"

#include "base/containers/bytes.h"

// The reader of a JVM's memory gets no more than this of a descriptor.
enum { LONGEST_DESCRIPTOR = 500 };

static void append(bytes_t *name, const char *text)
{
	bytes_append(name, text, strlen(text));
}

// Returns what follows the type, or NULL if that is cut short or unknown.
static const char *append_type(bytes_t *name, const char *at, const char *end, bool with_package)
{
	static const char letters[] = "BCDFIJSZ";
	static const char *const primitives[] = {"byte", "char", "double", "float",
	                                         "int",  "long", "short",  "boolean"};
	size_t dimensions = strspn(at, "[");
	at += dimensions;
	if (at >= end)
		return NULL;
	const char *letter = strchr(letters, *at), *last = *at == 'L' ? memchr(at, ';', (size_t)(end - at)) : NULL;
	if (last) {
		const char *slash = with_package ? NULL : memrchr(at, '/', (size_t)(last - at));
		for (const char *each = (slash ? slash : at) + 1; each < last; each++)
			bytes_byte(name, *each == '/' ? '.' : (uint8_t)*each);
	} else if (letter) {
		append(name, primitives[letter - letters]);
	} else {
		return NULL;
	}
	for (; dimensions; dimensions--)
		append(name, "[]");
	return (last ? last : at) + 1;
}

char *java_method_name(const char *class, const char *method, const char *descriptor)
{
	bytes_t name = {0};
	const char *end = descriptor + strnlen(descriptor, LONGEST_DESCRIPTOR);
	const char *at = *descriptor == '(' ? descriptor + 1 : NULL;
	append(&name, class);
	append(&name, ".");
	append(&name, method);
	append(&name, "(");
	while (at && (at == end || *at != ')')) {
		append(&name, at > descriptor + 1 ? ", " : "");
		at = append_type(&name, at, end, false);
	}
	bytes_string(&name, at ? ")" : "...)");
	return (char *)name.items;
}

char *java_type_name(const char *signature)
{
	bytes_t name = {0};
	bytes_string(&name, append_type(&name, signature, signature + strlen(signature), true) ? "" : "?");
	return (char *)name.items;
}
