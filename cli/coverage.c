#include "report/coverage/coverage.h"
#include "report/model/selection.h"

#include <string.h>

#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/common/output.h"

#define DEFAULT_COVERAGE "coverage.xml"

enum { OPTION_FORMAT = 256, OPTION_JSON, OPTION_ASSEMBLY, OPTION_FAIL_UNDER };
enum { EXIT_TOO_LITTLE = 1 };

static const char usage[] =
    "Usage: sonde coverage [FILE]... [OPTIONS]\n"
    "\n"
    "Sums up what mono --profile=sonde_coverage wrote (default " DEFAULT_COVERAGE "; - is stdin).\n"
    "\n"
    "      --format FORMAT       text, json, lcov or cobertura; by default the ending of OUT\n"
    "                            tells: .json, .info or .lcov, .xml\n"
    "      --json                the same as --format json\n"
    "  -o, --output OUT          write there instead of stdout\n"
    "      --assembly PATTERN    only these; by default those that have symbols\n"
    "      --fail-under PERCENT  exit with 1 if a smaller share of the statements ran\n";

static const struct format {
	struct format_name names;
	void (*print)(const struct coverage *coverage, FILE *out);
	bool needs_source;
} formats[] = {
    {{"text", {NULL}}, coverage_print_text},
    {{"json", {".json"}}, coverage_print_json},
    {{"lcov", {".info", ".lcov"}}, coverage_print_lcov, true},
    {{"cobertura", {".xml"}}, coverage_print_cobertura, true},
};

struct request {
	const char *format, *output;
	ARRAY(const char *) assemblies;
	double least_percent;
};

static bool take_option(int option, struct request *request)
{
	switch (option) {
	case 'o': request->output = strcmp(optarg, "-") == 0 ? NULL : optarg; return true;
	case OPTION_FORMAT: request->format = optarg; return true;
	case OPTION_JSON: request->format = "json"; return true;
	case OPTION_ASSEMBLY: array_push(&request->assemblies, optarg); return true;
	case OPTION_FAIL_UNDER: return arguments_percent("--fail-under", 100, &request->least_percent);
	default: return false;
	}
}

static bool is_one_build(const struct coverage *coverage, const struct covered_assembly *assembly)
{
	for (const struct covered_assembly *other = coverage->assemblies.items; other < assembly; other++)
		if (other->is_shown && strcmp(other->name, assembly->name) == 0)
			return complain("'%s' and '%s' have different builds of %s, whose statements do not match; merge "
			                "runs of one build",
			                other->first_seen_in, assembly->first_seen_in, assembly->name);
	return true;
}

static bool choose_assemblies(struct coverage *coverage, const struct request *request, bool needs_source)
{
	bool any_has_source = false, shows_source = false, shows_any = false;
	array_each (assembly, &coverage->assemblies)
		any_has_source |= assembly->has_source;
	array_each (assembly, &coverage->assemblies) {
		assembly->is_shown = !request->assemblies.count && (assembly->has_source || !any_has_source);
		array_each (pattern, &request->assemblies)
			assembly->is_shown |= name_matches(assembly->name, *pattern);
		if (assembly->is_shown && !is_one_build(coverage, assembly))
			return false;
		shows_any |= assembly->is_shown;
		shows_source |= assembly->is_shown && assembly->has_source;
	}
	if (!shows_any && request->assemblies.count)
		return complain("no assembly matches '%s'; leave out --assembly to see them",
		                request->assemblies.items[0]);
	if (!shows_source && needs_source)
		return complain(
		    "there are no source lines to write; compile with -debug, keep the .mdb or .pdb files beside the "
		    "assemblies, and run again");
	if (!shows_source)
		say("warning: without symbols, a method that never ran has no statements, so the shares are too high; "
		    "compile with -debug");
	return true;
}

static int check_share(const struct coverage *coverage, double least_percent)
{
	groups_t total = coverage_groups(coverage, BY_NOTHING);
	struct coverage_count statements = total.items->statements;
	double percent = statements.all ? 100 * (double)statements.run / (double)statements.all : 0;
	groups_free(&total);
	if (percent >= least_percent)
		return 0;
	say("%.2f%% of the statements ran, which is under %g%%", (double)(uint64_t)(percent * 100) / 100,
	    least_percent);
	return EXIT_TOO_LITTLE;
}

static int run(struct coverage *coverage, const struct request *request, const char *const *paths, int count)
{
	struct error error;
	const struct format *format =
	    format_find(formats, COUNT_OF(formats), sizeof *formats, request->format, request->output);
	bool works = format || !request->format ||
	             complain("there is no format '%s'; use text, json, lcov or cobertura", request->format);
	format = format ? format : formats;
	for (int i = 0; works && i < count; i++)
		works = coverage_read(coverage, paths[i], &error) || complain("%s", error.text);
	if (!works || !choose_assemblies(coverage, request, format->needs_source))
		return EXIT_ERROR;
	FILE *out = result_open(request->output, paths, (size_t)count);
	if (!out)
		return EXIT_ERROR;
	format->print(coverage, out);
	int status = result_close(out, request->output);
	return status ? status : check_share(coverage, request->least_percent);
}

int command_coverage(int count, char **values)
{
	static const struct option options[] = {
	    {"format", required_argument, NULL, OPTION_FORMAT},
	    {"json", no_argument, NULL, OPTION_JSON},
	    {"output", required_argument, NULL, 'o'},
	    {"assembly", required_argument, NULL, OPTION_ASSEMBLY},
	    {"fail-under", required_argument, NULL, OPTION_FAIL_UNDER},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, ":ho:", options, usage};
	struct request request = {0};
	struct coverage coverage = {0};
	int option;
	while ((option = arguments_next(&arguments)) != ARGUMENTS_END && take_option(option, &request))
		;
	int status = option != ARGUMENTS_END ? EXIT_ERROR
	             : optind < count
	                 ? run(&coverage, &request, (const char *const *)values + optind, count - optind)
	                 : run(&coverage, &request, (const char *[]){DEFAULT_COVERAGE}, 1);
	coverage_free(&coverage);
	array_free(&request.assemblies);
	return status;
}
