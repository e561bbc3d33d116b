// In each scenario, `victim` waits because of `culprit`, while `bystander` keeps busy and has nothing to do
// with it.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/un.h>

#include "scenarios.h"

enum { ROUNDS = 25 };
#define SLOW 0.02

NOINLINE static void culprit(void)
{
	burn(SLOW);
}

NOINLINE static void sleepy_culprit(void)
{
	nap(SLOW);
	NO_TAIL_CALL();
}

NOINLINE static void *bystander(void *unused)
{
	pthread_setname_np(pthread_self(), "bystander");
	int sink = open("/dev/null", O_WRONLY);
	while (sink > 0) {
		burn(0.001);
		CHECK(write(sink, "", 1) == 1);
		nap(0.002);
	}
	return unused;
}

static pthread_t start(const char *name, void *(*function)(void *), void *argument)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, function, argument) == 0);
	pthread_setname_np(thread, name);
	return thread;
}

static pid_t start_process(void *(*function)(void *), void *argument)
{
	pid_t child = fork();
	if (!child) {
		function(argument);
		exit(0);
	}
	return child;
}

NOINLINE static void victim(void (*wait)(void *), void *argument)
{
	wait(argument);
	NO_TAIL_CALL();
}

// A lock's holder tells its victim when it has the lock, and waits until that has had it too.
struct lock {
	void (*take)(void *), (*take_as_victim)(void *), (*release)(void *), (*work)(void);
	void *object;
	sem_t is_held, was_had;
};

NOINLINE static void innocent(void)
{
	burn(SLOW / 4);
}

static void *hold(void *argument)
{
	struct lock *lock = argument;
	for (int i = 0; i < ROUNDS; i++) {
		lock->take(lock->object);
		sem_post(&lock->is_held);
		lock->work();
		lock->release(lock->object);
		innocent();
		sem_wait(&lock->was_had);
	}
	return NULL;
}

static void *contend(void *argument)
{
	struct lock *lock = argument;
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&lock->is_held);
		victim(lock->take_as_victim, lock->object);
		lock->release(lock->object);
		sem_post(&lock->was_had);
	}
	return NULL;
}

static struct lock *share(struct lock lock)
{
	struct lock *shared = mmap(NULL, sizeof lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*shared = lock;
	sem_init(&shared->is_held, true, 0);
	sem_init(&shared->was_had, true, 0);
	return shared;
}

static void fight_over(struct lock *lock)
{
	pthread_t holder = start("holder", hold, lock);
	contend(lock);
	pthread_join(holder, NULL);
}

#define AS_OPERATION(name, call) \
	static void name(void *object) \
	{ \
		CHECK((call) == 0); \
	}

AS_OPERATION(lock_mutex, pthread_mutex_lock(object))
AS_OPERATION(unlock_mutex, pthread_mutex_unlock(object))
AS_OPERATION(lock_to_write, pthread_rwlock_wrlock(object))
AS_OPERATION(lock_to_read, pthread_rwlock_rdlock(object))
AS_OPERATION(unlock_rwlock, pthread_rwlock_unlock(object))
AS_OPERATION(lock_whole_file, flock(*(int *)object, LOCK_EX))
AS_OPERATION(unlock_whole_file, flock(*(int *)object, LOCK_UN))
AS_OPERATION(lock_record, fcntl(*(int *)object, F_SETLKW, &(struct flock){F_WRLCK, SEEK_SET, 10, 5}))
AS_OPERATION(unlock_record, fcntl(*(int *)object, F_SETLK, &(struct flock){F_UNLCK, SEEK_SET, 10, 5}))

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;

static void two_locks(void)
{
	struct lock *other =
	    share((struct lock){lock_mutex, lock_mutex, unlock_mutex, sleepy_culprit, &second_lock});
	pthread_t threads[] = {start("sleeper", hold, other), start("waiter", contend, other)};
	fight_over(share((struct lock){lock_mutex, lock_mutex, unlock_mutex, culprit, &first_lock}));
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

static void *read_briefly(void *unused)
{
	for (; pthread_rwlock_rdlock(&table_lock) == 0 && pthread_rwlock_unlock(&table_lock) == 0;)
		nap(0.002);
	return unused;
}

static void rwlock_of_reader(void)
{
	start("quick reader", read_briefly, NULL);
	fight_over(share((struct lock){lock_to_read, lock_to_write, unlock_rwlock, culprit, &table_lock}));
}

static void rwlock_of_writer(void)
{
	fight_over(share((struct lock){lock_to_write, lock_to_read, unlock_rwlock, culprit, &table_lock}));
}

static void fight_with_child(struct lock *lock, void (*in_parent)(void))
{
	pid_t child = start_process(hold, lock);
	if (in_parent)
		in_parent();
	contend(lock);
	CHECK(status_of(child) == 0);
}

static void robust_mutex_of_two_processes(void)
{
	pthread_mutex_t *mutex =
	    mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attributes);
	fight_with_child(share((struct lock){lock_mutex, lock_mutex, unlock_mutex, culprit, mutex}), NULL);
}

static int locked_file;

static void open_locked_file(void)
{
	if (locked_file)
		close(locked_file);
	locked_file = open("the.lock", O_RDWR | O_CREAT, 0666);
}

static void whole_file_lock(void)
{
	open_locked_file();
	fight_with_child(
	    share((struct lock){lock_whole_file, lock_whole_file, unlock_whole_file, culprit, &locked_file}),
	    open_locked_file);
}

static void record_lock(void)
{
	open_locked_file();
	fight_with_child(share((struct lock){lock_record, lock_record, unlock_record, culprit, &locked_file}),
	                 NULL);
}

// A pipeline's first stage is slow, its second passes items on, and its third is the victim.
static struct queue {
	pthread_cond_t is_filled;
	pthread_mutex_t lock;
	int items, ends[2];
} raw_items, cooked_items;

static void put(struct queue *queue)
{
	if (queue->ends[1]) {
		CHECK(write(queue->ends[1], "", 1) == 1);
		return;
	}
	pthread_mutex_lock(&queue->lock);
	queue->items++;
	pthread_cond_signal(&queue->is_filled);
	pthread_mutex_unlock(&queue->lock);
}

static void take(void *argument)
{
	struct queue *queue = argument;
	if (queue->ends[0]) {
		CHECK(read(queue->ends[0], &(char){0}, 1) == 1);
		return;
	}
	pthread_mutex_lock(&queue->lock);
	while (!queue->items)
		pthread_cond_wait(&queue->is_filled, &queue->lock);
	queue->items--;
	pthread_mutex_unlock(&queue->lock);
}

static void *produce(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		culprit();
		put(&raw_items);
	}
	return unused;
}

