#include "cli/common/reading.h"

#include <string.h>
#include <sys/stat.h>

#include "base/system/clock.h"
#include "base/text.h"
#include "report/analysis/tables.h"
#include "report/model/merge.h"
#include "report/model/overloads.h"
#include "report/text/format.h"
#include "report/waits/chains.h"
#include "writer/output/output_name.h"

static bool parse_states(const char *text, unsigned *states)
{
	static const struct {
		const char *name;
		unsigned states;
	} names[] = {
	    {"running", 1 << STATE_RUNNING},
	    {"runnable", 1 << STATE_RUNNABLE},
	    {"blocked", 1 << STATE_BLOCKED},
	    {"on-cpu", 1 << STATE_RUNNING},
	    {"off-cpu", 1 << STATE_RUNNABLE | 1 << STATE_BLOCKED},
	};
	*states = 0;
	for (const char *item = text;; item++) {
		size_t i = 0;
		const char *end = strchrnul(item, ',');
		while (i < COUNT_OF(names) && text_after(item, names[i].name) != end)
			i++;
		if (i == COUNT_OF(names))
			return complain("'%s' is no value for --state; use running, runnable, blocked, on-cpu or off-cpu",
			                text);
		*states |= names[i].states;
		item = end;
		if (!*item)
			return true;
	}
}

// Seconds, or a number with ms after it. Nothing at all is 0.
static bool take_time(char **at, uint64_t *time)
{
	double number = **at == '.' || (**at >= '0' && **at <= '9') ? strtod(*at, at) : 0;
	bool is_in_ms = text_starts_with(*at, "ms");
	*at += is_in_ms ? 2 : **at == 's';
	*time = number < 1e9 ? (uint64_t)(number * (double)(is_in_ms ? MILLISECOND : SECOND) + 0.5) : 0;
	return number < 1e9;
}

static bool parse_range(char *text, struct reading *reading)
{
	char *at = text;
	if (take_time(&at, &reading->from) && *at && strchr("-:,", *at++) &&
	    (!*at || (take_time(&at, &reading->to) && !*at && reading->to > reading->from)))
		return true;
	return complain("'%s' is no value for --time; give seconds from the start, such as 1.5-3, 2- or -500ms",
	                text);
}

static bool take_root(struct log_request *request, const char **root)
{
	if (request->callees || request->selection.shaping.root)
		return complain("a stack has one root; give --root or --callees once");
	*root = optarg;
	return true;
}

static bool take_hidden(struct shaping *shaping)
{
	if (shaping->hidden_count == MOST_HIDDEN)
		return complain("--hide takes at most %d patterns; join some with *", MOST_HIDDEN);
	shaping->hidden[shaping->hidden_count++] = optarg;
	return *optarg || complain("--hide needs a pattern, such as 'std::*' or libc.so");
}

bool reading_take_filter(int option, struct log_request *request)
{
	struct shaping *shaping = &request->selection.shaping;
	switch (option) {
	case OPTION_NO_INLINE: return request->reading.separates_inlined = shaping->leaves_out_inlined = true;
	case OPTION_ROOT: return take_root(request, &shaping->root);
	case OPTION_CALLEES: return take_root(request, &request->callees);
	case OPTION_HIDE: return take_hidden(shaping);
	case OPTION_FOLD_RECURSION: return shaping->folds_recursion = true;
	case OPTION_THREAD: request->selection.thread = optarg; return true;
	case OPTION_PROCESS: request->selection.process = optarg; return true;
	case OPTION_EVENT:
		request->reading.event = optarg;
		request->reading.runtime.weight = weight_named(optarg);
		request->selection.event = request->reading.runtime.weight ? NULL : optarg;
		return true;
	case OPTION_REGION: request->selection.region = optarg; return true;
	case OPTION_MATCH: request->selection.match = optarg; return true;
	case OPTION_TIME: return parse_range(optarg, &request->reading);
	case OPTION_STATE: return parse_states(optarg, &request->selection.states);
	default: return false;
	}
}

static uint64_t time_written(const char *path)
{
	struct stat status;
	return stat(path, &status) ? 0 : timespec_to_ns(status.st_mtim);
}

struct logs reading_logs(const struct arguments *arguments)
{
	static const char *const usual[] = {DEFAULT_LOG, MONO_DEFAULT_LOG};
	if (optind < arguments->count)
		return (struct logs){(const char *const *)arguments->values + optind,
		                     (size_t)(arguments->count - optind)};
	return (struct logs){usual + (time_written(MONO_DEFAULT_LOG) > time_written(DEFAULT_LOG)), 1};
}

