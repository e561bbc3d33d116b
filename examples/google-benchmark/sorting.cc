// Each benchmark is a region, and only its timed part is recorded.
//
//     cmake -B build && cmake --build build
//     sonde record --paused -r 5 -- build/sorting && sonde report --by region
#include <algorithm>
#include <benchmark/benchmark.h>
#include <random>
#include <sonde.h>
#include <vector>

namespace
{

std::vector<unsigned> random_numbers()
{
	std::minstd_rand random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): every run sorts the same
	std::vector<unsigned> numbers(100000);
	std::generate(numbers.begin(), numbers.end(), random);
	return numbers;
}

template <typename Sort> void measure(benchmark::State &state, const char *name, Sort sort)
{
	while (state.KeepRunning()) {
		state.PauseTiming();
		std::vector<unsigned> numbers = random_numbers();
		state.ResumeTiming();
		sonde_resume();
		{
			sonde_scope scope(name);
			sort(numbers.begin(), numbers.end());
			benchmark::DoNotOptimize(numbers.data());
		}
		sonde_pause();
	}
}

void plain_sort(benchmark::State &state)
{
	measure(state, "sort", std::sort<std::vector<unsigned>::iterator>);
}

void stable_sort(benchmark::State &state)
{
	measure(state, "stable_sort", std::stable_sort<std::vector<unsigned>::iterator>);
}

} // namespace

// Left to itself, the library fills a fixed time, in which slower code would only run less often.
BENCHMARK(plain_sort)->Iterations(20);  // NOLINT(cert-err58-cpp)
BENCHMARK(stable_sort)->Iterations(20); // NOLINT(cert-err58-cpp)
