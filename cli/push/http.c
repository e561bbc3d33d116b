#include "cli/push/http.h"
#include "cli/push/secrets.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <string.h>

#define FUNCTIONS(X) \
	X(easy_init) \
	X(easy_setopt) \
	X(easy_perform) X(easy_getinfo) X(easy_cleanup) X(easy_strerror) X(slist_append) X(slist_free_all)

enum { SECONDS_TO_CONNECT = 10, SECONDS_IN_ALL = 30 };

struct http {
#define AS_FIELD(name) __typeof__(curl_##name) *name;
	FUNCTIONS(AS_FIELD)
	CURL *handle;
	struct curl_slist *headers;
	char body[300], cause[CURL_ERROR_SIZE];
};

static size_t keep_start_of_body(char *bytes, size_t size, size_t count, void *context)
{
	struct http *http = context;
	size_t used = strlen(http->body);
	snprintf(http->body + used, sizeof http->body - used, "%.*s", (int)min_u64(size * count, sizeof http->body),
	         bytes);
	return size * count;
}

static int check_for_end(void *is_over, UNUSED curl_off_t a, UNUSED curl_off_t b, UNUSED curl_off_t c,
                         UNUSED curl_off_t d)
{
	return *(const _Atomic bool *)is_over;
}

static const char *setting(const char *variable)
{
	const char *value = secrets_getenv(variable);
	return value && *value ? value : NULL;
}

static bool add_header(struct http *http, const char *start, const char *variable, struct error *error)
{
	const char *value = setting(variable);
	if (!value)
		return true;
	// A secret from a file often ends with a newline.
	int length = (int)strcspn(value, "\r\n");
	if (value[(size_t)length + strspn(value + length, "\r\n")])
		return fail(error, "%s has several lines; give it one", variable);
	char *header = must_format("%s%.*s", start, length, value);
	http->headers = http->slist_append(http->headers, header);
	free(header);
	return true;
}

static bool configure(struct http *http, const _Atomic bool *is_over, struct error *error)
{
	CURL *handle = http->handle;
	http->headers =
	    http->slist_append(http->slist_append(NULL, "Content-Type: application/octet-stream"), "Expect:");
	if (!add_header(http, "Authorization: Bearer ", "SONDE_PUSH_TOKEN", error) ||
	    !add_header(http, "X-Scope-OrgID: ", "SONDE_PUSH_TENANT", error))
		return false;
	http->easy_setopt(handle, CURLOPT_HTTPHEADER, http->headers);
	if (setting("SONDE_PUSH_USER")) {
		http->easy_setopt(handle, CURLOPT_USERNAME, setting("SONDE_PUSH_USER"));
		http->easy_setopt(handle, CURLOPT_PASSWORD, setting("SONDE_PUSH_PASSWORD"));
	}
	if (setting("SONDE_PUSH_CA"))
		http->easy_setopt(handle, CURLOPT_CAINFO, setting("SONDE_PUSH_CA"));
	http->easy_setopt(handle, CURLOPT_USERAGENT, "sonde/" SONDE_VERSION);
	http->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	http->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)SECONDS_TO_CONNECT);
	http->easy_setopt(handle, CURLOPT_TIMEOUT, (long)SECONDS_IN_ALL);
	http->easy_setopt(handle, CURLOPT_ERRORBUFFER, http->cause);
	http->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_start_of_body);
	http->easy_setopt(handle, CURLOPT_WRITEDATA, http);
	http->easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, check_for_end);
	http->easy_setopt(handle, CURLOPT_XFERINFODATA, is_over);
	http->easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
	return true;
}

struct http *http_open(const _Atomic bool *is_over, struct error *error)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
	struct http *http = must_new(struct http);
	bool has_all = library;
#define LOOK_UP(name) has_all = has_all && (http->name = dlsym(library, "curl_" #name));
	FUNCTIONS(LOOK_UP)
	http->handle = has_all ? http->easy_init() : NULL;
	if (http->handle ? configure(http, is_over, error)
	                 : fail(error, "libcurl cannot be loaded; install it (Debian: libcurl4)"))
		return http;
	http_close(http);
	return NULL;
}

void http_close(struct http *http)
{
	if (http->handle) {
		http->easy_cleanup(http->handle);
		http->slist_free_all(http->headers);
	}
	free(http);
}

struct http_answer http_post(struct http *http, const char *url, const bytes_t *body)
{
	enum { LONGEST_DELAY = 3600 };
	struct http_answer answer = {0};
	curl_off_t delay = 0;
	*http->body = *http->cause = 0;
	http->easy_setopt(http->handle, CURLOPT_URL, url);
	http->easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->count);
	http->easy_setopt(http->handle, CURLOPT_POSTFIELDS, body->items);
	CURLcode failure = http->easy_perform(http->handle);
	if (failure) {
		snprintf(answer.text, sizeof answer.text, "%s",
		         *http->cause ? http->cause : http->easy_strerror(failure));
		return answer;
	}
	http->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &answer.status);
	http->easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &delay);
	answer.retry_after = min_u64((uint64_t)delay, LONGEST_DELAY) * SECOND;
	http->body[strcspn(http->body, "\r\n")] = 0;
	snprintf(answer.text, sizeof answer.text, "status %ld%s%s", answer.status, *http->body ? ", " : "",
	         http->body);
	return answer;
}