// The range of time is one of the merged timeline. Unless the spans are laid out, it fills them in, end to end.
static struct profile *read_spans(struct logs logs, const struct reading *reading, struct log_span *spans,
                                  bool are_laid_out, struct error *error)
{
	struct merger merger = {0};
	bool works = true;
	for (size_t i = 0; i < logs.count && works; i++) {
		struct reading part = *reading;
		uint64_t start = are_laid_out ? spans[i].start : merger.profile ? merger.profile->duration : 0;
		part.from = reading->to && reading->to <= start ? UINT64_MAX / 2 : saturating_sub(reading->from, start);
		part.to = saturating_sub(reading->to, start);
		struct profile *profile = profile_read(logs.paths[i], &part, error);
		if (profile)
			spans[i] = (struct log_span){profile->start_date, profile->duration, start};
		works = profile && merger_add(&merger, profile, start, error);
	}
	struct profile *all = merger_finish(&merger);
	if (all && !works)
		profile_free(all);
	return works ? all : NULL;
}

// Only reading the logs tells whether they overlap. If they do, and times matter, they are read again.
static struct profile *read_all(struct logs logs, const struct reading *reading, struct error *error)
{
	struct log_span *spans = must_calloc(logs.count, sizeof *spans);
	struct profile *all = read_spans(logs, reading, spans, false, error);
	uint64_t duration = all ? log_spans_lay_out(spans, logs.count) : 0;
	if (all && duration != all->duration && (reading->from || reading->to || reading->keeps_samples)) {
		profile_free(all);
		all = read_spans(logs, reading, spans, true, error);
	}
	if (all)
		all->duration = duration;
	free(spans);
	return all;
}

// The whole name is best, then the name up to its parameters or file, and then any that matches. Among equals,
// the heaviest.
uint32_t reading_find_function(const struct profile *profile, const char *typed)
{
	struct table table = table_of_functions(profile, &(struct filter){0}, BY_TOTAL);
	int best = 0;
	uint32_t found = 0;
	size_t equals = 0;
	array_each (entry, &table.entries) {
		const char *name = profile->functions.items[entry->index].name;
		int rank = strcmp(name, typed) == 0 ? 3 : name_is(name, typed) ? 2 : name_matches(name, typed);
		equals = rank > best ? 1 : equals + (rank == best);
		found = rank > best ? entry->index : found;
		best = rank > best ? rank : best;
	}
	table_free(&table);
	if (!best)
		say("no function matches '%s'; 'sonde report --all' lists them", typed);
	else if (equals > 1)
		say("%zu functions match '%s'; this is the heaviest", equals, typed);
	return found;
}

static bool find_causes(struct profile *profile, const struct log_request *request, struct error *error)
{
	if (profile->mode != MODE_WALL)
		return request->causes <= CAUSES_IF_POSSIBLE || fail(error, "the log has no waits; record with --wall");
	profile_find_deadlocks(profile);
	profile_wake_clients(profile);
	if (request->causes == CAUSES_BLAMED)
		return profile_blame(profile, request->reading.keeps_samples, error);
	return !request->causes || chains_trace(profile, NULL, NULL, error) ||
	       request->causes == CAUSES_IF_POSSIBLE;
}

struct profile *reading_open(struct logs logs, struct log_request *request)
{
	struct error error;
	char loss[256];
	struct reading reading = request->reading;
	reading.keeps_samples |= request->causes != CAUSES_NONE;
	reading.accepts_imports = true;
	reading.peaks_by_process = request->selection.process;
	if (logs.count > 1 && weight_is_moment(reading.runtime.weight)) {
		say("--event %s is of one moment; give only the log that has it", weight_names[reading.runtime.weight]);
		return NULL;
	}
	struct profile *profile = read_all(logs, &reading, &error);
	if (profile)
		number_overloads(profile->functions.items, profile->functions.count);
	struct shaping *shaping = &request->selection.shaping;
	if (profile && request->callees &&
	    !(shaping->root_function = reading_find_function(profile, request->callees))) {
		profile_free(profile);
		return NULL;
	}
	if (profile)
		shaping_find_names(shaping, profile);
	for (size_t i = 0; profile && i < shaping->hidden_count; i++)
		if (!shaping_can_hide(shaping, profile, i))
			say("warning: no function or module matches '%s', so that hides nothing", shaping->hidden[i]);
	bool works = profile && find_causes(profile, request, &error) &&
	             profile_select(profile, &request->selection, &error);
	if (works && request->reading.from > profile->duration)
		works = fail(&error, "the log is only %s long; give an earlier --time",
		             format_time(max_u64(profile->duration, 1)).text);
	if (works && profile_describe_loss(profile, loss, sizeof loss))
		say("warning: %s", loss);
	if (works)
		return profile;
	say("%s", error.text);
	if (profile)
		profile_free(profile);
	return NULL;
}
