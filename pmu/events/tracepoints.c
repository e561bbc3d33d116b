#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/system/files.h"
#include "base/text.h"
#include "pmu/events/event_lists.h"

static const char *const folders[] = {"/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"};

static const char *readable_folder(void)
{
	for (size_t i = 0; i < COUNT_OF(folders); i++)
		if (access(folders[i], R_OK) == 0)
			return folders[i];
	return NULL;
}

const char *tracepoints_obstacle(void)
{
	if (readable_folder())
		return NULL;
	return access(folders[0], R_OK) && errno == EACCES
	           ? "this user may not read tracefs; run sonde with sudo"
	           : "tracefs is not mounted on this machine; run 'sudo mount -t tracefs none /sys/kernel/tracing'";
}

bool tracepoint_find(const char *name, struct event_code *code)
{
	const char *folder = readable_folder(), *colon = strchr(name, ':');
	char text[32];
	*code = (struct event_code){.type = PERF_TYPE_TRACEPOINT};
	return folder && colon && !strchr(name, '/') &&
	       read_small_file(text, sizeof text, "%s/%.*s/%s/id", folder, (int)(colon - name), name, colon + 1) &&
	       text_to_number(text, &code->config);
}

int tracepoint_field_offset(const char *name, const char *field)
{
	const char *folder = readable_folder(), *colon = strchr(name, ':');
	char format[4096] = "", *start = must_format("field:%s;\toffset:", field);
	if (folder && colon)
		read_small_file(format, sizeof format, "%s/%.*s/%s/format", folder, (int)(colon - name), name,
		                colon + 1);
	const char *line = strstr(format, start);
	int offset = line ? (int)strtol(line + strlen(start), NULL, 10) : -1;
	free(start);
	return offset;
}

void tracepoints_each(event_visitor *visit, void *context)
{
	const char *folder = readable_folder();
	if (!folder)
		return;
	glob_t found = {0};
	char *pattern = must_format("%s/*/*/id", folder);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *name = found.gl_pathv[i] + strlen(folder) + 1;
		name[strlen(name) - strlen("/id")] = 0;
		name[strcspn(name, "/")] = ':';
		visit(context, &(struct listed_event){name, "tracepoint", false});
	}
	globfree(&found);
	free(pattern);
}
