#include "cli/push/target.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/containers/bytes.h"
#include "base/error.h"
#include "base/text.h"

#define SERVICE_LABEL "service_name="

bool push_target_take_url(struct push_target *target, const char *url)
{
	const char *host =
	    text_starts_with(url, "http://") || text_starts_with(url, "https://") ? strstr(url, "://") + 3 : "";
	if (memchr(host, '@', strcspn(host, "/")))
		say("other users can read a password in the URL of --push; set SONDE_PUSH_USER and SONDE_PUSH_PASSWORD "
		    "instead");
	else if (!*host || *host == '/' || host[strcspn(host, " ?#")])
		say("'%s' is no value for --push; give the server's address, such as http://localhost:4040", url);
	else
		target->url = url;
	return target->url == url;
}

static bool is_plain(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character == '.';
}

bool push_target_take_label(struct push_target *target, const char *label)
{
	const char *end = label;
	while (is_plain(*end))
		end++;
	bool is_valid = end > label && !isdigit((unsigned char)*label) && !text_starts_with(label, "__") &&
	                *end == '=' && end[1] && !end[1 + strcspn(end + 1, ",{}=")];
	if (is_valid)
		array_push(&target->labels, label);
	else
		say("'%s' is no value for --label; give KEY=VALUE, with letters, digits and _ in the key, and none of "
		    ",{}= in the value",
		    label);
	return is_valid;
}

static void append_encoded(bytes_t *url, const char *text)
{
	for (char escape[4]; *text; text++) {
		snprintf(escape, sizeof escape, is_plain(*text) || *text == '-' ? "%c" : "%%%02X",
		         (unsigned char)*text);
		bytes_append(url, escape, strlen(escape));
	}
}

char *push_target_request(const struct push_target *target, const char *program)
{
	static const char path[] = "/ingest", query[] = "?format=pprof&spyName=sonde&name=";
	bytes_t url = {0};
	size_t length = strlen(target->url) - text_ends_with(target->url, "/");
	bytes_append(&url, target->url, length);
	if (length < strlen(path) || strncmp(target->url + length - strlen(path), path, strlen(path)) != 0)
		bytes_append(&url, path, strlen(path));
	bytes_append(&url, query, strlen(query));
	array_each (label, &target->labels)
		program = text_starts_with(*label, SERVICE_LABEL) ? *label + strlen(SERVICE_LABEL) : program;
	for (; *program; program++)
		bytes_byte(&url, (uint8_t)(is_plain(*program) || *program == '-' ? *program : '_'));
	const char *separator = "{";
	array_each (label, &target->labels) {
		if (text_starts_with(*label, SERVICE_LABEL))
			continue;
		append_encoded(&url, separator);
		append_encoded(&url, *label);
		separator = ",";
	}
	append_encoded(&url, *separator == '{' ? "{}" : "}");
	bytes_byte(&url, 0);
	return (char *)url.items;
}
