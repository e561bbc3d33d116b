#include "base/xml.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

char *xml_escape(const char *text)
{
	char *escaped = must_calloc(strlen(text) + 1, sizeof "&quot;"), *end = escaped;
	for (; *text; text++) {
		// U+FFFE and U+FFFF are valid UTF-8, but not allowed in XML.
		if (*text == '\xef' && text[1] == '\xbf' && (text[2] == '\xbe' || text[2] == '\xbf')) {
			*end++ = '?';
			text += 2;
		} else if (strchr("&<>\"", *text)) {
			end = stpcpy(end, *text == '&'   ? "&amp;"
			                  : *text == '<' ? "&lt;"
			                  : *text == '>' ? "&gt;"
			                                 : "&quot;");
		} else {
			*end++ = *text;
		}
	}
	text_make_printable(escaped);
	return escaped;
}
