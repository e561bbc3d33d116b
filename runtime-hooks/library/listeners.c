// Hands each notification to the profile and to the listeners that want it.
#include <pthread.h>

#include "runtime-hooks/library/library.h"

enum { MOST_LISTENERS = 16 };

uint64_t sonde_wanted_events;

static struct listener {
	_Atomic uint64_t events; // set last, and 0 in a free one
	_Atomic unsigned uses;   // tells a reader that it changed meanwhile
	_Atomic(sonde_listener *) call;
	_Atomic(void *) context;
} listeners[MOST_LISTENERS];

static _Atomic uint64_t of_profile, of_listeners;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void publish_and_unlock(void)
{
	uint64_t events = 0;
	for (size_t i = 0; i < MOST_LISTENERS; i++)
		events |= listeners[i].events;
	of_listeners = events;
	__atomic_store_n(&sonde_wanted_events, events | of_profile, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&lock);
}

static void in_forked_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

// Ahead of the handler of profiles.c, which takes the lock.
__attribute__((constructor(101))) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, in_forked_child);
}

void listeners_set_profile_events(uint64_t events)
{
	pthread_mutex_lock(&lock);
	of_profile = events;
	publish_and_unlock();
}

int sonde_listen(uint64_t events, sonde_listener *listener, void *context)
{
	int id = 0;
	pthread_mutex_lock(&lock);
	while (id < MOST_LISTENERS && listeners[id].events)
		id++;
	bool works =
	    (events && listener) || fail(&last_error, "a listener needs a function and at least one event");
	works = works && (id < MOST_LISTENERS ||
	                  fail(&last_error, "there are %d listeners already; remove one", MOST_LISTENERS));
	if (works) {
		listeners[id].uses++;
		listeners[id].call = listener;
		listeners[id].context = context;
		listeners[id].events = events;
	}
	publish_and_unlock();
	return works ? id + 1 : -1;
}

void sonde_unlisten(int id)
{
	pthread_mutex_lock(&lock);
	if (id >= 1 && id <= MOST_LISTENERS)
		listeners[id - 1].events = 0;
	publish_and_unlock();
}

static void tell_listeners(const struct sonde_event *event)
{
	for (const struct listener *listener = listeners; listener < listeners + MOST_LISTENERS; listener++) {
		unsigned uses = listener->uses;
		if (!(listener->events & SONDE_EVENT_BIT(event->type)))
			continue;
		sonde_listener *call = listener->call;
		void *context = listener->context;
		if (uses == listener->uses)
			call(context, event);
	}
}

static inline void deliver(const struct sonde_event *event)
{
	uint64_t bit = event->type < SONDE_EVENT_TYPE_COUNT ? SONDE_EVENT_BIT(event->type) : 0;
	const struct notifier *running = notifier;
	if (of_listeners & bit)
		tell_listeners(event);
	if (running && (of_profile & bit))
		events_log(running, event);
}

__attribute__((noinline)) static void deliver_shorter(const struct sonde_event *event)
{
	struct sonde_event whole = {0};
	memcpy(&whole, event, event->size);
	whole.size = sizeof whole;
	deliver(&whole);
}

void sonde_notify(const struct sonde_event *event)
{
	if (LIKELY(event->size >= sizeof *event))
		deliver(event);
	else if (event->size >= offsetof(struct sonde_event, kind))
		deliver_shorter(event);
}
