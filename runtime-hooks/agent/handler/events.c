// Interrupts a thread when an event's counter overflows. Runs in the signal handler.
//
// The kernel writes each overflow, with the counts of the whole group, to a page that the thread has mapped. So
// the agent needs no descriptor to read them, and a signal that waited in the kernel stands for all that
// happened there.
#include "base/cpu/raw_syscall.h"
#include "base/random.h"
#include "runtime-hooks/agent/state.h"

// The leader's page of control and its page of records, then one page that keeps each other event alive.
enum { PAGES_OF_GROUP = MOST_GROUPED_EVENTS + 1 };

struct overflow {
	struct perf_event_header header;
	uint64_t pc;
	struct group_counts counts;
};

struct open_group {
	uint64_t first_period; // 0 once that is over
	uint64_t head;
	struct group_counts counts; // at the last overflow
};

// The slot keeps these addresses from one thread to the next.
struct thread_events {
	struct open_group groups[MOST_CORE_KINDS];
	uint64_t enabled;
};

// They follow the page of the struct itself.
static void *page_of(const struct thread_events *events, size_t kind, size_t index)
{
	return (uint8_t *)events + (1 + kind * PAGES_OF_GROUP + index) * agent->page_size;
}

// On failure the slot gives up all its pages, around the hole.
static bool map_member(struct thread_slot *slot, size_t kind, size_t member, int event)
{
	uint8_t *start = (uint8_t *)slot->events, *end = page_of(slot->events, MOST_CORE_KINDS, 0);
	uint8_t *page = page_of(slot->events, kind, member ? member + 1 : 0);
	size_t size = (member ? 1 : 2) * agent->page_size;
	if (map_event(page, size, event))
		return true;
	slot->has_event = false;
	slot->events = NULL;
	raw_syscall(SYS_munmap, start, page - start);
	raw_syscall(SYS_munmap, page + size, end - (page + size));
	return false;
}

// `first_period` is 0 for the regular one.
static bool open_group(struct thread_slot *slot, size_t kind, uint64_t first_period)
{
	const struct event_group *group = &agent->settings.events;
	bool sigtrap = clock_uses_sigtrap(agent->settings.clock);
	struct perf_event_attr attributes = {
	    .sample_period = first_period ? first_period : group->period + group->frequency,
	    .freq = !group->period,
	    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_READ,
	    .read_format = GROUP_READ_FORMAT,
	    .disabled = 1,
	    .write_backward = 1,
	};
	if (sigtrap)
		event_set_sigtrap(&attributes, clocks_cookie(slot));
	int events[MOST_GROUPED_EVENTS];
	// The old group may hold the only counters there are.
	raw_map(page_of(slot->events, kind, 0), PAGES_OF_GROUP * agent->page_size, PROT_NONE);
	if (agent->avoids_perf ||
	    event_group_open(group, &attributes, (struct event_target){slot->tid, -1, kind}, events))
		return false;
	slot->events->groups[kind] = (struct open_group){.first_period = first_period};
	slot->events->enabled = 0;
	bool is_ready = sigtrap || event_signal_thread(events[0], slot->tid, agent->settings.signal) == 0;
	for (size_t i = 0; i < group->count; i++)
		is_ready = is_ready && map_member(slot, kind, i, events[i]);
	if (is_ready)
		raw_syscall(SYS_ioctl, events[0], PERF_EVENT_IOC_ENABLE, 0);
	for (size_t i = 0; i < group->count; i++)
		raw_syscall(SYS_close, events[i]);
	return is_ready;
}

void events_disarm(struct thread_slot *slot)
{
	if (slot->has_event)
		raw_map(page_of(slot->events, 0, 0), agent->page_size * MOST_CORE_KINDS * PAGES_OF_GROUP, PROT_NONE);
	slot->has_event = false;
}

// A random first period gives a brief thread its fair chance of a sample. Until the signal ends it, it repeats,
// which a short one of the PMU or a timer would do in a storm.
static uint64_t draw_first_period(struct thread_slot *slot)
{
	enum { SHORTEST = 50000 };
	const struct event_group *group = &agent->settings.events;
	if (group->period < 2)
		return 0;
	uint64_t drawn = 1 + random_below(&slot->random, group->period);
	return group->period > SHORTEST ? max_u64(drawn, SHORTEST) : drawn;
}

