#include "cli/push/pusher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "cli/push/http.h"
#include "report/builder.h"
#include "report/export/exports.h"
#include "report/format.h"

// The server's default limits.
enum { MOST_SAMPLES = 16000, MOST_FRAMES = 1000, LARGEST_BODY = 4 << 20 };
#define OLDEST (3540 * SECOND)

enum { MOST_WAITING = 32, TRIES_AT_END = 3 };
#define FIRST_DELAY (SECOND / 2)
#define LONGEST_DELAY (60 * SECOND)

struct pusher {
	struct http *http;
	char *url;
	uint64_t random;
	bool has_thread, is_failing;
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
	*pusher = (struct pusher){
	    .random = clock_now(), .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
	pusher->http = http_open(&pusher->is_over, &error);
	if (!pusher->http) {
		say("cannot push: %s", error.text);
		free(pusher);
		return NULL;
	}
	pusher->url = push_target_request(target, program);
	return pusher;
}

static bytes_t gzip(const bytes_t *plain)
{
	enum { GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };
	z_stream stream = {.next_in = plain->items, .avail_in = (unsigned)plain->count};
	bytes_t packed = {0};
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return packed;
	stream.avail_out = (unsigned)deflateBound(&stream, plain->count);
	stream.next_out = array_reserve(&packed, stream.avail_out);
	deflate(&stream, Z_FINISH);
	packed.count = stream.total_out;
	deflateEnd(&stream);
	return packed;
}

static bool is_worth_retrying(long status)
{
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

static struct http_answer post(struct pusher *pusher, const struct profile *part, const bytes_t *plain)
{
	struct http_answer answer = {0};
	bytes_t body = gzip(plain);
	char *url = must_format("%s&from=%" PRIu64 "&until=%" PRIu64, pusher->url, part->start_date,
	                        part->start_date + part->duration);
	uint64_t delay = FIRST_DELAY;
	for (int tries_at_end = 0; !pusher->is_over && clock_read(CLOCK_REALTIME) < part->start_date + OLDEST;
	     delay = min_u64(2 * delay, LONGEST_DELAY)) {
		answer = http_post(pusher->http, url, &body);
		if (!is_worth_retrying(answer.status) || pusher->is_over)
			break;
		if (!pusher->is_failing)
			say("cannot push: %s; trying again, and the program is not affected", answer.text);
		pusher->is_failing = true;
		if (pusher->is_hurried && ++tries_at_end == TRIES_AT_END)
			break;
		back_off(pusher, pusher->is_hurried ? FIRST_DELAY : delay, answer.retry_after);
	}
	free(url);
	array_free(&body);
	return answer;
}

// In as many parts as the limits need. Each has a time of its own, since the server takes equal ones for
// copies.
static bool send_profile(struct pusher *pusher, const struct profile *profile)
{
	enum { TOO_LARGE = 413 };
	struct profile part = *profile;
	size_t most = MOST_SAMPLES;
	for (size_t first = 0; first < profile->rows.count;) {
		part.rows.items = profile->rows.items + first;
		part.rows.count = min_u64(profile->rows.count - first, most);
		bytes_t plain = pprof_encode(&part, false);
		struct http_answer answer = plain.count > LARGEST_BODY
		                                ? (struct http_answer){TOO_LARGE, 0, "a stack is too large"}
		                                : post(pusher, &part, &plain);
		array_free(&plain);
		if (answer.status == TOO_LARGE && part.rows.count > 1) {
			most = part.rows.count / 2;
			continue;
		}
		bool is_sent = answer.status / 100 == 2;
		if (!is_sent && !pusher->is_failing && !is_worth_retrying(answer.status))
			say("the server refuses the profiles: %s; check the URL, the labels and SONDE_PUSH_*", answer.text);
		if (is_sent && pusher->is_failing)
			say("pushing works again");
		pusher->is_failing = !is_sent;
		if (!is_sent)
			return false;
		first += part.rows.count;
		part.start_date += MILLISECOND;
	}
	return true;
}

// A label for each thread would give the server a series for each.
static void merge_threads(struct profile *profile, bool keeps_waits)
{
	struct map firsts = {0}, index = {0};
	__typeof__(profile->rows) rows = profile->rows;
	profile->rows = (__typeof__(rows)){0};
	array_each (row, &rows) {
		struct text_key key =
		    map_key_of_text(profile->processes.items[profile->threads.items[row->thread].process].name, 0);
		if (!map_get(&firsts, key.key, key.subkey))
			map_put(&firsts, key.key, key.subkey, row->thread);
		row->thread = (uint32_t)map_get(&firsts, key.key, key.subkey);
		if (keeps_waits || row->state == STATE_RUNNING)
			rows_add(profile, &index, row);
	}
	array_free(&rows);
	map_free(&firsts);
	map_free(&index);
}

// The server files a profile as one kind of time, so a wall-clock log goes as two.
static bool send_log(struct pusher *pusher, int log)
{
	struct error error;
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", log);
	// One frame is left for the mark of a stack that was cut.
	struct profile *profile = profile_read(path, &(struct reading){.most_frames = MOST_FRAMES - 1}, &error);
	close(log);
	if (!profile)
		return false;
	merge_threads(profile, true);
	bool is_sent = send_profile(pusher, profile);
	if (is_sent && profile->mode == MODE_WALL) {
		profile->mode = MODE_CPU;
		merge_threads(profile, false);
		is_sent = send_profile(pusher, profile);
	}
	profile_free(profile);
	return is_sent;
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
		bool is_sent = send_log(pusher, log);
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
	sigset_t all, mask;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	pusher->has_thread = pusher->has_thread || pthread_create(&pusher->thread, NULL, work, pusher) == 0;
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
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