NOINLINE static void *pass_on(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		take(&raw_items);
		put(&cooked_items);
	}
	return unused;
}

static void consume(void)
{
	for (int i = 0; i < ROUNDS; i++)
		victim(take, &cooked_items);
}

static void pipeline_of_queues(void)
{
	pthread_t threads[] = {start("producer", produce, NULL), start("middle", pass_on, NULL)};
	consume();
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void pipeline_of_threads(void)
{
	CHECK(pipe(raw_items.ends) == 0 && pipe(cooked_items.ends) == 0);
	pipeline_of_queues();
}

static void pipeline_of_processes(void)
{
	CHECK(pipe(raw_items.ends) == 0);
	pid_t first = start_process(produce, NULL);
	close(raw_items.ends[1]);
	CHECK(pipe(cooked_items.ends) == 0);
	pid_t second = start_process(pass_on, NULL);
	close(raw_items.ends[0]);
	close(cooked_items.ends[1]);
	consume();
	CHECK(status_of(first) == 0 && status_of(second) == 0);
}

static void *read_slowly(void *ends)
{
	static char page[4096];
	while (read(((int *)ends)[0], page, sizeof page) > 0)
		culprit();
	return NULL;
}

static void write_page(void *ends)
{
	static char page[4096];
	CHECK(write(((int *)ends)[1], page, sizeof page) == sizeof page);
}

static void full_pipe(void)
{
	int ends[2];
	CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 4096) > 0);
	pthread_t reader = start("reader", read_slowly, ends);
	for (int i = 0; i < ROUNDS; i++)
		victim(write_page, ends);
	close(ends[1]);
	pthread_join(reader, NULL);
}

static struct server {
	int listener, requests_per_connection;
	union {
		struct sockaddr any;
		struct sockaddr_in inet;
		struct sockaddr_un local;
	} address;
	socklen_t length;
	bool is_asked_by_epoll, is_asked_by_poll;
} server;

static void *serve(void *unused)
{
	start("bystander", bystander, NULL);
	for (int i = 0; i < ROUNDS / server.requests_per_connection; i++) {
		int connection = accept(server.listener, NULL, NULL);
		while (recv(connection, &(char){0}, 1, 0) == 1) {
			(server.is_asked_by_poll ? sleepy_culprit : culprit)();
			CHECK(send(connection, "", 1, 0) == 1);
		}
		close(connection);
	}
	return unused;
}

