#include <sonde.h>

__attribute__((noinline)) static int count_primes(int below)
{
	int count = 0;
	for (int number = 2; number < below; number++) {
		int divisor = 2;
		while (divisor * divisor <= number && number % divisor)
			divisor++;
		count += divisor * divisor > number;
	}
	return count;
}

int main(void)
{
	if (sonde_start("output=primes.sonde")) {
		fprintf(stderr, "%s\n", sonde_error());
		return 1;
	}
	printf("%d\n", count_primes(1000000));
	return sonde_stop() != 0;
}
