// Causes events in known numbers from known functions. Build with -no-pie, so that `watched` stays put.
// Usage: events faults|deep_faults|writes|switches|brief|group [ROUNDS]
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

enum { PAGE = 4096 };

volatile long watched;

INLINE char *fresh_pages(size_t count)
{
	char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pages != MAP_FAILED);
	madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
	return pages;
}

INLINE void fault(size_t count)
{
	volatile char *pages = fresh_pages(count);
	for (size_t i = 0; i < count; i++)
		pages[i * PAGE] = 1;
	munmap((char *)pages, count * PAGE);
}

// Each round has ten events, which a round period would catch at the same place every time.
#define IN_SHARES(name, cause) \
	NOINLINE static void name##_six(void) \
	{ \
		cause(6); \
		NO_TAIL_CALL(); \
	} \
	NOINLINE static void name##_three(void) \
	{ \
		cause(3); \
		NO_TAIL_CALL(); \
	} \
	NOINLINE static void name##_one(void) \
	{ \
		cause(1); \
		NO_TAIL_CALL(); \
	} \
	NOINLINE static void name(void) \
	{ \
		name##_six(); \
		name##_three(); \
		name##_one(); \
		spin(20000); \
	}

INLINE void write_to_watched(int count)
{
	for (int i = 0; i < count; i++)
		watched = i;
}

INLINE void doze(int count)
{
	for (int i = 0; i < count; i++)
		nap(0.0002);
}

IN_SHARES(faults, fault)
IN_SHARES(writes, write_to_watched)
IN_SHARES(switches, doze)

// Each sample then copies several pages of stack.
NOINLINE static void deep_faults(void)
{
	char frame[5 * PAGE];
	explicit_bzero(frame, sizeof frame);
	faults();
	NO_TAIL_CALL();
}

NOINLINE static void *brief_thread(void *unused)
{
	fault(20);
	return unused;
}

static void brief(void)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, brief_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

NOINLINE static void only_computes(void)
{
	burn(0.2);
}

NOINLINE static void only_faults(void)
{
	for (int i = 0; i < 100; i++)
		fault(1000);
}

static void group(void)
{
	only_computes();
	only_faults();
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*round)(void);
	} kinds[] = {{"faults", faults}, {"writes", writes}, {"switches", switches},
	             {"brief", brief},   {"group", group},   {"deep_faults", deep_faults}};
	CHECK(count > 1);
	// Waits to be attached to, unless stdin is empty.
	CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0);
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
		for (long round = count > 2 ? strtol(arguments[2], NULL, 10) : 1;
		     round && !strcmp(arguments[1], kinds[i].name); round--)
			kinds[i].round();
	return 0;
}
