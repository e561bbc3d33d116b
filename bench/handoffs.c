// Threads that do little but wait for each other: on a mutex, a condition variable and a pipe. It prints how
// long a fixed number of hand-offs took.
#include <pthread.h>
#include <unistd.h>

#include "tests/programs/work.h"

enum { ROUNDS = 10000, WORK = 20000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_changed = PTHREAD_COND_INITIALIZER;
static int requests, answers[2];

static void *answer(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&lock);
		while (!requests)
			pthread_cond_wait(&has_changed, &lock);
		requests--;
		pthread_mutex_unlock(&lock);
		spin(WORK);
		CHECK(write(answers[1], "", 1) == 1);
	}
	return unused;
}

int main(void)
{
	pthread_t thread;
	CHECK(pipe(answers) == 0 && pthread_create(&thread, NULL, answer, NULL) == 0);
	double start = wall_seconds();
	for (int i = 0; i < ROUNDS; i++) {
		spin(WORK);
		pthread_mutex_lock(&lock);
		requests++;
		pthread_cond_signal(&has_changed);
		pthread_mutex_unlock(&lock);
		CHECK(read(answers[0], &(char){0}, 1) == 1);
	}
	printf("seconds %f\n", wall_seconds() - start);
	pthread_join(thread, NULL);
}
