#pragma once

// For an element's text, or an attribute in double quotes. What XML cannot hold becomes '?'. The caller frees
// it.
char *xml_escape(const char *text);