bool events_arm(struct thread_slot *slot)
{
	if (!slot->events)
		slot->events =
		    raw_map(NULL, (1 + MOST_CORE_KINDS * PAGES_OF_GROUP) * agent->page_size, PROT_READ | PROT_WRITE);
	slot->has_event = slot->events != NULL;
	for (size_t kind = 0; kind < agent->settings.events.kinds.count && slot->has_event; kind++)
		if (!open_group(slot, kind, draw_first_period(slot)))
			events_disarm(slot);
	return slot->has_event;
}

static uint64_t head_of(const struct thread_events *events, size_t kind)
{
	return __atomic_load_n(&((const struct perf_event_mmap_page *)page_of(events, kind, 0))->data_head,
	                       __ATOMIC_ACQUIRE);
}

// The page is written backwards, so the latest record is at the head. Returns false if none is new.
static bool read_latest(struct thread_events *events, size_t kind, struct overflow *latest, uint64_t *throttles)
{
	const uint64_t *page = page_of(events, kind, 1);
	uint64_t head = head_of(events, kind),
	         fresh = min_u64(events->groups[kind].head - head, agent->page_size / 2);
	bool is_found = false;
	events->groups[kind].head = head;
	for (uint64_t at = 0; at < fresh;) {
		union {
			struct overflow record;
			uint64_t words[sizeof(struct overflow) / WORD];
		} copy;
		for (size_t i = 0; i < COUNT_OF(copy.words); i++)
			copy.words[i] = page[((head + at) / WORD + i) % (agent->page_size / WORD)];
		*throttles += copy.record.header.type == PERF_RECORD_THROTTLE;
		if (copy.record.header.type == PERF_RECORD_SAMPLE && !is_found) {
			*latest = copy.record;
			is_found = true;
		}
		at += max_u64(copy.record.header.size, WORD);
	}
	return is_found;
}

static void add_overflows(struct thread_slot *slot, size_t kind, struct event_reading *reading)
{
	const struct event_group *group = &agent->settings.events;
	struct thread_events *events = slot->events;
	struct open_group *open = &events->groups[kind];
	struct overflow latest = {0};
	if (!read_latest(events, kind, &latest, &reading->throttles))
		return;
	uint64_t counted = latest.counts.values[0] - open->counts.values[0];
	uint64_t weight =
	    open->first_period ? group->period + saturating_sub(counted, open->first_period) : counted;
	reading->counts[0] += weight;
	for (size_t i = 1; i < group->count && counted; i++) {
		uint64_t more = latest.counts.values[i] - open->counts.values[i];
		reading->counts[i] += weight == counted ? more : more * weight / counted;
	}
	reading->running += latest.counts.running - open->counts.running;
	reading->enabled += saturating_sub(latest.counts.enabled, events->enabled);
	events->enabled = max_u64(events->enabled, latest.counts.enabled);
	if ((latest.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER &&
	    (latest.header.misc & PERF_RECORD_MISC_EXACT_IP))
		reading->exact_pc = latest.pc;
	open->counts = latest.counts;
	if (open->first_period && !open_group(slot, kind, 0))
		events_disarm(slot);
}

bool events_read(struct thread_slot *slot, struct event_reading *reading)
{
	*reading = (struct event_reading){0};
	for (size_t kind = 0; kind < agent->settings.events.kinds.count && slot->has_event; kind++)
		add_overflows(slot, kind, reading);
	return reading->counts[0] != 0;
}

static bool counts_page_faults(const struct event_group *group)
{
	for (const struct event_code *code = group->codes; code < group->codes + group->count; code++)
		if (code->type == PERF_TYPE_SOFTWARE &&
		    (code->config == PERF_COUNT_SW_PAGE_FAULTS || code->config == PERF_COUNT_SW_PAGE_FAULTS_MIN))
			return true;
	return false;
}

void events_prepare_ring(size_t message_size)
{
	// MADV_POPULATE_WRITE, which older headers lack. Perf sees no fault for a page that it maps.
	enum { POPULATE_FOR_WRITING = 23 };
	if (!counts_page_faults(&agent->settings.events))
		return;
	uintptr_t buffer = (uintptr_t)agent->channel->buffer,
	          head = buffer + channel_head(agent->channel->ends) % CHANNEL_SIZE;
	uintptr_t start = head & -agent->page_size, end = min_u64(head + message_size, buffer + CHANNEL_SIZE);
	raw_syscall(SYS_madvise, start, end - start, POPULATE_FOR_WRITING);
}
