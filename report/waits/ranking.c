// Each level of the ranking sorts parts of a wait into groups, and gives each group an entry. What has a good
// share of the time stands alone, and the rest is pooled: threads by their name without its numbers, objects by
// their kind, and code by its callers.
#include "report/waits/ranking.h"

#include <ctype.h>

#include "report/text/format.h"
#include "report/waits/parties.h"

// As parts of the whole.
enum { THREAD_STANDS_ALONE = 5, OBJECT_STANDS_ALONE = 20, CODE_STANDS_ALONE = 5, FEW_OBJECTS = 8 };

struct part {
	uint64_t group;
	uint64_t time;
	uint32_t thread, node, wait, link; // the thread is 0 if only the party is known
	enum thread_state state;
	struct wait_party party;
	enum wait_class class;
};

typedef ARRAY(struct part) parts_t;

struct ranker {
	const struct profile *profile;
	struct own_code code;
	party_index_t parties;
};

static uint64_t mix(uint64_t a, uint64_t b)
{
	return map_key_of_bytes(&a, sizeof a, b).key;
}

static uint64_t add_to(struct map *sums, uint64_t key, uint64_t subkey, uint64_t time)
{
	uint64_t sum = map_get(sums, key, subkey);
	add_weight(&sum, max_u64(time, 1));
	map_put(sums, key, subkey, sum);
	return sum;
}

static uint64_t key_of_object(const struct ranker *ranker, const struct part *part)
{
	return map_key_of_text(ranker->profile->waits.items[part->wait].name, 0).key;
}

// As in "pool-*-thread-*". The caller frees it.
static char *stem_of(const struct ranker *ranker, uint32_t thread)
{
	char *stem = must_strdup(ranker->profile->threads.items[thread].name), *end = stem;
	for (const char *at = ranker->profile->threads.items[thread].name; *at; at++)
		if (!isdigit((unsigned char)*at) || !isdigit((unsigned char)at[1]))
			*end++ = isdigit((unsigned char)*at) ? '*' : *at;
	*end = 0;
	return stem;
}

static char *name_threads(const struct ranker *ranker, const struct map *threads, uint32_t heaviest)
{
	if (threads->count == 1)
		return describe_thread(ranker->profile, heaviest);
	char *stem = stem_of(ranker, heaviest);
	bool are_alike = true, are_equal = true;
	map_each (entry, threads) {
		char *other = stem_of(ranker, (uint32_t)entry->key);
		are_alike &= strcmp(stem, other) == 0;
		are_equal &=
		    ranker->profile->threads.items[entry->key].name == ranker->profile->threads.items[heaviest].name;
		free(other);
	}
	char *text =
	    must_format("%s threads %s %s", format_count(threads->count).text, are_alike ? "named" : "such as",
	                are_alike && !are_equal ? stem : ranker->profile->threads.items[heaviest].name);
	free(stem);
	return text;
}

static char *name_objects(const struct log_wait *heaviest, size_t count)
{
	if (count == 1 || !heaviest->object)
		return describe_object(heaviest);
	return must_format("%s %s, such as %s", format_count(count).text, wait_objects[heaviest->object].plural,
	                   *heaviest->name ? heaviest->name : "one without a name");
}

static struct wait_entry entry_for(const struct ranker *ranker, const struct part *first,
                                   const struct part *end)
{
	struct wait_entry entry = {.party = first->party, .state = first->state, .class = first->class};
	struct map threads = {0}, objects = {0}, nodes = {0};
	uint64_t most[3] = {0}, sum;
	for (const struct part *part = first; part < end; part++) {
		add_weight(&entry.time, part->time);
		add_weight(&entry.runnable, part->state == STATE_RUNNABLE ? part->time : 0);
		if ((sum = add_to(&threads, part->thread, 0, part->time)) > most[0])
			most[0] = sum, entry.thread = part->thread, entry.party = part->party;
		if ((sum = add_to(&objects, key_of_object(ranker, part), 0, part->time)) > most[1])
			most[1] = sum, entry.wait = part->wait;
		if ((sum = add_to(&nodes, part->node, 0, part->time)) > most[2])
			most[2] = sum, entry.node = part->node;
	}
	if (entry.state < STATE_BLOCKED)
		entry.state = entry.runnable > entry.time / 2 ? STATE_RUNNABLE : STATE_RUNNING;
	entry.has_state = first->thread && first->state != STATE_COUNT;
	entry.thread_count = first->thread ? threads.count : 0;
	entry.who = first->thread           ? name_threads(ranker, &threads, entry.thread)
	            : first->party.relation ? describe_party(ranker->profile, &ranker->parties, &first->party)
	                                    : NULL;
	if (ranker->profile->links.count && first->link && ranker->profile->links.items[first->link].has_ended) {
		char *who = entry.who;
		entry.who = must_format("%s, which had ended", who);
		free(who);
	}
	entry.object = name_objects(&ranker->profile->waits.items[entry.wait], objects.count);
	entry.callers = own_code_callers(&ranker->code, entry.node);
	map_free(&threads);
	map_free(&objects);
	map_free(&nodes);
	return entry;
}

