#include "base/containers/bytes.h"
#include "base/containers/cursor.h"
#include "base/containers/map.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/unit/unit.h"

TEST(map_agrees_with_an_array)
{
	enum { KEYS = 300 };
	uint64_t expected[KEYS] = {0}, seed = 1;
	struct map map = {0};
	for (int step = 0; step < 50000; step++) {
		uint64_t key = random_below(&seed, KEYS);
		expected[key] = random_below(&seed, 3) ? random_next(&seed) : 0;
		map_put(&map, key / 7, key % 7, expected[key]);
		key = random_below(&seed, KEYS);
		assert_int_equal(map_get(&map, key / 7, key % 7), expected[key]);
	}
	size_t count = 0;
	for (int key = 0; key < KEYS; key++)
		count += expected[key] != 0;
	assert_int_equal(map.count, count);
	map_free(&map);
}

TEST(numbers_come_back_as_written)
{
	uint64_t seed = 2;
	for (int step = 0; step < 5000; step++) {
		uint64_t value = random_next(&seed) >> step % 64, negated = -value;
		bytes_t bytes = {0};
		bytes_uleb(&bytes, value);
		bytes_sleb(&bytes, (int64_t)value);
		bytes_sleb(&bytes, (int64_t)negated);
		bytes_fixed(&bytes, value, 8);
		struct cursor cursor = cursor_over(bytes.items, bytes.count);
		assert_int_equal(cursor_uleb(&cursor), value);
		assert_int_equal(cursor_sleb(&cursor), value);
		assert_int_equal(cursor_sleb(&cursor), negated);
		assert_int_equal(cursor_fixed(&cursor, 8), value);
		assert_false(cursor.overrun || cursor.left);
		array_free(&bytes);
	}
}

TEST(even_draws_fill_the_range_at_once)
{
	enum { PARTS = 10, EACH = 10 };
	uint64_t seed = 3;
	for (int step = 0; step < 1000; step++) {
		uint64_t draws = random_next(&seed);
		int counts[PARTS] = {0};
		for (int draw = 0; draw < PARTS * EACH; draw++)
			counts[evenly_below(&draws, PARTS)]++;
		for (int part = 0; part < PARTS; part++)
			assert_true(abs(counts[part] - EACH) <= 2);
	}
}

TEST(cursor_stops_at_the_end)
{
	struct cursor text = cursor_over("abc", 3), number = cursor_over("\x80\x80", 2);
	assert_string_equal(cursor_string(&text), "");
	assert_int_equal(cursor_uleb(&number), 0);
	assert_true(text.overrun && number.overrun);
}

TEST(names_are_made_harmless)
{
	char text[] = "ok \xc3\xa9\xf0\x9f\x98\x80|\n\033\x7f|\xc2\x9b|\xff\xc0\x80|\xed\xa0\x80|\xe2\x82";
	text_make_printable(text);
	assert_string_equal(text, "ok \xc3\xa9\xf0\x9f\x98\x80|???|??|???|???|??");
}

TEST(only_whole_items_are_in_a_list)
{
	assert_true(text_is_in_list("cc", "c cc h", ' ') && text_is_in_list("h", "c cc h", ' '));
	assert_false(text_is_in_list("c", "cc hc", ' ') || text_is_in_list("c h", "c h", ' ') ||
	             text_is_in_list("", "c h", ' '));
}

RUN_TESTS(T(map_agrees_with_an_array), T(numbers_come_back_as_written), T(even_draws_fill_the_range_at_once),
          T(cursor_stops_at_the_end), T(names_are_made_harmless), T(only_whole_items_are_in_a_list))
