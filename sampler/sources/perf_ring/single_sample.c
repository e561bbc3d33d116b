#include "sampler/sources/perf_ring/single_sample.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sampler/sources/perf_ring/perf_ring.h"

#define PERIOD (100 * MICROSECOND)
#define BUFFER_SIZE (128 * KIB)

int single_sample_open(struct single_sample *sample, int tid, bool sees_kernel)
{
	int event;
	sample->group = ring_clock(PERIOD, sees_kernel);
	struct perf_event_attr attributes = ring_record_attributes(&sample->group);
	attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = 0;
	attributes.disabled = attributes.exclude_callchain_kernel = 1;
	int failure = event_group_open(&sample->group, &attributes, (struct event_target){tid, -1, 0}, &event);
	if (failure)
		return failure;
	void *memory =
	    mmap(NULL, BUFFER_SIZE + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	sample->control = memory == MAP_FAILED ? NULL : memory;
	failure = !sample->control ? ENOMEM : ioctl(event, PERF_EVENT_IOC_REFRESH, 1) ? errno : 0;
	// The mapping keeps the event alive.
	close(event);
	if (failure)
		single_sample_close(sample);
	return failure;
}

struct ring_record *single_sample_take(const struct single_sample *sample)
{
	uint64_t head = __atomic_load_n(&sample->control->data_head, __ATOMIC_ACQUIRE);
	struct ring_position position = {(uint8_t *)sample->control + getpagesize(), BUFFER_SIZE, 0};
	for (; position.at < head; position.at += ring_record_header(position).size)
		if (ring_record_header(position).type == PERF_RECORD_SAMPLE)
			return ring_record_decode(position, &sample->group);
	return NULL;
}

void single_sample_close(struct single_sample *sample)
{
	if (sample->control)
		munmap(sample->control, BUFFER_SIZE + (size_t)getpagesize());
	sample->control = NULL;
}