static void add_causes_of(const struct ranker *ranker, const struct part *part, parts_t *causes)
{
	const struct cause_link *links = ranker->profile->links.items;
	const struct log_wait *wait = &ranker->profile->waits.items[part->wait];
	uint64_t rest = part->time;
	for (uint32_t at = part->link ? links[part->link].first_cause : 0; at; at = links[at].next_sibling) {
		array_push(causes, {0, links[at].weight, links[at].thread, links[at].node, links[at].wait, at,
		                    links[at].state, wait->other});
		rest = saturating_sub(rest, links[at].weight);
	}
	struct party_threads threads = party_threads(&ranker->parties, &wait->other);
	bool is_one_thread = threads.first != threads.end && threads.first->key == threads.end[-1].key;
	if (rest && (wait->other.relation || wait_objects[wait->object].has_other_side))
		array_push(causes,
		           {0, rest, is_one_thread ? threads.end[-1].thread : 0, .state = STATE_COUNT, wait->other});
}

static void group_by_thread(const struct ranker *ranker, parts_t *parts, uint64_t whole)
{
	struct map times = {0};
	array_each (part, parts)
		add_to(&times, part->thread, 0, part->time);
	array_each (part, parts) {
		char *stem = stem_of(ranker, part->thread);
		part->group = !part->thread ? mix(part->party.pid, part->party.tid)
		              : map_get(&times, part->thread, 0) >= whole / THREAD_STANDS_ALONE
		                  ? part->thread
		                  : map_key_of_text(stem, 0).key;
		part->group =
		    mix(part->group, (part->state == STATE_RUNNABLE ? STATE_RUNNING : part->state) * 2 + !part->link);
		if (part->state == STATE_BLOCKED)
			part->group = mix(part->group, wait_site(&ranker->code, part->node, part->wait));
		free(stem);
	}
	map_free(&times);
}

struct place {
	uint64_t node, group;
};

// Code with too small a share is counted to its caller, until that has enough.
static void group_by_code(const struct ranker *ranker, parts_t *parts, uint64_t whole)
{
	const struct node *nodes = ranker->profile->nodes.items;
	struct map totals = {0}, tried = {0};
	ARRAY(struct place) places = {0};
	array_each (part, parts) {
		if (part->state != STATE_RUNNING && part->state != STATE_RUNNABLE)
			continue;
		part->node = ranker->code.nearest[part->node];
		add_to(&totals, part->group, part->node, part->time);
		add_to(&totals, part->group, UINT64_MAX, part->time);
		for (uint32_t node = part->node; node && !map_get(&tried, part->group, node);
		     node = nodes[node].caller) {
			map_put(&tried, part->group, node, 1);
			array_push(&places, {node, part->group});
		}
	}
	array_sort(&places, compare_keys);
	map_free(&tried);
	struct map *passed_on = &tried;
	for (size_t i = places.count; i > 0; i--) {
		struct place place = places.items[i - 1];
		uint64_t time = map_get(&totals, place.group, place.node);
		uint64_t least = min_u64(whole / CODE_STANDS_ALONE, map_get(&totals, place.group, UINT64_MAX) / 2);
		uint32_t caller = ranker->code.nearest[nodes[place.node].caller];
		bool is_outermost =
		    own_code_rank(&ranker->code, caller) < own_code_rank(&ranker->code, (uint32_t)place.node);
		if (time && time < least && caller && !is_outermost) {
			add_to(&totals, place.group, caller, time);
			map_put(passed_on, place.group, place.node, caller);
		}
	}
	array_each (part, parts) {
		if (part->state != STATE_RUNNING && part->state != STATE_RUNNABLE)
			continue;
		for (uint32_t caller; (caller = (uint32_t)map_get(passed_on, part->group, part->node));)
			part->node = caller;
		struct callers callers = own_code_callers(&ranker->code, part->node);
		part->group = map_key_of_bytes(&callers, sizeof callers, part->group).key;
	}
	map_free(&totals);
	map_free(passed_on);
	array_free(&places);
}

