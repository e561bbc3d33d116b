// A contended std::mutex, beside a pool that has nothing to do.
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "work.h"

namespace bank
{
std::mutex accounts_lock, queue_lock;
std::condition_variable has_work;

NOINLINE void audit()
{
	std::lock_guard<std::mutex> guard(accounts_lock);
	burn(0.02);
}

NOINLINE void transfer()
{
	std::unique_lock<std::mutex> guard(accounts_lock);
	NO_TAIL_CALL();
}

NOINLINE void await_job()
{
	std::unique_lock<std::mutex> guard(queue_lock);
	has_work.wait_for(guard, std::chrono::milliseconds(30));
}

template <typename Step> std::thread repeat(const std::string &name, Step step)
{
	return std::thread([=] {
		pthread_setname_np(pthread_self(), name.c_str());
		for (double end = wall_seconds() + 0.7; wall_seconds() < end; nap(0.001))
			step();
	});
}
} // namespace bank

int main()
{
	std::vector<std::thread> threads;
	threads.reserve(11);
	threads.push_back(bank::repeat("auditor", bank::audit));
	for (int i = 1; i <= 2; i++)
		threads.push_back(bank::repeat("teller-" + std::to_string(i), bank::transfer));
	for (int i = 1; i <= 8; i++)
		threads.push_back(bank::repeat("pool-" + std::to_string(i), bank::await_job));
	for (std::thread &thread : threads)
		thread.join();
}
