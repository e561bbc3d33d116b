// Opens what `output=`, `zip` and `report` ask for.
#include <unistd.h>

#include "base/containers/bytes.h"
#include "base/system/clock.h"
#include "base/system/own_files.h"
#include "runtime-hooks/in_process/own_profile.h"
#include "writer/output/output_name.h"

#define REPORTER "sonde-mprof-report"

static void append_quoted(bytes_t *command, const char *word)
{
	bytes_byte(command, '\'');
	for (; *word; word++)
		bytes_append(command, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	bytes_byte(command, '\'');
}

// The pipe to the reporter that was installed with this library. Its text goes where `name` says, if anywhere.
static char *name_of_report(const char *name)
{
	char *beside = path_beside(&profile, SONDE_BIN_FROM_LIBRARIES "/" REPORTER);
	bytes_t command = {0};
	bytes_byte(&command, '|');
	append_quoted(&command, access(beside, X_OK) ? REPORTER : beside);
	const char *rest = !name ? " -" : *name == '|' ? " - " : *name == '#' ? " - >>/dev/fd/" : " - --out=";
	bytes_append(&command, rest, strlen(rest));
	if (name && *name == '|')
		bytes_append(&command, name, strlen(name));
	else if (name)
		append_quoted(&command, name + (*name == '#'));
	bytes_byte(&command, 0);
	free(beside);
	return (char *)command.items;
}

// As when a child has the options of its parent. Takes the name over.
static char *avoid_log_in_use(char *name)
{
	if (!output_is_in_use(name))
		return name;
	char *own = must_format("%s.%d", name, getpid());
	say("another process is writing '%s', so this one writes '%s'; put %%p in output= to choose", name, own);
	free(name);
	return own;
}

struct output *profile_open_output(const char *default_name, struct error *failure)
{
	const struct options *options = &profile.options;
	struct error error;
	char *name = profile.output_name = avoid_log_in_use(output_name_resolve(
	    options->output ? options->output : default_name, getpid(), clock_read(CLOCK_REALTIME)));
	bool is_file_of_report = options->report && options->output && *name != '|';
	struct output *output = !options->report || is_file_of_report ? output_name_open(name, &error) : NULL;
	if (options->report && (output || !is_file_of_report)) {
		char *pipe = name_of_report(options->output ? name : NULL);
		if (output)
			output_close(output);
		output = output_name_open(pipe, &error);
		free(pipe);
	}
	if (!output)
		fail(failure, "Could not create log profiler output file '%s': %s; name another with output=", name,
		     error.text);
	else if (options->zip)
		output_enable_gzip(output);
	if (output && !strchr("#|", *name))
		output_mark_in_use(output);
	if (options->report && !options->output)
		replace_string(&profile.output_name, "the report");
	return output;
}
