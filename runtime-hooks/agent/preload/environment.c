// The environment of a new program: the agent for its libc, no LD_PRELOAD that its loader would complain about,
// and sonde's variables even if the environment has been cleared.
#include <fcntl.h>
#include <paths.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime-hooks/agent/preload/preload.h"

#define PRELOAD_PREFIX "LD_PRELOAD="
#define LINK_PREFIX LINK_VARIABLE "="

// This recording's variable, marked as hidden.
static char hidden_link[sizeof LINK_PREFIX + LINK_LONGEST_VALUE];

struct edit {
	const char *old; // NULL to add an entry
	char *new;       // NULL for no edit
};

static const char *find_entry(char *const *environment, const char *prefix)
{
	for (; environment && *environment; environment++)
		if (strncmp(*environment, prefix, strlen(prefix)) == 0)
			return *environment;
	return NULL;
}

// Where a field after the first begins, or the end of the text.
static char *find_field(const char *link, enum link_field field)
{
	for (unsigned commas = 0; commas < field && *link; link++)
		commas += *link == ',';
	return (char *)link;
}

static void set_flag(char *link, enum link_field field, bool is_set)
{
	char *digit = find_field(link, field);
	if (*digit == '0' || *digit == '1')
		*digit = is_set ? '1' : '0';
}

// Says whether the variable has to change for a new program. `link` may be NULL.
static bool pass_on_flags(char *link)
{
	bool is_stalled = !preload.is_sandboxed && agent_finds_collector_stalled();
	if (link && preload.link[LINK_AVOIDS_PERF])
		set_flag(link, LINK_AVOIDS_PERF, true);
	if (link)
		set_flag(link, LINK_IS_STALLED, is_stalled);
	return preload.link[LINK_AVOIDS_PERF] || is_stalled || preload.link[LINK_IS_STALLED];
}

// The name of either agent's file in the text, or NULL.
static char *find_agent(const char *text)
{
	char *for_glibc = strstr(text, LINK_AGENT_FILE), *for_musl = strstr(text, LINK_MUSL_AGENT_FILE);
	return for_glibc && (!for_musl || for_glibc < for_musl) ? for_glibc : for_musl;
}

// The file to name for a program of this kind, or NULL if its libc is unknown.
static const char *agent_for(enum program_kind kind)
{
	if (kind == PROGRAM_MUSL_WITH_AGENT)
		return LINK_MUSL_AGENT_FILE;
	return kind == PROGRAM_DYNAMIC || kind == PROGRAM_ASAN ? LINK_AGENT_FILE : NULL;
}

static bool names_other_agent(const char *text, enum program_kind kind)
{
	return agent_for(kind) &&
	       strstr(text, kind == PROGRAM_MUSL_WITH_AGENT ? LINK_AGENT_FILE : LINK_MUSL_AGENT_FILE);
}

static void swap_agent(char *text, enum program_kind kind)
{
	if (names_other_agent(text, kind))
		for (; (text = find_agent(text)); text++)
			memcpy(text, agent_for(kind), sizeof LINK_AGENT_FILE - 1);
}

// The loader takes spaces for separators, so the list keeps its length.
static void blank_out_agent(char *list)
{
	for (char *found; (found = find_agent(list));) {
		char *start = found;
		while (start > list && !strchr(": =", start[-1]))
			start--;
		memset(start, ' ', (size_t)(found - start) + strlen(LINK_AGENT_FILE));
	}
}

// A shell has an unsetenv of its own. Some programs find the auxiliary vector by walking past the last entry,
// so that stays in place where it can. musl passes main the original array, whatever `environ` is.
static void remove_entry(const char *entry)
{
	char **at = environ;
	while (*at != entry)
		at++;
	if (at == environ && !libc_is_musl())
		environ++;
	else
		while ((at[0] = at[1]))
			at++;
}

void environment_take_over(void)
{
	const char *link = find_entry(environ, LINK_PREFIX), *list = find_entry(environ, PRELOAD_PREFIX);
	memcpy(hidden_link, link, strnlen(link, sizeof hidden_link - 1));
	set_flag(hidden_link, LINK_IS_HIDDEN, true);
	if (!preload.link[LINK_IS_HIDDEN] || !list)
		return;
	remove_entry(link);
	const char *rest = strchr(list, ':');
	if (rest)
		memmove((char *)list + strlen(PRELOAD_PREFIX), rest + 1, strlen(rest + 1) + 1);
	else
		remove_entry(list);
}

static bool has_variables(char *const *environment)
{
	const char *list = find_entry(environment, PRELOAD_PREFIX);
	return list && find_agent(list) && find_entry(environment, LINK_PREFIX);
}

static bool can_read_agent(enum program_kind kind)
{
	char path[strlen(preload.path) + 1];
	memcpy(path, preload.path, sizeof path);
	swap_agent(path, kind);
	return raw_syscall(SYS_faccessat, AT_FDCWD, path, R_OK) == 0;
}

