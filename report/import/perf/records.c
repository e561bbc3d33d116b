// The kernel's records, whose fields depend on their event's attributes. See perf_event_open(2).
#include "report/import/perf/file.h"

// Linux 5.4's headers lack these.
enum {
	FORMAT_LOST = 1 << 4,
	BRANCH_HW_INDEX = 1 << 17,
	BRANCH_COUNTERS = 1 << 19,
	MISC_MMAP_BUILD_ID = 1 << 14
};

static size_t size_of_words(uint64_t bits)
{
	return WORD * (size_t)__builtin_popcountll(bits);
}

static uint64_t word_if(struct cursor *fields, uint64_t is_present)
{
	return is_present ? cursor_fixed(fields, WORD) : 0;
}

static struct cursor take_items(struct cursor *fields, uint64_t count, size_t size)
{
	return cursor_take(fields, min_u64(count, UINT32_MAX) * size);
}

struct perf_event *perf_event_with_id(const struct perf_file *file, uint64_t id)
{
	uint64_t position = map_get(&file->events_by_id, id, 0);
	return position ? &file->events.items[position - 1] : NULL;
}

// perf sees to it that the id is in the same place for all events.
static struct perf_event *event_of_sample(const struct perf_file *file, struct cursor fields)
{
	if (file->events.count <= 1)
		return file->events.count ? file->events.items : NULL;
	uint64_t type = file->events.items->attributes.sample_type;
	if (!(type & PERF_SAMPLE_IDENTIFIER))
		cursor_take(&fields, size_of_words(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
		                                           PERF_SAMPLE_ADDR)));
	return perf_event_with_id(file, cursor_fixed(&fields, WORD));
}

static void decode_counts(struct cursor *fields, uint64_t format, struct perf_sample *sample)
{
	size_t times = size_of_words(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	bool is_group = format & PERF_FORMAT_GROUP;
	uint64_t count = is_group ? cursor_fixed(fields, WORD) : 1;
	cursor_take(fields, is_group ? times : 0);
	sample->id_offset = WORD + (is_group ? 0 : times);
	sample->count_size = sample->id_offset + size_of_words(format & (PERF_FORMAT_ID | FORMAT_LOST));
	sample->counts = take_items(fields, count, sample->count_size);
	if (!(format & PERF_FORMAT_ID))
		sample->counts.left = 0;
}

static void skip_branches(struct cursor *fields, uint64_t type)
{
	uint64_t count = cursor_fixed(fields, WORD);
	word_if(fields, type & BRANCH_HW_INDEX);
	take_items(fields, count, sizeof(struct perf_branch_entry) + size_of_words(type & BRANCH_COUNTERS));
}

static void decode_registers(struct cursor *fields, uint64_t mask, struct registers *registers)
{
	if (cursor_fixed(fields, WORD) == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	for (; mask; mask &= mask - 1) {
		unsigned number = register_of_perf((unsigned)__builtin_ctzll(mask));
		uint64_t value = cursor_fixed(fields, WORD);
		if (number < REGISTER_COUNT)
			register_set(registers, number, value);
	}
}

bool perf_decode_sample(const struct perf_file *file, struct cursor fields, struct perf_sample *sample)
{
	*sample = (struct perf_sample){event_of_sample(file, fields)};
	if (!sample->event)
		return false;
	const struct perf_event_attr *attributes = &sample->event->attributes;
	uint64_t type = attributes->sample_type;
	word_if(&fields, type & PERF_SAMPLE_IDENTIFIER);
	sample->pc = word_if(&fields, type & PERF_SAMPLE_IP);
	uint64_t ids = word_if(&fields, type & PERF_SAMPLE_TID);
	sample->pid = (uint32_t)ids;
	sample->tid = (uint32_t)(ids >> 32);
	sample->time = word_if(&fields, type & PERF_SAMPLE_TIME);
	cursor_take(&fields, size_of_words(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
	                                           PERF_SAMPLE_CPU)));
	sample->period = type & PERF_SAMPLE_PERIOD ? cursor_fixed(&fields, WORD)
	                 : attributes->freq        ? 1
	                                           : attributes->sample_period;
	if (type & PERF_SAMPLE_READ)
		decode_counts(&fields, attributes->read_format, sample);
	sample->chain = take_items(&fields, word_if(&fields, type & PERF_SAMPLE_CALLCHAIN), WORD);
	if (type & PERF_SAMPLE_RAW)
		cursor_take(&fields, cursor_fixed(&fields, 4));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&fields, attributes->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		decode_registers(&fields, attributes->sample_regs_user, &sample->registers);
	sample->stack = cursor_take(&fields, word_if(&fields, type & PERF_SAMPLE_STACK_USER));
	sample->stack.left = min_u64(sample->stack.left, word_if(&fields, sample->stack.left));
	return !fields.overrun;
}

bool perf_decode_mapping(struct perf_record record, struct perf_mapping *mapping)
{
	struct cursor *fields = &record.fields;
	*mapping = (struct perf_mapping){(uint32_t)cursor_fixed(fields, WORD)};
	mapping->start = cursor_fixed(fields, WORD);
	mapping->size = cursor_fixed(fields, WORD);
	mapping->offset = cursor_fixed(fields, WORD);
	if (record.type == PERF_RECORD_MMAP2) {
		struct cursor identity = cursor_take(fields, 3 * (size_t)WORD);
		if (record.misc & MISC_MMAP_BUILD_ID) {
			uint8_t size = (uint8_t)cursor_fixed(&identity, 4);
			mapping->build_id = cursor_take(&identity, size);
		} else {
			cursor_take(&identity, WORD); // the device, which stat numbers otherwise on btrfs and overlayfs
			mapping->inode = cursor_fixed(&identity, WORD);
			mapping->generation = cursor_fixed(&identity, WORD);
		}
		cursor_take(fields, WORD); // protection and flags
	}
	mapping->path = cursor_string(fields);
	return !fields->overrun;
}

static uint64_t word_from_end(struct cursor fields, size_t offset)
{
	cursor_take(&fields, fields.left - offset);
	return cursor_fixed(&fields, WORD);
}

uint64_t perf_time_of(const struct perf_file *file, struct cursor fields)
{
	const struct perf_event *event = file->events.count ? file->events.items : NULL;
	if (event && event->attributes.sample_type & PERF_SAMPLE_IDENTIFIER) {
		const struct perf_event *own = perf_event_with_id(file, word_from_end(fields, WORD));
		event = own ? own : event;
	}
	if (!event || !event->attributes.sample_id_all || !(event->attributes.sample_type & PERF_SAMPLE_TIME))
		return 0;
	return word_from_end(fields, size_of_words(event->attributes.sample_type &
	                                           (PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
	                                            PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)));
}
