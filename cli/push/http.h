// POST through libcurl, which is loaded only for this, so that no other command pays for its start-up.
// Credentials come from the variables SONDE_PUSH_*.
#pragma once

#include <stdatomic.h>

#include "base/containers/bytes.h"
#include "base/error.h"

struct http;

// A request is given up soon after `*is_over` turns true.
struct http *http_open(const _Atomic bool *is_over, struct error *error);
void http_close(struct http *http);

struct http_answer {
	long status;          // 0 if there was no answer
	uint64_t retry_after; // ns, or 0
	char text[340];       // for the user, with the start of the body
};

struct http_answer http_post(struct http *http, const char *url, const bytes_t *body);