// Each of a pool's threads may have a condition variable of its own, so idle waits are not told apart.
static void group_by_object(const struct ranker *ranker, parts_t *parts)
{
	struct map times = {0}, site_times = {0}, counts = {0};
	array_each (part, parts) {
		if (!map_get(&times, part->group, key_of_object(ranker, part)))
			add_to(&counts, part->group, 0, 1);
		add_to(&times, part->group, key_of_object(ranker, part), part->time);
		add_to(&site_times, part->group, 0, part->time);
	}
	array_each (part, parts) {
		uint64_t object = key_of_object(ranker, part);
		bool is_lock = wait_objects[ranker->profile->waits.items[part->wait].object].is_lock;
		if (part->class == WAIT_IS_REAL && ((is_lock && map_get(&counts, part->group, 0) <= FEW_OBJECTS) ||
		                                    map_get(&times, part->group, object) >=
		                                        map_get(&site_times, part->group, 0) / OBJECT_STANDS_ALONE))
			part->group = mix(part->group, object);
	}
	map_free(&times);
	map_free(&site_times);
	map_free(&counts);
}

static int by_class_and_time(const void *left, const void *right)
{
	const struct wait_entry *a = left, *b = right;
	return a->class != b->class ? compare_u64(a->class, b->class)
	       : a->time != b->time ? compare_u64(b->time, a->time)
	                            : compare_u64(a->node, b->node);
}

// NOLINTNEXTLINE(misc-no-recursion): a chain of causes is short
static void add_entries(const struct ranker *ranker, struct wait_entry *to, parts_t *parts)
{
	array_sort(parts, compare_keys);
	for (size_t first = 0, end; first < parts->count; first = end) {
		end = array_count_up_to(parts, parts->items[first].group);
		struct wait_entry entry = entry_for(ranker, parts->items + first, parts->items + end);
		parts_t causes = {0};
		for (size_t i = first; i < end && entry.state == STATE_BLOCKED; i++)
			add_causes_of(ranker, &parts->items[i], &causes);
		group_by_thread(ranker, &causes, entry.time);
		group_by_code(ranker, &causes, entry.time);
		add_entries(ranker, &entry, &causes);
		array_push(&to->causes, entry);
	}
	array_sort(&to->causes, by_class_and_time);
	array_free(parts);
}

struct wait_entry rank_waits(const struct profile *profile, const struct filter *filter)
{
	struct ranker ranker = {profile, own_code_of(profile), party_index_of(profile)};
	enum wait_class *classes = classify_waits(&ranker.code);
	parts_t parts = {0};
	array_each (row, &profile->rows) {
		if (row->state != STATE_BLOCKED || profile->is_blamed ||
		    (filter->thread && row->thread != filter->thread))
			continue;
		enum wait_class class = classes[row - profile->rows.items];
		// Where waits are the subject, as they are once traced, a lock that was never had is time lost too, and
		// so is a write that never ended.
		const struct log_wait *wait = &profile->waits.items[row->wait];
		bool is_stuck = profile->links.count && (wait_objects[wait->object].is_lock ||
		                                         strstr(wait->call, "write") || strstr(wait->call, "send"));
		class = class == WAIT_IS_ASLEEP && (is_stuck || !filter->leaves_out_sleepers) ? WAIT_IS_REAL : class;
		array_push(&parts, {mix(wait_site(&ranker.code, row->node, row->wait), class), row->weight, row->thread,
		                    row->node, row->wait, row->link, STATE_BLOCKED, .class = class});
	}
	group_by_object(&ranker, &parts);
	struct wait_entry all = {0};
	add_entries(&ranker, &all, &parts);
	free(classes);
	own_code_free(&ranker.code);
	array_free(&ranker.parties);
	return all;
}

// NOLINTNEXTLINE(misc-no-recursion): a chain of causes is short
void wait_entry_free(struct wait_entry *entry)
{
	array_each (cause, &entry->causes)
		wait_entry_free(cause);
	array_free(&entry->causes);
	free(entry->who);
	free(entry->object);
}
