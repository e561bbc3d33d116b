#include <string.h>

#include "runtime-hooks/mono/coverage/filter.h"
#include "tests/unit/unit.h"

// A letter for each of these that is covered.
static void expect(const char *text, const char *expected)
{
	static const char *const classes[][3] = {{"m", "App", "App.Main"},
	                                         {"s", "App", "App.Net.Socket"},
	                                         {"h", "App", "App.Net.Http.Client.Inner"},
	                                         {"l", "Lib", "App.Net.Other"}};
	struct filter filter = {0};
	struct error error;
	char covered[COUNT_OF(classes) + 1] = "", *end = covered;
	assert_true(filter_add_text(&filter, (const uint8_t *)text, strlen(text), &error));
	for (size_t i = 0; i < COUNT_OF(classes); i++) {
		if (filter_covers(&filter, classes[i][1], classes[i][2])) {
			assert_true(filter_may_cover(&filter, classes[i][1]));
			*end++ = *classes[i][0];
		}
	}
	assert_string_equal(covered, expected);
	filter_free(&filter);
}

static void expect_error(const char *text, size_t size, const char *part)
{
	struct filter filter = {0};
	struct error error;
	assert_false(filter_add_text(&filter, (const uint8_t *)text, size ? size : strlen(text), &error));
	assert_non_null(strstr(error.text, part));
	filter_free(&filter);
}

TEST(rules)
{
	expect("", "mshl");
	expect("-[App]App.Net", "ml");
	expect("-[App]App.Net\n+[App]App.Net.Http.Client", "mhl");
	expect("+[App]App.Net.Http.Client\n-[App]App.Net", "mhl");
	expect("-[App]App.Net.Http\n+[App]App.Net", "mshl");
	expect("+[App]App.Net\n+[Lib]", "shl");
	expect("+[App]\n-[App]App.Net\n+[App]App.Net.Http.Client+Inner", "mh");
	expect("+[App]\n-Socket", "mh");
	expect("+.Net.", "shl");
	expect("-[App]Net", "mshl");
}

TEST(forms)
{
	expect("\xef\xbb\xbf// one\r; two\r\n\n\t- [ App ]\xc2\xa0"
	       "App.Net # three",
	       "ml");
}

TEST(errors)
{
	expect_error("+[App]\r\n\r\nApp.Net", 0, "line 3: 'App.Net'");
	expect_error("-[App]App.*", 0, "wildcard");
	const char *const senseless[] = {"+", "-[App", "-[]App", "--[App]", "+[App]One Two", "-App]One"};
	for (size_t i = 0; i < COUNT_OF(senseless); i++)
		expect_error(senseless[i], 0, senseless[i]);
	expect_error("\177ELF\0\0", 6, "no text");
}

RUN_TESTS(T(rules), T(forms), T(errors))
