#include <stdlib.h>

#include "sampler/options/options.h"
#include "tests/unit/unit.h"
#include "writer/output/output_name.h"

static int warnings;

static void count_warning(UNUSED const char *line)
{
	warnings++;
}

static struct options parse(const char *text, int expected_warnings)
{
	warnings = 0;
	struct options options = options_parse(text, count_warning);
	assert_int_equal(warnings, expected_warnings);
	return options;
}

static void expect_output(const char *text, const char *expected)
{
	struct options options = parse(text, 0);
	char *name = output_name_resolve(options.output ? options.output : MONO_DEFAULT_LOG, 42, 86400 * SECOND);
	assert_string_equal(name, expected);
	free(name);
	options_free(&options);
}

TEST(sampling)
{
	assert_false(parse("sonde", 0).sample);
	assert_int_equal(parse("sonde:sample", 0).frequency, 100);
	struct options by_event = parse("sonde:sample=cycles/250", 0);
	assert_true(by_event.mode == MODE_EVENT && by_event.frequency == 250);
	assert_string_equal(by_event.events.list[0].name, "cycles");
	assert_int_equal(parse("sonde:sample-real=cycles/250", 1).mode, MODE_WALL);
	assert_int_equal(parse("sonde:sample=0", 1).frequency, 100);
	struct options last_mode_wins = parse("sonde:nodefaults,,sample=300,noalloc,sample-real", 0);
	assert_true(last_mode_wins.mode == MODE_WALL && last_mode_wins.frequency == 300);
}

TEST(limits)
{
	assert_int_equal(parse("sonde:maxframes=5000", 0).max_frames, 5000);
	assert_int_equal(parse("sonde:maxframes=0", 0).max_frames, 1);
	assert_int_equal(parse("sonde:maxframes", 1).max_frames, DEFAULT_MAX_FRAMES);
	assert_int_equal(parse("sonde:maxsamples=0,nodefaults", 1).max_samples, 0);
}

TEST(quotes_and_backslashes)
{
	expect_output("sonde:output='a,\"b',zip", "a,\"b");
	expect_output("sonde:out\"put=a,b", "a,b");
	expect_output("sonde:output=a\\,b\\", "a,b");
}

TEST(output_names)
{
	expect_output("sonde:", "output.mlpd");
	expect_output("sonde:output=+log", "log.42");
	expect_output("sonde:output=|cat >%p-%t-%%-%x%", "|cat >42-19700102000000-%-%x");
	expect_output("sonde:output=100%%", "100%%");
}

RUN_TESTS(T(sampling), T(limits), T(quotes_and_backslashes), T(output_names))
