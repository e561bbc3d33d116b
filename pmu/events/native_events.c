// libpfm4 is loaded only when a name needs it: relocating its tables would slow every start of sonde.
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <string.h>

#include "base/alloc.h"
#include "pmu/events/event_lists.h"

#define LIBRARY "libpfm.so.4"
#define FUNCTIONS(each) \
	each(pfm_initialize) each(pfm_strerror) each(pfm_get_os_event_encoding) each(pfm_get_pmu_info) \
	    each(pfm_get_event_next) each(pfm_get_event_info) each(pfm_get_event_attr_info)
#define DECLARE(function) __typeof__(function) *(function);
#define BIND(function) is_whole = is_whole && (library.function = dlsym(handle, #function));

// pfm_perf_encode_arg_t. Its header brings a copy of the kernel's, which clashes with the real one.
struct encoding {
	struct perf_event_attr *attributes;
	char **full_name;
	size_t size;
	int index, cpu, flags, padding;
};

static struct {
	FUNCTIONS(DECLARE)
} library;

static bool load(void)
{
	static bool has_tried, is_whole;
	if (has_tried)
		return is_whole;
	void *handle = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
	has_tried = true;
	is_whole = handle != NULL;
	FUNCTIONS(BIND)
	is_whole = is_whole && library.pfm_initialize() == PFM_SUCCESS;
	return is_whole;
}

static bool get_core_pmu(int number, pfm_pmu_info_t *pmu)
{
	*pmu = (pfm_pmu_info_t){.size = sizeof *pmu};
	return library.pfm_get_pmu_info((pfm_pmu_t)number, pmu) == PFM_SUCCESS && pmu->type == PFM_PMU_TYPE_CORE;
}

static bool get_event(int index, pfm_event_info_t *event)
{
	*event = (pfm_event_info_t){.size = sizeof *event};
	return library.pfm_get_event_info(index, PFM_OS_NONE, event) == PFM_SUCCESS;
}

const char *native_events_model(void)
{
	const char *model = NULL;
	pfm_pmu_info_t pmu;
	// The events that all of a maker's CPUs share come first.
	for (int number = 0; number < PFM_PMU_MAX && load(); number++)
		if (get_core_pmu(number, &pmu) && pmu.is_present)
			model = pmu.desc;
	return model;
}

static const char *other_model_with(const char *name)
{
	const char *after_pmu = strstr(name, "::"), *bare = after_pmu ? after_pmu + 2 : name;
	size_t length = strcspn(bare, ":.");
	pfm_pmu_info_t pmu;
	pfm_event_info_t event;
	for (int number = 0; number < PFM_PMU_MAX; number++)
		for (int index = get_core_pmu(number, &pmu) ? pmu.first_event : -1; index >= 0;
		     index = library.pfm_get_event_next(index))
			if (get_event(index, &event) && strlen(event.name) == length &&
			    strncasecmp(event.name, bare, length) == 0)
				return pmu.desc;
	return NULL;
}

enum lookup native_event_find(const char *name, struct event_code *code, struct error *error)
{
	if (!load())
		return LOOKUP_UNKNOWN;
	struct perf_event_attr attributes = {.size = sizeof attributes};
	struct encoding encoding = {.attributes = &attributes, .size = sizeof encoding};
	int result = library.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);
	*code = (struct event_code){attributes.type,
	                            attributes.config,
	                            attributes.config1,
	                            attributes.config2,
	                            .excludes_user = attributes.exclude_user,
	                            .excludes_kernel = attributes.exclude_kernel};
	if (result == PFM_SUCCESS)
		return LOOKUP_FOUND;
	if (result != PFM_ERR_NOTFOUND) {
		fail(error, "unknown form of event '%s': %s; 'sonde events %.*s' lists its unit masks", name,
		     library.pfm_strerror(result), (int)strcspn(name, ":."), name);
		return LOOKUP_FAILED;
	}
	const char *model = other_model_with(name);
	if (!model)
		return LOOKUP_UNKNOWN;
	fail(error, "this machine cannot count '%s': it is an event of other CPUs, such as %s", name, model);
	code->type = PERF_TYPE_RAW;
	return LOOKUP_FAILED;
}

static void visit_with_masks(const pfm_pmu_info_t *pmu, const pfm_event_info_t *event, event_visitor *visit,
                             void *context)
{
	char *name = must_format("%s::%s", pmu->name, event->name);
	visit(context, &(struct listed_event){name, event->desc, false});
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = {.size = sizeof mask};
		if (library.pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) || mask.type != PFM_ATTR_UMASK)
			continue;
		char *longer = must_format("%s:%s", name, mask.name);
		visit(context, &(struct listed_event){longer, mask.desc, true});
		free(longer);
	}
	free(name);
}

void native_events_each(event_visitor *visit, void *context)
{
	pfm_pmu_info_t pmu;
	pfm_event_info_t event;
	for (int number = 0; number < PFM_PMU_MAX && load(); number++)
		for (int index = get_core_pmu(number, &pmu) && pmu.is_present ? pmu.first_event : -1; index >= 0;
		     index = library.pfm_get_event_next(index))
			if (get_event(index, &event))
				visit_with_masks(&pmu, &event, visit, context);
}
