#include "cli/push/pusher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/system/clock.h"
#include "base/system/threads.h"
#include "cli/push/http.h"
#include "cli/push/parts.h"
#include "report/text/format.h"

// The server takes nothing from over an hour ago.
#define OLDEST (3540 * SECOND)

enum { MOST_WAITING = 32, TRIES_AT_END = 3, OK = 200, PAYLOAD_TOO_LARGE = 413, UNPROCESSABLE = 422 };
// About two minutes. A 422 that never passes must not hold up the intervals behind it.
enum { TRIES_IF_UNPROCESSABLE = 9 };
#define FIRST_DELAY (SECOND / 2)
#define LONGEST_DELAY (60 * SECOND)

struct pusher {
	struct http *http;
	char *url;
	uint64_t random;
	long told_status; // 0 for those that are retried
	bool sends_commands, has_thread;
	pthread_t thread;
	_Atomic bool is_over, is_hurried;

	pthread_mutex_t lock; // for all below
	pthread_cond_t changed;
	int waiting[MOST_WAITING]; // open logs, in a ring
	size_t added, taken, done, lost;
	bool has_overflowed;
};

struct pusher *pusher_create(const struct push_target *target, const char *program)
{
	struct error error;
	struct pusher *pusher = must_new(struct pusher);
	*pusher = (struct pusher){.random = clock_now(),
	                          .told_status = OK,
	                          .sends_commands = target->sends_commands,
	                          .lock = PTHREAD_MUTEX_INITIALIZER,
	                          .changed = PTHREAD_COND_INITIALIZER};
	pusher->http = http_open(&pusher->is_over, &error);
	if (!pusher->http) {
		say("cannot push: %s", error.text);
		free(pusher);
		return NULL;
	}
	pusher->url = push_target_request(target, program);
	return pusher;
}

// Pyroscope answers 422 to any failure behind its parser, a rate limit or a restart too. Only the text tells
// which of them are the profile's fault.
static bool is_worth_retrying(const struct http_answer *answer)
{
	long status = answer->status;
	if (status == UNPROCESSABLE)
		return !strstr(answer->text, "invalid_argument") && !strstr(answer->text, "parsing IngestInput");
	return !status || status == 408 || status == 429 || status >= 500;
}

// A random share of the delay keeps a fleet from coming back in step.
static void back_off(struct pusher *pusher, uint64_t delay, uint64_t at_least)
{
	bool was_hurried = pusher->is_hurried;
	struct timespec until =
	    ns_to_timespec(clock_now() + max_u64(delay / 2 + random_below(&pusher->random, delay / 2), at_least));
	pthread_mutex_lock(&pusher->lock);
	while (!pusher->is_over && (pusher->is_hurried == was_hurried || at_least) &&
	       pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC, &until) == 0)
		;
	pthread_mutex_unlock(&pusher->lock);
}

static void tell_of_change(struct pusher *pusher, const struct http_answer *answer)
{
	long status = answer->status / 100 == 2 ? OK : is_worth_retrying(answer) ? 0 : answer->status;
	if (status == pusher->told_status)
		return;
	pusher->told_status = status;
	if (status == OK)
		say("pushing works again");
	else if (status)
		say("the server refuses the profiles: %s; check the URL, the labels and SONDE_PUSH_*", answer->text);
	else
		say("cannot push: %s; trying again, and the program is not affected", answer->text);
}

static enum delivery post(void *context, const bytes_t *body, uint64_t from, uint64_t until)
{
	struct pusher *pusher = context;
	struct http_answer answer = {0};
	char *url = must_format("%s&from=%" PRIu64 "&until=%" PRIu64, pusher->url, from, until);
	uint64_t delay = FIRST_DELAY;
	for (int tries_at_end = 0, unprocessable = 0;
	     !pusher->is_over && clock_read(CLOCK_REALTIME) < from + OLDEST;
	     delay = min_u64(2 * delay, LONGEST_DELAY)) {
		answer = http_post(pusher->http, url, body);
		if (answer.status == PAYLOAD_TOO_LARGE || pusher->is_over)
			break;
		tell_of_change(pusher, &answer);
		if (!is_worth_retrying(&answer) ||
		    (answer.status == UNPROCESSABLE && ++unprocessable == TRIES_IF_UNPROCESSABLE) ||
		    (pusher->is_hurried && ++tries_at_end == TRIES_AT_END))
			break;
		back_off(pusher, pusher->is_hurried ? FIRST_DELAY : delay, answer.retry_after);
	}
	free(url);
	return answer.status / 100 == 2             ? DELIVERED
	       : answer.status == PAYLOAD_TOO_LARGE ? TOO_LARGE
	                                            : NOT_DELIVERED;
}

