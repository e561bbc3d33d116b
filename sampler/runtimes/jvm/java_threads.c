// From the threads of the recording to HotSpot's records of them, and back. A record can be freed and reused at
// any time, so one that is remembered is tested again before each use.
#include "sampler/runtimes/jvm/jvm.h"

#define THREAD "java.lang.Thread"
#define SEARCH_AGAIN_AFTER (100 * MILLISECOND)
#define LIST_AGAIN_AFTER SECOND

enum { MOST_LISTED = 1 << 16, BY_ID = 0, BY_KEY };

typedef ARRAY(uint64_t) addresses_t;

// That is the newest thread up to JDK 11, and later a list that is replaced at each change.
static uint64_t read_head(const struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	return jvm_static(jvm, layout->thread_list != ABSENT ? layout->thread_list : layout->first_thread, WORD);
}

static addresses_t list_java_threads(const struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	addresses_t all = {0};
	uint64_t head = read_head(jvm);
	if (layout->thread_list == ABSENT) {
		// A list that changes meanwhile may seem to have a cycle.
		uint64_t most = min_u64(2 * jvm_static(jvm, layout->thread_count, sizeof(int32_t)), MOST_LISTED);
		for (; head && all.count < most; head = jvm_field(jvm, head, layout->thread_next, WORD))
			array_push(&all, head);
		return all;
	}
	uint64_t count = min_u64(jvm_field(jvm, head, layout->list_length, sizeof(uint32_t)), MOST_LISTED);
	bytes_t bytes = jvm_bytes(jvm, jvm_field(jvm, head, layout->list_threads, WORD), count * WORD);
	for (struct cursor items = cursor_over(bytes.items, bytes.count); items.left;)
		array_push(&all, cursor_fixed(&items, WORD));
	array_free(&bytes);
	return all;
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

// The JVM's own workers are in no list, and must not cause a search each time.
static bool remember_all(struct jvm *jvm)
{
	uint64_t head = read_head(jvm), count = jvm_static(jvm, jvm->layout.thread_count, sizeof(int32_t));
	if (head == jvm->listed_head && count == jvm->listed_count &&
	    clock_now() - jvm->listed_at < LIST_AGAIN_AFTER)
		return false;
	jvm->listed_head = head;
	jvm->listed_count = count;
	jvm->listed_at = clock_now();
	addresses_t all = list_java_threads(jvm);
	array_each (address, &all) {
		const struct thread *thread = jvm_thread_at(jvm, *address);
		if (thread)
			remember(&jvm->likely_threads, thread->logged.id, BY_ID, *address);
	}
	array_free(&all);
	return true;
}

bool jvm_find_thread(struct jvm *jvm, struct thread *thread, struct jvm_record *found)
{
	uint64_t address = map_get(&jvm->likely_threads, thread->logged.id, BY_ID);
	// A thread that is newer than the last listing may have taken the place of one that has ended.
	if (!address && thread->logged.id > jvm->listed_thread_id)
		jvm->listed_at = 0;
	if (!address && remember_all(jvm)) {
		jvm->listed_thread_id = jvm->process->collector->last_thread_id;
		address = map_get(&jvm->likely_threads, thread->logged.id, BY_ID);
	}
	return jvm_thread_at(jvm, address) == thread &&
	       jvm_read_record(jvm, found, address, jvm->layout.thread_size);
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
	if (found || clock_now() - map_get(&jvm->failed_searches, key, 0) < SEARCH_AGAIN_AFTER)
		return found;
	addresses_t all = list_java_threads(jvm);
	for (size_t i = 0; i < all.count && !found; i++)
		if ((found = try_thread(jvm, all.items[i], test, value)))
			remember(&jvm->likely_threads, key, BY_KEY, all.items[i]);
	array_free(&all);
	if (!found)
		remember(&jvm->failed_searches, key, 0, clock_now());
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
	if (jvm_is_collecting(jvm) || !jvm_find_thread(jvm, thread, &record))
		return false;
	struct java_name name =
	    jvm_text_of_string(jvm, jvm_object_in(jvm, jvm_thread_object(jvm, record.address), THREAD, "name"));
	if (!*name.text || jvm_is_collecting(jvm))
		return false;
	thread->named_by_runtime = true;
	thread_rename(thread, name.text);
	return true;
}
