// make_log FILE [SAMPLES [STACKS]]: writes a wall-clock log with known contents, or a CPU log with that many
// random samples. If the number of stacks is given, each of them has a sample.
#include <stdio.h>
#include <string.h>

#include "base/containers/map.h"
#include "base/random.h"
#include "base/text.h"
#include "writer/log.h"

#define START SECOND

static struct log *out;

static uint32_t function(const char *name)
{
	bool is_managed = text_starts_with(name, "App."), is_kernel = text_starts_with(name, "sys_");
	const char *module = is_managed                       ? "[jit]"
	                     : is_kernel                      ? "[kernel]"
	                     : text_starts_with(name, "lib_") ? "/lib/libdraw.so"
	                                                      : "/bin/server";
	return log_function(out, log_module(out, module, ""),
	                    is_managed  ? FUNCTION_MANAGED
	                    : is_kernel ? FUNCTION_KERNEL
	                                : FUNCTION_NATIVE,
	                    name, 1);
}

static uint32_t call(uint32_t caller, const char *name)
{
	uint32_t id = function(name), frame = log_find_frame(out, id);
	if (!frame) {
		frame = log_add_frame(out, id, 0, 0);
		log_name_frame(out, frame, id);
		if (strcmp(name, "parse") == 0)
			log_place_frame(out, frame,
			                (struct log_place[]){{id}, {function("lex"), log_module(out, "/src/lex.c", ""), 7}},
			                2);
		if (strcmp(name, "App.Walk") == 0)
			log_place_frame(out, frame, &(struct log_place){id, log_module(out, "/src/App.cs", ""), 3}, 1);
	}
	return log_stack(out, caller, frame);
}

// Times are in ms, and the path ends with NULL.
static void spend(const struct log_thread *thread, enum thread_state state, uint64_t from, uint64_t to,
                  const char *const *path)
{
	struct log_sample sample = {
	    thread, 0, state,
	    state == STATE_BLOCKED ? log_wait(out, &(struct log_wait){WAIT_SYSTEM_CALL, WAIT_ON_PIPE, "read"}) : 0};
	for (; *path; path++)
		sample.stack = call(sample.stack, *path);
	sample.weight = (state == STATE_RUNNING ? 1 : to - from) * MILLISECOND;
	for (sample.time = START + from * MILLISECOND; sample.time < START + to * MILLISECOND;
	     sample.time += sample.weight)
		log_sample(out, &sample);
}

#define SPEND(thread, state, from, to, ...) \
	spend(&threads[thread], STATE_##state, from, to, (const char *[]){__VA_ARGS__, NULL})

static uint64_t write_known(void)
{
	static const struct log_thread threads[] = {{1, 1, 100, 0, 0, START, "main"},
	                                            {2, 1, 101, 0, 0, START, "worker"},
	                                            {3, 1, 102, 0, 0, START, "idler"},
	                                            {4, 2, 200, 0, 0, START, "</script><b>\"\x1b[2J"}};
	static const char *const hostile[] = {
	    "</script><img src=x onerror=\"document.title='hacked'\">",
	    "semi;colon",
	    "new\nline 99",
	    "escape\x1b[31m\x9b",
	    "invalid\xff\xc3",
	    "<!--]]>&amp;\\\"\xef\xbf\xbf",
	};
	log_process(out, &(struct log_process){1, 100, "server", ""});
	log_process(out, &(struct log_process){2, 200, "helper", ""});
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		log_thread(out, &threads[i]);
	SPEND(0, RUNNING, 0, 1000, "main", "parse");
	SPEND(0, BLOCKED, 1000, 2000, "main", "fetch");
	SPEND(0, RUNNING, 2000, 3500, "main", "render", "lib_draw");
	SPEND(0, RUNNING, 3500, 4000, "main", "render", "lib_draw", "sys_fill");
	SPEND(1, RUNNABLE, 2600, 3000, "App.Run");
	SPEND(1, RUNNING, 3000, 4000, "App.Run", "App.Walk", "App.Walk", "lib_draw");
	SPEND(2, BLOCKED, 0, 4000, "idle");
	for (size_t i = 0; i < COUNT_OF(hostile); i++)
		SPEND(3, RUNNING, 90 * i, 90 * i + 90, hostile[i]);
	SPEND(3, RUNNING, 540, 600,
	      "outer::inner::Table<std::basic_string<char, std::char_traits<char> >, std::vector<int> "
	      ">::operator<<(std::pair<int, long> const&, unsigned long)");
	return 4 * SECOND;
}

// 8 threads and stacks of about 40 frames, the first ones being the hottest.
static uint64_t write_random(uint64_t count, uint64_t sure_stacks)
{
	enum { THREADS = 8, USUAL_STACKS = 20000, FUNCTIONS = 3000 };
	uint64_t stack_count = sure_stacks ? sure_stacks : USUAL_STACKS;
	uint32_t *stacks = must_calloc(stack_count, sizeof *stacks);
	struct log_thread threads[THREADS];
	uint64_t seed = 1;
	log_process(out, &(struct log_process){1, 100, "server", ""});
	for (uint32_t i = 0; i < THREADS; i++) {
		threads[i] = (struct log_thread){i + 1, 1, 100 + i, 0, 0, START, "worker"};
		log_thread(out, &threads[i]);
	}
	for (size_t i = 0; i < stack_count; i++) {
		stacks[i] = i ? stacks[random_below(&seed, i)] : 0;
		for (int depth = 0; depth < 4; depth++) {
			char name[32];
			snprintf(name, sizeof name, "function_%u", (unsigned)random_below(&seed, FUNCTIONS));
			stacks[i] = call(stacks[i], name);
		}
	}
	for (uint64_t i = 0; i < count; i++)
		log_sample(out,
		           &(struct log_sample){
		               &threads[i % THREADS],
		               stacks[i < sure_stacks ? i : random_below(&seed, 1 + random_below(&seed, stack_count))],
		               STATE_RUNNING, 0, START + i * MILLISECOND / THREADS, MILLISECOND});
	free(stacks);
	return count * MILLISECOND / THREADS;
}

int main(int count, char **arguments)
{
	struct error error;
	uint64_t samples = 0, stacks = 0;
	struct output *output = count > 1 ? output_to_file(arguments[1], &error) : NULL;
	if (!output || (count > 2 && !text_to_number(arguments[2], &samples)) ||
	    (count > 3 && !text_to_number(arguments[3], &stacks)))
		return 1;
	out = log_open(output, DIALECT_SONDE,
	               &(struct log_info){samples ? MODE_CPU : MODE_WALL, MILLISECOND, 2048, START, 0, 100,
	                                  "server </title>", "made up", ""});
	uint64_t duration = samples ? write_random(samples, stacks) : write_known();
	return log_close(out, START + duration, (uint64_t[TOTAL_COUNT]){0});
}