static void *work(void *context)
{
	struct pusher *pusher = context;
	pthread_mutex_lock(&pusher->lock);
	while (!pusher->is_over) {
		if (pusher->taken == pusher->added) {
			pthread_cond_wait(&pusher->changed, &pusher->lock);
			continue;
		}
		int log = pusher->waiting[pusher->taken++ % MOST_WAITING];
		pthread_mutex_unlock(&pusher->lock);
		char *path = must_format("/proc/self/fd/%d", log);
		bool is_sent = send_in_parts(path, pusher->sends_commands, post, pusher);
		free(path);
		close(log);
		pthread_mutex_lock(&pusher->lock);
		pusher->done++;
		pusher->lost += !is_sent;
		pthread_cond_broadcast(&pusher->changed);
	}
	pthread_mutex_unlock(&pusher->lock);
	return NULL;
}

void pusher_add(struct pusher *pusher, const char *path)
{
	pusher->has_thread = pusher->has_thread || thread_start(&pusher->thread, work, pusher) == 0;
	int log = open(path, O_RDONLY | O_CLOEXEC);
	pthread_mutex_lock(&pusher->lock);
	bool is_full = pusher->added - pusher->taken == MOST_WAITING, is_news = is_full && !pusher->has_overflowed;
	if (is_full) {
		close(pusher->waiting[pusher->taken++ % MOST_WAITING]);
		pusher->done++;
		pusher->lost++;
		pusher->has_overflowed = true;
	}
	pusher->waiting[pusher->added++ % MOST_WAITING] = log;
	pthread_cond_broadcast(&pusher->changed);
	pthread_mutex_unlock(&pusher->lock);
	if (is_news)
		say("%d intervals wait to be pushed, so the oldest are dropped", MOST_WAITING);
}

static void announce(struct pusher *pusher, _Atomic bool *flag)
{
	pthread_mutex_lock(&pusher->lock);
	*flag = true;
	pthread_cond_broadcast(&pusher->changed);
	pthread_mutex_unlock(&pusher->lock);
}

void pusher_hurry(struct pusher *pusher)
{
	announce(pusher, &pusher->is_hurried);
}

bool pusher_wait(struct pusher *pusher, uint64_t deadline)
{
	struct timespec until = ns_to_timespec(deadline);
	pthread_mutex_lock(&pusher->lock);
	while (pusher->done < pusher->added &&
	       pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC, &until) == 0)
		;
	bool is_idle = pusher->done == pusher->added;
	pthread_mutex_unlock(&pusher->lock);
	return is_idle;
}

void pusher_finish(struct pusher *pusher)
{
	announce(pusher, &pusher->is_over);
	struct timespec deadline = ns_to_timespec(clock_read(CLOCK_REALTIME) + SECOND / 10);
	// One that is stuck, as in a look-up of the name, keeps its memory until the process exits.
	bool is_stuck = pusher->has_thread && pthread_timedjoin_np(pusher->thread, NULL, &deadline);
	pthread_mutex_lock(&pusher->lock);
	size_t lost = pusher->lost + pusher->added - pusher->done;
	while (pusher->taken < pusher->added)
		close(pusher->waiting[pusher->taken++ % MOST_WAITING]);
	pthread_mutex_unlock(&pusher->lock);
	if (lost)
		say("warning: %s of %s interval%s could not be pushed", format_count(lost).text,
		    format_count(pusher->added).text, plural(pusher->added));
	if (is_stuck)
		return;
	http_close(pusher->http);
	free(pusher->url);
	free(pusher);
}
