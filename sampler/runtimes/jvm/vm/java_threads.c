// From the threads of the recording to HotSpot's records of them, and back. A record can be freed and reused at
// any time, so one that is remembered is tested again before each use.
#include "sampler/runtimes/jvm/vm/jvm.h"

#define THREAD "java.lang.Thread"
#define SEARCH_AGAIN_AFTER (100 * MILLISECOND)

enum { MOST_LISTED = 1 << 16 };
enum { BY_ID, BY_KEY };

// Goes through the Java threads, newest first. Up to JDK 11 each links to the next, and later they are an
// array.
struct listing {
	const struct jvm *jvm;
	uint64_t left, next;
	bytes_t array;
};

static struct listing begin_listing(const struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	// Links that change meanwhile may seem to form a cycle.
	if (layout->thread_list == ABSENT)
		return (struct listing){
		    jvm, min_u64(2 * jvm_static(jvm, layout->thread_count, sizeof(int32_t)), MOST_LISTED),
		    jvm_static(jvm, layout->first_thread, WORD)};
	uint64_t list = jvm_static(jvm, layout->thread_list, WORD);
	uint64_t count = min_u64(jvm_field(jvm, list, layout->list_length, sizeof(uint32_t)), MOST_LISTED);
	bytes_t array = jvm_bytes(jvm, jvm_field(jvm, list, layout->list_threads, WORD), count * WORD);
	return (struct listing){jvm, array.count / WORD, .array = array};
}

// 0 at the end.
static uint64_t next_listed(struct listing *listing)
{
	uint64_t address = listing->next;
	if (!listing->left)
		return 0;
	listing->left--;
	if (listing->array.count)
		return jvm_field_in(cursor_over(listing->array.items, listing->array.count), listing->left * WORD,
		                    WORD);
	listing->next = jvm_field(listing->jvm, address, listing->jvm->layout.thread_next, WORD);
	return address;
}

static uint32_t id_at(const struct jvm *jvm, uint64_t address)
{
	uint64_t os_thread = jvm_field(jvm, address, jvm->layout.thread_os_thread, WORD);
	return (uint32_t)jvm_field(jvm, os_thread, jvm->layout.os_thread_id, sizeof(int32_t));
}

struct thread *jvm_thread_at(const struct jvm *jvm, uint64_t address)
{
	uint32_t id = id_at(jvm, address);
	return id ? thread_by_own_id(jvm->process, id) : NULL;
}

static void remember(struct map *map, uint64_t key, uint64_t subkey, uint64_t value)
{
	if (map->count == 2 * (size_t)MOST_LISTED)
		map_free(map);
	map_put(map, key, subkey, value);
}

static uint64_t search_by_id(struct jvm *jvm, const struct thread *wanted)
{
	struct listing listing = begin_listing(jvm);
	const struct thread *thread = NULL;
	uint64_t address = 0;
	while (thread != wanted && (address = next_listed(&listing)))
		if ((thread = jvm_thread_at(jvm, address)))
			remember(&jvm->likely_threads, thread->logged.id, BY_ID, address);
	array_free(&listing.array);
	return address;
}

// The JVM's own workers are in no list, so a search that fails is repeated ever more rarely.
bool jvm_find_thread(struct jvm *jvm, struct thread *thread, bool is_in_java, struct jvm_record *found)
{
	uint64_t address = map_get(&jvm->likely_threads, thread->logged.id, BY_ID);
	if (jvm_thread_at(jvm, address) != thread) {
		uint64_t failed_at = map_get(&jvm->failed_searches, thread->logged.id, BY_ID), now = clock_now();
		if (!is_in_java && now - failed_at < saturating_sub(failed_at, thread->logged.begin))
			return false;
		if (!(address = search_by_id(jvm, thread)))
			remember(&jvm->failed_searches, thread->logged.id, BY_ID, now);
	}
	return jvm_read_record(jvm, found, address, jvm->layout.thread_size);
}

static struct thread *try_thread(const struct jvm *jvm, uint64_t address, jvm_thread_test *test, uint64_t value)
{
	struct jvm_record record;
	return jvm_read_record(jvm, &record, address, jvm->layout.thread_size) && test(jvm, &record, value)
	           ? jvm_thread_at(jvm, address)
	           : NULL;
}

struct thread *jvm_search_threads(struct jvm *jvm, uint64_t key, jvm_thread_test *test, uint64_t value)
{
	struct thread *found = try_thread(jvm, map_get(&jvm->likely_threads, key, BY_KEY), test, value);
	if (found || clock_now() - map_get(&jvm->failed_searches, key, BY_KEY) < SEARCH_AGAIN_AFTER)
		return found;
	struct listing listing = begin_listing(jvm);
	for (uint64_t address; !found && (address = next_listed(&listing));)
		if ((found = try_thread(jvm, address, test, value)))
			remember(&jvm->likely_threads, key, BY_KEY, address);
	array_free(&listing.array);
	if (!found)
		remember(&jvm->failed_searches, key, BY_KEY, clock_now());
	return found;
}

uint64_t jvm_thread_object(const struct jvm *jvm, uint64_t address)
{
	uint64_t field = jvm_field(jvm, address, jvm->layout.thread_object, WORD);
	return jvm_root(jvm, jvm->layout.thread_object_is_handle ? jvm_static(jvm, field, WORD) : field, false);
}

struct thread *jvm_thread_of_object(struct jvm *jvm, uint64_t object)
{
	uint64_t address = jvm_number_in(jvm, object, THREAD, "eetop", WORD);
	return address && jvm_thread_object(jvm, address) == object ? jvm_thread_at(jvm, address) : NULL;
}

// From JDK 19 on, the field is in an object of its own.
uint64_t jvm_thread_status(struct jvm *jvm, uint64_t address)
{
	uint64_t object = jvm_thread_object(jvm, address);
	return jvm->version < 19 ? jvm_number_in(jvm, object, THREAD, "threadStatus", sizeof(int32_t))
	                         : jvm_number_in(jvm, jvm_object_in(jvm, object, THREAD, "holder"),
	                                         THREAD "$FieldHolder", "threadStatus", sizeof(int32_t));
}

// The kernel has at most 15 bytes of the name, and up to JDK 8 none.
bool jvm_name_thread(struct jvm *jvm, struct thread *thread)
{
	struct jvm_record record;
	if (jvm_is_collecting(jvm) || !jvm_find_thread(jvm, thread, false, &record))
		return false;
	struct java_name name =
	    jvm_text_of_string(jvm, jvm_object_in(jvm, jvm_thread_object(jvm, record.address), THREAD, "name"));
	if (!*name.text || jvm_is_collecting(jvm))
		return false;
	thread->named_by_runtime = true;
	thread_rename(thread, name.text);
	return true;
}