enum program_kind environment_effect(enum program_kind kind, char *const *environment)
{
	const char *link = find_entry(environment, LINK_PREFIX);
	if (preload.is_sandboxed)
		return PROGRAM_SANDBOXED;
	if (kind == PROGRAM_MUSL && !preload.link[LINK_HAS_RING] && can_read_agent(PROGRAM_MUSL_WITH_AGENT))
		kind = PROGRAM_MUSL_WITH_AGENT;
	if (program_refuses_agent(kind))
		return kind;
	if (!can_read_agent(kind))
		return PROGRAM_CANNOT_READ_AGENT;
	if (!program_can_have_agent(kind))
		return kind;
	if (link && parse_number(find_field(link, LINK_SOCKET), NULL, 16) != preload.link[LINK_SOCKET])
		return PROGRAM_OF_OTHER_RECORDING;
	// A program that has removed only one of them may know that preloading does harm, so it is left to the ring
	// engine, unless only the agent can record it. One of unknown kind might have no agent to hide them again.
	// LD_PRELOAD splits at spaces.
	bool needs_agent = !preload.link[LINK_HAS_RING] || preload.link[LINK_HEAP_INTERVAL];
	bool can_put_back = (!link || needs_agent) && kind != PROGRAM_UNKNOWN && !strchr(preload.path, ' ');
	return has_variables(environment) || can_put_back ? kind : PROGRAM_WITHOUT_VARIABLES;
}

static bool must_leave_agent_out(enum program_kind kind)
{
	return program_refuses_agent(kind) || kind == PROGRAM_CANNOT_READ_AGENT || kind == PROGRAM_SANDBOXED;
}

static size_t length_of(const char *text)
{
	return text ? strlen(text) : 0;
}

static size_t count_entries(char *const *environment)
{
	size_t count = 0;
	while (environment && environment[count])
		count++;
	return count;
}

// Gives the new start. There is room before the old one.
static char **apply(const struct edit *edit, char **environment)
{
	if (edit->new && !edit->old)
		*--environment = edit->new;
	for (char **entry = environment; edit->new &&*entry; entry++)
		*entry = *entry == edit->old ? edit->new : *entry;
	return environment;
}

// For more entries than a small stack holds. After vfork nothing can be freed, so the thread keeps it.
static char **room_for(size_t count)
{
	static THREAD_LOCAL struct {
		char **entries;
		size_t size;
	} kept;
	if (kept.size < count * sizeof *kept.entries) {
		if (kept.entries)
			raw_syscall(SYS_munmap, kept.entries, kept.size);
		kept.entries = raw_map(NULL, 2 * count * sizeof *kept.entries, PROT_READ | PROT_WRITE);
		kept.size = kept.entries ? 2 * count * sizeof *kept.entries : 0;
	}
	return kept.entries;
}

int environment_launch(enum program_kind kind, char *const *environment,
                       int (*launch)(const void *context, char *const *environment), const void *context)
{
	struct edit list = {find_entry(environment, PRELOAD_PREFIX)}, link = {find_entry(environment, LINK_PREFIX)},
	            asan = {find_entry(environment, ASAN_VARIABLE "=")};
	char new_list[length_of(list.old) + strlen(preload.path) + sizeof PRELOAD_PREFIX ":"];
	char new_link[max_u64(length_of(link.old), strlen(hidden_link)) + 1];
	char new_asan[length_of(asan.old) + sizeof ASAN_VARIABLE "=:" ASAN_BEHIND_PRELOAD];
	bool is_listed = list.old && find_agent(list.old);
	bool is_hidden = program_can_have_agent(kind) && !has_variables(environment);
	bool has_other_agent = is_listed && !is_hidden && names_other_agent(list.old, kind);
	*new_list = 0;
	if (is_hidden) {
		char *end = stpcpy(stpcpy(list.new = new_list, PRELOAD_PREFIX), preload.path);
		if (list.old)
			stpcpy(stpcpy(end, ":"), list.old + strlen(PRELOAD_PREFIX));
		stpcpy(link.new = new_link, hidden_link);
	} else if (is_listed && must_leave_agent_out(kind)) {
		stpcpy(list.new = new_list, list.old);
		blank_out_agent(new_list);
	} else if (is_listed && kind == PROGRAM_ASAN) {
		stpcpy(stpcpy(asan.new = new_asan, asan.old ? asan.old : ASAN_VARIABLE "="), ":" ASAN_BEHIND_PRELOAD);
	}
	if (has_other_agent)
		stpcpy(list.new = new_list, list.old);
	if (list.new)
		swap_agent(new_list, kind);
	if (kind != PROGRAM_OF_OTHER_RECORDING && link.old && link.new == NULL &&pass_on_flags(NULL))
		stpcpy(link.new = new_link, link.old);
	pass_on_flags(link.new);
	if (!list.new && !link.new && !asan.new)
		return launch(context, environment);
	enum { MOST_ADDED = 2, MOST_ON_STACK = 512 };
	size_t count = count_entries(environment);
	char **copy = count > MOST_ON_STACK && !preload.is_sandboxed ? room_for(MOST_ADDED + count + 1) : NULL;
	char *on_stack[copy ? 1 : MOST_ADDED + count + 1];
	copy = (copy ? copy : on_stack) + MOST_ADDED;
	for (size_t i = 0; i < count; i++)
		copy[i] = environment[i];
	copy[count] = NULL;
	return launch(context, apply(&link, apply(&list, apply(&asan, copy))));
}

enum program_kind environment_prepare_own(void)
{
	char *list = (char *)find_entry(environ, PRELOAD_PREFIX), *link = (char *)find_entry(environ, LINK_PREFIX);
	enum program_kind shell = preload.is_sandboxed ? PROGRAM_UNKNOWN : program_kind_of(_PATH_BSHELL),
	                  kind = environment_effect(shell, environ);
	// Nothing can be added to the program's own environment.
	if (program_can_have_agent(kind) && !has_variables(environ))
		kind = PROGRAM_WITHOUT_VARIABLES;
	if (list && must_leave_agent_out(kind))
		blank_out_agent(list);
	else if (list)
		swap_agent(list, kind);
	if (kind != PROGRAM_OF_OTHER_RECORDING)
		pass_on_flags(link);
	return kind;
}