static void ask(void *argument)
{
	int connection = *(int *)argument;
	CHECK(send(connection, "", 1, 0) == 1);
	if (server.is_asked_by_epoll) {
		static int set, idle[2];
		if (!set) {
			CHECK(pipe(idle) == 0 && (set = epoll_create1(0)) > 0);
			epoll_ctl(set, EPOLL_CTL_ADD, idle[0], &(struct epoll_event){EPOLLIN});
			epoll_ctl(set, EPOLL_CTL_ADD, connection, &(struct epoll_event){EPOLLIN});
		}
		CHECK(epoll_wait(set, &(struct epoll_event){0}, 1, -1) == 1);
	}
	while (server.is_asked_by_poll && poll(&(struct pollfd){connection, POLLIN}, 1, 4) == 0)
		;
	CHECK(recv(connection, &(char){0}, 1, 0) == 1);
}

static void use_server(int requests_per_connection)
{
	int family = server.address.any.sa_family;
	server.requests_per_connection = requests_per_connection;
	server.listener = socket(family, SOCK_STREAM, 0);
	server.length = family == AF_INET ? sizeof server.address.inet : sizeof server.address.local;
	CHECK(bind(server.listener, &server.address.any, server.length) == 0 && listen(server.listener, 4) == 0 &&
	      getsockname(server.listener, &server.address.any, &server.length) == 0);
	pid_t child = start_process(serve, NULL);
	close(server.listener);
	if (family == AF_INET)
		printf("port %d\n", ntohs(server.address.inet.sin_port));
	for (int i = 0; i < ROUNDS / requests_per_connection; i++) {
		int connection = socket(family, SOCK_STREAM, 0);
		CHECK(connect(connection, &server.address.any, server.length) == 0);
		for (int j = 0; j < requests_per_connection; j++)
			victim(ask, &connection);
		close(connection);
	}
	CHECK(status_of(child) == 0);
}

static void tcp_server(void)
{
	server.address.inet = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	use_server(ROUNDS);
}

static void tcp_server_by_epoll(void)
{
	server.is_asked_by_epoll = true;
	tcp_server();
}

static void tcp_server_by_polls_that_time_out(void)
{
	server.is_asked_by_poll = true;
	tcp_server();
}

static void connection_for_each_request(void)
{
	server.address.inet = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	use_server(1);
}

static void unix_server(void)
{
	unlink("the.socket");
	server.address.local = (struct sockaddr_un){AF_UNIX, "the.socket"};
	use_server(ROUNDS);
}

static void *work_long(void *unused)
{
	for (int i = 0; i < ROUNDS / 5; i++)
		culprit();
	return unused;
}

AS_OPERATION(join_thread, pthread_join(*(pthread_t *)object, NULL))

static void join(void)
{
	for (int i = 0; i < 5; i++)
		victim(join_thread, &(pthread_t){start("joined", work_long, NULL)});
}

static void wait_for_any_child(void *unused)
{
	CHECK(wait(unused) > 0);
}

static void one_of_two_children(void)
{
	pid_t other = start_process(bystander, NULL);
	for (int i = 0; i < 5; i++) {
		start_process(work_long, NULL);
		victim(wait_for_any_child, NULL);
	}
	nap(0.05);
	kill(other, SIGKILL);
	status_of(other);
}

static void *signal_parent(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		culprit();
		kill(getppid(), SIGRTMIN);
	}
	return unused;
}

static void take_signal(void *descriptor)
{
	CHECK(poll(&(struct pollfd){*(int *)descriptor, POLLIN}, 1, -1) == 1 &&
	      read(*(int *)descriptor, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0);
}

static sigset_t awaited_signals;

static void signal_from_process(void)
{
	int descriptor = signalfd(-1, &awaited_signals, 0);
	pid_t child = start_process(signal_parent, NULL);
	for (int i = 0; i < ROUNDS; i++)
		victim(take_signal, &descriptor);
	status_of(child);
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {SCENARIO(two_locks),
	                                            SCENARIO(rwlock_of_reader),
	                                            SCENARIO(rwlock_of_writer),
	                                            SCENARIO(robust_mutex_of_two_processes),
	                                            SCENARIO(whole_file_lock),
	                                            SCENARIO(record_lock),
	                                            SCENARIO(pipeline_of_queues),
	                                            SCENARIO(pipeline_of_threads),
	                                            SCENARIO(pipeline_of_processes),
	                                            SCENARIO(full_pipe),
	                                            SCENARIO(tcp_server),
	                                            SCENARIO(tcp_server_by_epoll),
	                                            SCENARIO(tcp_server_by_polls_that_time_out),
	                                            SCENARIO(connection_for_each_request),
	                                            SCENARIO(unix_server),
	                                            SCENARIO(join),
	                                            SCENARIO(one_of_two_children),
	                                            SCENARIO(signal_from_process),
	                                            {0}};
	setvbuf(stdout, NULL, _IOLBF, 0);
	sigaddset(&awaited_signals, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &awaited_signals, NULL);
	start("bystander", bystander, NULL);
	// With a further argument, it waits for a line first, so that a profiler can attach.
	if (count > 2)
		getchar();
	return run_scenario(scenarios, arguments[1]);
}
